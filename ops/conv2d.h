// Conv2D as a stated arithmetic. docs/graphs.md has the order of its sums.

#ifndef NPUREF_OPS_CONV2D_H_
#define NPUREF_OPS_CONV2D_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "npuref/layout/tensor.h"

namespace npuref {

struct Conv2DOptions {
  // The result's logical shape, in the order of x's origin format.
  absl::StatusOr<Shape> ResultShape(const Layout& x,
                                    const Layout& filter) const;

  // H, then W.
  Shape strides = {1, 1};
  Shape dilations = {1, 1};
  // Top, bottom, left, right.
  Shape pads = {0, 0, 0, 0};
  int64_t groups = 1;
  std::optional<TensorRef> bias;
  // As in MatMulOptions.
  std::string unit;
  std::string precision;
  std::optional<DataType> out_type;
  CastOptions out_cast;
  // By default x's format.
  std::optional<Storage> out_storage;
};

// A cross-correlation of 4-D tensors in any formats; an ND origin is read as
// NCHW. Each output is a MatMul's sum, with k in FRACTAL_Z's order: C/C0, H, W,
// C%C0. Fails with InvalidArgument if the shapes, types or options do not fit
// together.
absl::StatusOr<Tensor> Conv2D(const TensorRef& x, const TensorRef& filter,
                              const Conv2DOptions& options = {},
                              ThreadPool* pool = nullptr);

}  // namespace npuref

#endif  // NPUREF_OPS_CONV2D_H_
