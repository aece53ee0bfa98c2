// A checked call of any convolution, with one to three spatial axes.

#ifndef NPUREF_CATALOG_CONV_PROBLEM_H_
#define NPUREF_CATALOG_CONV_PROBLEM_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/catalog/operator.h"
#include "npuref/catalog/problem.h"
#include "npuref/ops/gemm/conv_geometry.h"
#include "npuref/ops/matmul.h"

namespace npuref {

struct ConvPlan {
  // Its input, its filter and its channel block are filled in from the call.
  ConvGeometry geometry;
  // The output's axes are in the order of x's.
  ConvAxes axes;
  // By port. The first two are x and the filter.
  std::vector<ProductInput> inputs;
  // Without tensors.
  MatMulOptions arithmetic;
  // Whether the default rule also accepts the other width of hf32.
  bool has_open_hf32 = false;
  // Whether float32 operands are cast to float16 first.
  bool narrows_to_float16 = false;
};

// `type` is the output's, unless the call states another.
absl::StatusOr<std::unique_ptr<Problem>> BindConvolution(const Call& call,
                                                         ConvPlan plan,
                                                         DataType type);

}  // namespace npuref

#endif  // NPUREF_CATALOG_CONV_PROBLEM_H_
