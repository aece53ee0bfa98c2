// Each computes in float64, or for integers in wrapping 64 bits, and casts once
// into `out`. A NaN result is the positive quiet NaN.

#ifndef NPUREF_OPS_ELEMENTWISE_H_
#define NPUREF_OPS_ELEMENTWISE_H_

#include "absl/status/statusor.h"
#include "npuref/layout/tensor.h"

namespace npuref {

// The shape that two broadcast to, as in numpy.
absl::StatusOr<Shape> BroadcastShape(const Shape& a, const Shape& b);

// The two must have one type, and broadcast to the shape of `out`.
absl::StatusOr<Tensor> Add(const TensorRef& a, const TensorRef& b,
                           const Layout& out, CastOptions options);

// x where x > 0, and otherwise slope * x; for a slope of 0, +0.
absl::StatusOr<Tensor> LeakyRelu(const TensorRef& x, float slope,
                                 const Layout& out, CastOptions options);

// x / divisor, for floats.
absl::StatusOr<Tensor> Divide(const TensorRef& x, double divisor,
                              const Layout& out);

}  // namespace npuref

#endif  // NPUREF_OPS_ELEMENTWISE_H_
