// A Computation keeps a Conv2D's options in two of its fields. This joins them.

#ifndef NPUREF_VERDICT_CONV2D_OPTIONS_H_
#define NPUREF_VERDICT_CONV2D_OPTIONS_H_

#include "npuref/base/data_type.h"
#include "npuref/ops/conv2d.h"
#include "npuref/verdict/computation.h"

namespace npuref {

inline Conv2DOptions Conv2DOptionsOf(const Computation& computation,
                                     DataType out_type) {
  const Conv2DOptions& window = computation.window;
  const MatMulOptions& product = computation.options;
  return {.strides = window.strides,
          .dilations = window.dilations,
          .pads = window.pads,
          .groups = window.groups,
          .bias = product.bias,
          .unit = product.unit,
          .precision = product.precision,
          .out_type = out_type,
          .out_cast = product.out_cast};
}

}  // namespace npuref

#endif  // NPUREF_VERDICT_CONV2D_OPTIONS_H_
