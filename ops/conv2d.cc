#include "npuref/ops/conv2d.h"

#include "npuref/base/status.h"
#include "npuref/layout/layout_internals.h"
#include "npuref/ops/convolution.h"

namespace npuref {

absl::StatusOr<Shape> Conv2DOptions::ResultShape(const Layout& x,
                                                 const Layout& filter) const {
  NPUREF_ASSIGN_OR_RETURN(const ConvGeometry geometry,
                          GeometryOf(x, filter, *this));
  NPUREF_ASSIGN_OR_RETURN(const Shape nchw, geometry.OutputShape());
  Shape shape = nchw;
  for (int axis = 0; axis < nchw.size(); ++axis)
    shape[LayoutInternals::AxisOf(x, "NCHW"[axis])] = nchw[axis];
  return shape;
}

absl::StatusOr<Tensor> Conv2D(const TensorRef& x, const TensorRef& filter,
                              const Conv2DOptions& options, ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(const Convolution convolution,
                          Convolution::Of2D(x, filter, options));
  Storage storage = options.out_storage.value_or(x.layout.storage());
  storage.origin = x.layout.storage().origin;
  NPUREF_ASSIGN_OR_RETURN(
      const Layout layout,
      Layout::Make(convolution.out_type(), convolution.shape(), storage));
  NPUREF_ASSIGN_OR_RETURN(Tensor y, Tensor::Allocate(layout));
  NPUREF_RETURN_IF_ERROR(convolution.Run(layout, y.bytes().data(), pool));
  return y;
}

}  // namespace npuref
