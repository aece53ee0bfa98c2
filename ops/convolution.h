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
#include "npuref/ops/gemm/contraction.h"
#include "npuref/ops/gemm/conv_geometry.h"
#include "npuref/ops/gemm/held_tensor.h"
#include "npuref/ops/matmul.h"

namespace npuref {

// How a filter moves over 4-D images, in H and then W.
struct ConvWindow {
  // Each fails unless both tensors are 4-D. An ND origin is read as NCHW.
  absl::StatusOr<ConvGeometry> Geometry(const Layout& x,
                                        const Layout& filter) const;
  // In the order of x's origin format.
  absl::StatusOr<Shape> ResultShape(const Layout& x,
                                    const Layout& filter) const;

  Shape strides = {1, 1};
  Shape dilations = {1, 1};
  // Top, bottom, left, right.
  Shape pads = {0, 0, 0, 0};
  int64_t groups = 1;
};

// It refers to the memory of x.
class Convolution {
 public:
  // `product` is as for Make. Without a type, the output has that of the sums.
  static absl::StatusOr<Convolution> OfImages(const TensorRef& x,
                                              const TensorRef& filter,
                                              const ConvWindow& window,
                                              MatMulOptions product);

  // `x` and `filter` are seen channels first, as `geometry` has them. Axis i of
  // that view of the output is its logical axis `output_axes[i]`. `product` has
  // the unit, the precision, the bias, a scale for each channel and the
  // output's type. Tensors without data are only checked.
  static absl::StatusOr<Convolution> Make(const HeldTensor& x,
                                          const TensorRef& filter,
                                          ConvGeometry geometry,
                                          const Shape& output_axes,
                                          MatMulOptions product);

  // The output's logical shape.
  Shape shape() const;
  DataType out_type() const { return no_pixels_.out_type; }

  // The sums of a box of the output, which has all of its channels.
  absl::StatusOr<Contraction> Sums(const Slice& box) const;

  // All that the sums of any box have in common.
  const Contraction& without_pixels() const { return no_pixels_; }

  // The whole output, stored as `out` says.
  absl::StatusOr<Tensor> Run(const Layout& out, ThreadPool* pool) const;

 private:
  Convolution(HeldTensor x, ConvGeometry geometry, Contraction no_pixels)
      : x_(std::move(x)),
        geometry_(std::move(geometry)),
        no_pixels_(std::move(no_pixels)) {}

  absl::Status RunBands(Tensor& result, ThreadPool* pool) const;
  Shape ChannelsFirst(const Shape& logical) const;
  Shape Logical(const Shape& channels_first) const;

  HeldTensor x_;
  ConvGeometry geometry_;
  // All that the boxes share, as the contraction of an empty one.
  Contraction no_pixels_;
  Shape output_axes_;
  Shape channels_first_shape_;
};

}  // namespace npuref

#endif  // NPUREF_OPS_CONVOLUTION_H_
