#include "npuref/ops/mx_scales.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "npuref/base/status.h"
#include "npuref/base/text.h"

namespace npuref {
namespace {

// Calls visit(single, paired) with the two places of each scale.
template <typename Visit>
void ForEachScale(const Shape& single, int axis, const Visit& visit) {
  int64_t inner = 1;
  for (int later = axis + 1; later < single.size(); ++later)
    inner *= single[later];
  const int64_t blocks = single[axis];
  const int64_t pairs = CeilDiv(blocks, 2);
  const int64_t count = ElementCount(single);
  for (int64_t own = 0, start = 0; own < count; start += 2 * pairs * inner) {
    for (int64_t block = 0; block < blocks; ++block) {
      const int64_t first = start + block / 2 * inner * 2 + block % 2;
      for (int64_t i = 0; i < inner; ++i) visit(own++, first + 2 * i);
    }
  }
}

}  // namespace

Shape ShapeOfPairs(Shape single, int axis) {
  single[axis] = CeilDiv(single[axis], 2);
  single.push_back(2);
  return single;
}

absl::StatusOr<Tensor> PairedScales(const TensorRef& single, int axis,
                                    const Layout& paired) {
  NPUREF_ASSIGN_OR_RETURN(const HeldTensor from,
                          HeldTensor::Plain(single, paired.type()));
  NPUREF_ASSIGN_OR_RETURN(const Layout plain,
                          Layout::Make(paired.type(), paired.shape()));
  NPUREF_ASSIGN_OR_RETURN(Tensor to, Tensor::Allocate(plain));
  const MutableBytes bytes = to.bytes();
  std::ranges::fill(bytes, std::byte{0});
  ForEachScale(single.layout.shape(), axis, [&](int64_t own, int64_t in_pair) {
    bytes[in_pair] = from.ref.bytes[own];
  });
  return Tensor::Copy(to.ref(), paired);
}

absl::StatusOr<HeldTensor> UnpairedScales(const TensorRef& paired, int axis,
                                          int64_t blocks) {
  Shape single = paired.layout.shape();
  single.pop_back();
  single[axis] = blocks;
  if (ShapeOfPairs(single, axis) != paired.layout.shape()) {
    return Invalid("its shape is ", ToString(paired.layout.shape()), ", but ",
                   blocks, " blocks in pairs need ",
                   ToString(ShapeOfPairs(single, axis)));
  }
  NPUREF_ASSIGN_OR_RETURN(Layout layout,
                          Layout::Make(paired.layout.type(), single));
  if (!HasData(paired)) return HeldTensor{.ref = {.layout = std::move(layout)}};
  NPUREF_ASSIGN_OR_RETURN(const HeldTensor from,
                          HeldTensor::Plain(paired, layout.type()));
  NPUREF_ASSIGN_OR_RETURN(Tensor to, Tensor::Allocate(layout));
  const MutableBytes bytes = to.bytes();
  ForEachScale(single, axis, [&](int64_t own, int64_t in_pair) {
    bytes[own] = from.ref.bytes[in_pair];
  });
  auto owner = std::make_shared<const Tensor>(std::move(to));
  return HeldTensor{.ref = owner->ref(), .owner = owner};
}

}  // namespace npuref
