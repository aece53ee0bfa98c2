// The vendor stores MX scales in pairs. Their count along the axis is made even
// with byte 0, and block 2j + i is at index j of that axis and at index i of a
// new last axis.

#ifndef NPUREF_OPS_MX_SCALES_H_
#define NPUREF_OPS_MX_SCALES_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/gemm/held_tensor.h"

namespace npuref {

// The elements that share an MX scale, unless another number is stated.
inline constexpr int64_t kMxBlock = 32;

// `single` has one scale for each block along `axis`.
Shape ShapeOfPairs(Shape single, int axis);
absl::StatusOr<Tensor> PairedScales(const TensorRef& single, int axis,
                                    const Layout& paired);

// The inverse. Fails unless there are just the pairs for so many blocks.
absl::StatusOr<HeldTensor> UnpairedScales(const TensorRef& paired, int axis,
                                          int64_t blocks);

}  // namespace npuref

#endif  // NPUREF_OPS_MX_SCALES_H_
