#include "npuref/golden/element.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "npuref/base/float_mode.h"
#include "npuref/kernels/cast.h"
#include "npuref/serialization/mapped_file.h"

namespace npuref {
namespace {

template <typename T>
T As(DataType wide, DataType type, const std::string& element) {
  const DefaultFloatMode float_mode;
  T value = 0;
  CastElements({type, wide}, AsBytes(element).data(), 1,
               reinterpret_cast<std::byte*>(&value));
  return value;
}

std::string Decimal(DataType type, const std::string& element) {
  const DefaultFloatMode float_mode;
  const auto value = As<double>(DataType::kFloat64, type, element);
  for (int digits = 5; digits < 17; ++digits) {
    const std::string text = absl::StrFormat("%.*g", digits, value);
    double parsed = 0;
    std::string again = element;
    if (!absl::SimpleAtod(text, &parsed)) break;
    CastElements({DataType::kFloat64, type},
                 reinterpret_cast<std::byte*>(&parsed), 1,
                 reinterpret_cast<std::byte*>(again.data()));
    if (again == element) return text;
  }
  return absl::StrFormat("%.17g", value);
}

}  // namespace

std::string ElementBytes(DataType type, Bytes data, int64_t index) {
  if (Bits(type) == 4)
    return {static_cast<char>(
        static_cast<int>(data[index / 2]) >> (index % 2 * 4) & 0xF)};
  return std::string(
      AsText(data.subspan(ByteSize(type, index), Bits(type) / 8)));
}

std::string ElementBits(DataType type, Bytes data, int64_t index) {
  std::string element = ElementBytes(type, data, index);
  std::ranges::reverse(element);
  return "0x" + absl::BytesToHexString(element).substr(Bits(type) == 4 ? 1 : 0);
}

std::string ElementValue(DataType type, Bytes data, int64_t index) {
  const std::string element = ElementBytes(type, data, index);
  switch (Info(type).kind) {
    case TypeKind::kFloat:
      return Decimal(type, element);
    case TypeKind::kSigned:
      return absl::StrCat(As<int64_t>(DataType::kInt64, type, element));
    case TypeKind::kOpaque:
      return ElementBits(type, data, index);
    default:
      return absl::StrCat(As<uint64_t>(DataType::kUint64, type, element));
  }
}

}  // namespace npuref
