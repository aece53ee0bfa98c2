#include "npuref/ops/conv2d.h"

#include "npuref/base/status.h"
#include "npuref/ops/convolution.h"

namespace npuref {
namespace {

ConvWindow WindowOf(const Conv2DOptions& options) {
  return {.strides = options.strides,
          .dilations = options.dilations,
          .pads = options.pads,
          .groups = options.groups};
}

}  // namespace

absl::StatusOr<Shape> Conv2DOptions::ResultShape(const Layout& x,
                                                 const Layout& filter) const {
  return WindowOf(*this).ResultShape(x, filter);
}

absl::StatusOr<Tensor> Conv2D(const TensorRef& x, const TensorRef& filter,
                              const Conv2DOptions& options, ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(
      const Convolution convolution,
      Convolution::OfImages(x, filter, WindowOf(options),
                            {.bias = options.bias,
                             .unit = options.unit,
                             .precision = options.precision,
                             .out_type = options.out_type,
                             .out_cast = options.out_cast}));
  Storage storage = options.out_storage.value_or(x.layout.storage());
  storage.origin = x.layout.storage().origin;
  NPUREF_ASSIGN_OR_RETURN(
      const Layout layout,
      Layout::Make(convolution.out_type(), convolution.shape(), storage));
  return convolution.Run(layout, pool);
}

}  // namespace npuref
