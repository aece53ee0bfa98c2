#include "npuref/verdict/computation.h"

#include <string>
#include <utility>

#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/storage.h"
#include "npuref/layout/views.h"
#include "npuref/ops/convolution.h"
#include "npuref/ops/elementwise.h"
#include "npuref/ops/gemm/unit.h"
#include "npuref/ops/matmul_problem.h"
#include "npuref/verdict/computation_derivation.h"

namespace npuref {
namespace {

absl::StatusOr<Convolution> ConvolutionOf(const Computation& computation,
                                          DataType type, CastOptions cast) {
  const Conv2DOptions& window = computation.window;
  const MatMulOptions& options = computation.options;
  return Convolution::OfImages(computation.operands[0], computation.operands[1],
                               {.strides = window.strides,
                                .dilations = window.dilations,
                                .pads = window.pads,
                                .groups = window.groups},
                               {.bias = options.bias,
                                .unit = options.unit,
                                .precision = options.precision,
                                .out_type = type,
                                .out_cast = cast});
}

// As a row-major array.
absl::StatusOr<Tensor> Product(const Computation& computation, DataType type,
                               CastOptions cast, ThreadPool* pool) {
  const std::vector<TensorRef>& operands = computation.operands;
  if (computation.kind == Computation::kMatMul) {
    MatMulOptions options = computation.options;
    options.out_type = type;
    options.out_cast = cast;
    options.out_storage = {};
    return MatMul(operands[0], operands[1], options, pool);
  }
  NPUREF_ASSIGN_OR_RETURN(const Convolution convolution,
                          ConvolutionOf(computation, type, cast));
  const std::string origin = operands[0].layout.storage().origin;
  NPUREF_ASSIGN_OR_RETURN(const Layout out,
                          Layout::Make(type, convolution.shape(),
                                       {.format = origin, .origin = origin}));
  return convolution.Run(out, pool);
}

absl::StatusOr<Contraction> ProductSums(const Computation& computation,
                                        DataType type, const Slice& box) {
  MatMulOptions options = computation.options;
  if (computation.kind == Computation::kConv2D) {
    NPUREF_ASSIGN_OR_RETURN(const Convolution convolution,
                            ConvolutionOf(computation, type, options.out_cast));
    return convolution.Sums(box);
  }
  options.out_type = type;
  NPUREF_ASSIGN_OR_RETURN(
      const MatMulProblem problem,
      MatMulProblem::Make(computation.operands[0], computation.operands[1],
                          options));
  return problem.contraction.Restricted(box);
}

}  // namespace

absl::StatusOr<Derivation> DerivationOf(const Computation& computation,
                                        const OutputPart& part) {
  NPUREF_ASSIGN_OR_RETURN(const Shape result, computation.ResultShape());
  NPUREF_ASSIGN_OR_RETURN(const Slice box, part.BoxIn(result));
  if (!computation.IsProduct()) {
    return Derivation{.over_ranks = computation.kind == Computation::kSum,
                      .operands = computation.operands,
                      .box = box,
                      .cast = computation.options.out_cast};
  }
  const DataType type = computation.slope
                            ? SumTypeOf(computation.operands[0].layout.type())
                            : part.type;
  NPUREF_ASSIGN_OR_RETURN(Contraction sums,
                          ProductSums(computation, type, box));
  Derivation derivation =
      Derivation::OfProducts(std::move(sums), computation.operands, box,
                             /*names_unit=*/!computation.options.unit.empty());
  if (computation.slope) {
    derivation.ThenLeakyRelu(*computation.slope);
    derivation.ThenCast(part.type, computation.options.out_cast);
  }
  return derivation;
}

Computation Computation::OfMatMul(const TensorRef& a, const TensorRef& b,
                                  const MatMulOptions& options) {
  return {.kind = kMatMul, .operands = {a, b}, .options = options};
}

Computation Computation::OfConv2D(const TensorRef& x, const TensorRef& filter,
                                  const Conv2DOptions& options) {
  return {.kind = kConv2D,
          .operands = {x, filter},
          .options = {.bias = options.bias,
                      .unit = options.unit,
                      .precision = options.precision,
                      .out_cast = options.out_cast},
          .window = options};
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
  return Indexed(first, {0}).shape();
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
