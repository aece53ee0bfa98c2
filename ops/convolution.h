// A convolution with any number of spatial axes, as contractions: one for each
// box of its output, with a matrix for each group of channels.

#ifndef NPUREF_OPS_CONVOLUTION_H_
#define NPUREF_OPS_CONVOLUTION_H_

#include <cstddef>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/shape.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/conv2d.h"
#include "npuref/ops/gemm/contraction.h"
#include "npuref/ops/gemm/conv_geometry.h"
#include "npuref/ops/matmul.h"

namespace npuref {

// It refers to the memory of x.
class Convolution {
 public:
  static absl::StatusOr<Convolution> Of2D(const TensorRef& x,
                                          const TensorRef& filter,
                                          const Conv2DOptions& options);

  // `x` and `filter` are seen channels first, as `geometry` has them. Axis i of
  // that view of the output is its logical axis `output_axes[i]`. `product` has
  // the unit, the precision, the bias and the output's type.
  static absl::StatusOr<Convolution> Make(const TensorRef& x,
                                          const TensorRef& filter,
                                          ConvGeometry geometry,
                                          const Shape& output_axes,
                                          MatMulOptions product);

  // The output's logical shape.
  Shape shape() const;
  DataType out_type() const { return no_pixels_.out_type; }

  // The sums of a box of the output, which has all of its channels.
  absl::StatusOr<Contraction> Sums(const Slice& box) const;

  // Writes the whole output. The padding of `out` is left alone.
  absl::Status Run(const Layout& out, std::byte* out_data,
                   ThreadPool* pool) const;

 private:
  Convolution(TensorRef x, ConvGeometry geometry, Contraction no_pixels)
      : x_(std::move(x)),
        geometry_(std::move(geometry)),
        no_pixels_(std::move(no_pixels)) {}

  Shape ChannelsFirst(const Shape& logical) const;
  Shape Logical(const Shape& channels_first) const;

  TensorRef x_;
  ConvGeometry geometry_;
  // All that the boxes share, as the contraction of an empty one.
  Contraction no_pixels_;
  Shape output_axes_;
  Shape channels_first_shape_;
};

// The geometry that a Conv2D's options give to tensors of these layouts. Fails
// unless both are 4-D.
absl::StatusOr<ConvGeometry> GeometryOf(const Layout& x, const Layout& filter,
                                        const Conv2DOptions& options);

}  // namespace npuref

#endif  // NPUREF_OPS_CONVOLUTION_H_
