#include "npuref/verdict/computation.h"

#include <string>

#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/layout_internals.h"
#include "npuref/layout/storage.h"
#include "npuref/ops/elementwise.h"
#include "npuref/ops/gemm/unit.h"
#include "npuref/ops/matmul_problem.h"
#include "npuref/verdict/conv2d_options.h"

namespace npuref {
namespace {

absl::StatusOr<Tensor> Product(const Computation& computation, DataType type,
                               CastOptions cast, ThreadPool* pool) {
  const std::vector<TensorRef>& operands = computation.operands;
  MatMulOptions options = computation.options;
  options.out_type = type;
  options.out_cast = cast;
  options.out_storage = {};
  if (computation.kind == Computation::kMatMul)
    return MatMul(operands[0], operands[1], options, pool);
  const std::string origin = operands[0].layout.storage().origin;
  Conv2DOptions conv = Conv2DOptionsOf(computation, type);
  conv.out_cast = cast;
  conv.out_storage = Storage{.format = origin, .origin = origin};
  return Conv2D(operands[0], operands[1], conv, pool);
}

}  // namespace

Computation Computation::OfMatMul(const TensorRef& a, const TensorRef& b,
                                  const MatMulOptions& options) {
  return {kMatMul, {a, b}, options};
}

Computation Computation::OfConv2D(const TensorRef& x, const TensorRef& filter,
                                  const Conv2DOptions& options) {
  return {kConv2D,
          {x, filter},
          {.bias = options.bias,
           .unit = options.unit,
           .precision = options.precision,
           .out_cast = options.out_cast},
          options};
}

absl::StatusOr<Shape> Computation::ResultShape() const {
  if (operands.size() != (kind == kCopy || kind == kSum ? 1 : 2))
    return Invalid("the computation does not take ", operands.size(),
                   " operands");
  for (const TensorRef& operand : operands)
    NPUREF_RETURN_IF_ERROR(operand.Check());
  const Layout& first = operands[0].layout;
  if (kind == kMatMul) {
    NPUREF_ASSIGN_OR_RETURN(
        const MatMulProblem problem,
        MatMulProblem::Make(operands[0], operands[1], options));
    return problem.shape();
  }
  if (kind == kConv2D) return window.ResultShape(first, operands[1].layout);
  if (kind != kSum)
    return BroadcastShape(first.shape(), operands.back().layout.shape());
  if (first.shape().empty()) return Invalid("a sum needs an axis");
  return LayoutInternals::At(first, {0}).shape();
}

absl::StatusOr<Tensor> Computation::Run(DataType type, ThreadPool* pool) const {
  if (kind == kSum) return Invalid("a sum over ranks is not computed again");
  if (IsProduct() && !slope)
    return Product(*this, type, options.out_cast, pool);
  if (IsProduct()) {
    const DataType sum_type = type == DataType::kFloat64
                                  ? type
                                  : SumTypeOf(operands[0].layout.type());
    NPUREF_ASSIGN_OR_RETURN(const Tensor sums,
                            Product(*this, sum_type, {}, pool));
    NPUREF_ASSIGN_OR_RETURN(const Layout out,
                            Layout::Make(type, sums.layout().shape()));
    return LeakyRelu(sums.ref(), *slope, out, options.out_cast);
  }
  NPUREF_ASSIGN_OR_RETURN(const Shape shape, ResultShape());
  NPUREF_ASSIGN_OR_RETURN(const Layout out, Layout::Make(type, shape));
  if (kind == kAdd) return Add(operands[0], operands[1], out, options.out_cast);
  return Tensor::Copy(operands[0], out, options.out_cast, pool);
}

}  // namespace npuref
