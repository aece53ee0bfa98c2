#include "npuref/golden/values/poison.h"

#include <algorithm>
#include <cstddef>
#include <string>

#include "absl/strings/numbers.h"
#include "npuref/base/data_type.h"
#include "npuref/base/float_mode.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/text.h"
#include "npuref/kernels/cast.h"
#include "npuref/layout/storage.h"

namespace npuref {
namespace {

// One element's bytes; for 4 bits, two elements'.
std::string Filling(DataType type, std::optional<uint8_t> byte) {
  std::string filling(ItemSize(type), static_cast<char>(byte.value_or(0x5B)));
  if (!byte && IsFloat(type) && Bits(type) > 4) {
    const DefaultFloatMode float_mode;
    const float nan = NAN;
    CastElements({DataType::kFloat32, type},
                 reinterpret_cast<const std::byte*>(&nan), 1,
                 reinterpret_cast<std::byte*>(filling.data()));
  }
  return filling;
}

absl::StatusOr<Tensor> Filled(const Layout& layout, uint8_t byte) {
  NPUREF_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(layout));
  std::ranges::fill(tensor.bytes(), std::byte{byte});
  return tensor;
}

}  // namespace

absl::StatusOr<Poison> Poison::Parse(std::string_view text) {
  if (IsOneOf(text, "nan")) return Poison();
  int byte = 0;
  const bool parsed = text.starts_with("0x") ? absl::SimpleHexAtoi(text, &byte)
                                             : absl::SimpleAtoi(text, &byte);
  if (!parsed || byte < 1 || byte > 255)
    return Invalid("poison ", Quoted(text),
                   " is neither nan nor a byte from 1 to 255");
  return Poison{static_cast<uint8_t>(byte)};
}

absl::StatusOr<std::optional<Tensor>> Poison::InPadding(
    const TensorRef& input) const {
  const Layout& layout = input.layout;
  const Storage storage = layout.storage();
  if (ElementCount(layout.storage_shape()) == ElementCount(layout.shape()) ||
      storage.options.groups > 1 || storage.format == "C1HWNCoC0")
    return std::nullopt;
  // A copy of all ones has zeros just in its padding.
  NPUREF_ASSIGN_OR_RETURN(const Tensor ones, Filled(layout, 0xFF));
  NPUREF_ASSIGN_OR_RETURN(Tensor result, Tensor::Copy(ones.ref(), layout));
  const std::string filling = Filling(layout.type(), byte);
  const MutableBytes bytes = result.bytes();
  for (size_t i = 0; i < bytes.size(); ++i)
    bytes[i] =
        (input.bytes[i] & bytes[i]) |
        (static_cast<std::byte>(filling[i & (filling.size() - 1)]) & ~bytes[i]);
  return result;
}

absl::StatusOr<Tensor> Poison::Prefill(const Layout& output) {
  return Filled(output, IsFloat(output.type()) ? 0xFF : 0xA5);
}

}  // namespace npuref
