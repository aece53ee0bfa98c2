#include "npuref/ops/gemm/held_tensor.h"

#include <cstdint>
#include <utility>

#include "npuref/base/status.h"
#include "npuref/layout/views.h"

namespace npuref {

absl::StatusOr<HeldTensor> HeldTensor::Plain(const TensorRef& source,
                                             DataType type, ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(Layout layout,
                          Layout::Make(type, source.layout.shape()));
  if (!HasData(source)) return HeldTensor{.ref = {.layout = std::move(layout)}};
  const bool is_aligned =
      reinterpret_cast<uintptr_t>(source.bytes.data()) % ItemSize(type) == 0;
  if (source.layout.type() == type && IsRowMajor(source.layout) && is_aligned)
    return HeldTensor{
        .ref = {.layout = std::move(layout), .bytes = source.bytes}};
  NPUREF_ASSIGN_OR_RETURN(Tensor copy, Tensor::Copy(source, layout, {}, pool));
  auto owner = std::make_shared<const Tensor>(std::move(copy));
  return HeldTensor{.ref = owner->ref(), .owner = owner};
}

absl::StatusOr<HeldTensor> HeldTensor::Reshaped(const TensorRef& source,
                                                const Shape& shape) {
  NPUREF_ASSIGN_OR_RETURN(HeldTensor held, Plain(source, source.layout.type()));
  NPUREF_ASSIGN_OR_RETURN(held.ref.layout,
                          Layout::Make(source.layout.type(), shape));
  return held;
}

absl::StatusOr<HeldTensor> HeldTensor::Copied(const TensorRef& source,
                                              DataType type,
                                              const Shape& shape) {
  NPUREF_ASSIGN_OR_RETURN(Layout layout, Layout::Make(type, shape));
  if (!HasData(source)) return HeldTensor{.ref = {.layout = std::move(layout)}};
  NPUREF_ASSIGN_OR_RETURN(Tensor copy, ToPlain(source, type));
  auto owner = std::make_shared<const Tensor>(std::move(copy));
  return HeldTensor{
      .ref = {.layout = std::move(layout), .bytes = owner->bytes()},
      .owner = owner};
}

}  // namespace npuref
