#include "npuref/ops/matmul_backward.h"

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/views.h"
#include "npuref/ops/matmul_problem.h"

namespace npuref {
namespace {

// Sums over the axes that `shape` lacks or has as 1.
absl::StatusOr<Tensor> SumTo(const Tensor& full, const Shape& shape,
                             ThreadPool* pool) {
  Shape summed = full.layout().shape();
  Shape kept(summed.size() - shape.size(), 1);
  for (const int64_t extent : shape) kept.push_back(extent);
  for (int axis = 0; axis < kept.size(); ++axis) {
    if (kept[axis] != 1) summed[axis] = 1;
  }
  std::vector<TensorRef> members;
  for (int64_t i = 0; i < ElementCount(summed); ++i) {
    NPUREF_ASSIGN_OR_RETURN(TensorRef member,
                            Window(full.ref(), {Unravel(i, summed), kept}));
    members.push_back(std::move(member));
  }
  NPUREF_ASSIGN_OR_RETURN(const Tensor sum, Reduce(members, {}, pool));
  NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                          Layout::Make(sum.layout().type(), shape));
  return Tensor::Copy({layout, sum.bytes()}, layout);
}

// A gradient is left times right, summed over some of their batch axes.
struct GradientFactors {
  TensorRef left;
  TensorRef right;
};

// dA = dY B' and dB = A' dY. For a transposed operand, the transpose of that.
GradientFactors FactorsOf(const MatMulGradient& gradient, const TensorRef& dy,
                          const TensorRef& other) {
  const MatMulShapes& shapes = gradient.plan.shapes;
  const bool of_b = gradient.of_b;
  const bool own_transposed = of_b ? shapes.transpose_b : shapes.transpose_a;
  const bool other_transposed = of_b ? shapes.transpose_a : shapes.transpose_b;
  const TensorRef turned_dy = Oriented(dy, own_transposed);
  const TensorRef turned_other =
      Oriented(other, other_transposed == own_transposed);
  if (of_b == own_transposed) return {.left = turned_dy, .right = turned_other};
  return {.left = turned_other, .right = turned_dy};
}

absl::StatusOr<GradientFactors> FactorsOn(const MatMulGradient& gradient,
                                          int64_t rank) {
  const MatMulPlan& plan = gradient.plan;
  const TensorRef& whole = gradient.of_b ? gradient.a : gradient.b;
  const Sharding used = gradient.Used(!gradient.of_b);
  NPUREF_ASSIGN_OR_RETURN(
      const TensorRef other,
      Window(whole, used.SliceOf(whole.layout.shape(), rank)));
  NPUREF_ASSIGN_OR_RETURN(
      const TensorRef dy,
      Window(gradient.dy, plan.partial.SliceOf(plan.out_shape, rank)));
  return FactorsOf(gradient, dy, other);
}

MatMulOptions UnitOf(const MatMulOptions& options) {
  return {.unit = options.unit,
          .precision = options.precision,
          .precision_rounding = options.precision_rounding};
}

// Copies matrices so that some of their batch axes join K. The ranks' parts of
// the new K follow each other. `summed` has the cut of each batch axis that
// joins, or else 0, and then the cut of K. `result` is the gradient's shape.
absl::StatusOr<Factors> WithBatchesInK(const TensorRef& matrices,
                                       const Shape& summed, bool k_is_last,
                                       const Shape& result) {
  const Shape& shape = matrices.layout.shape();
  const int batch_axes = summed.size() - 1;
  const int k_axis = shape.size() - (k_is_last ? 1 : 2);
  const int line_axis = shape.size() - (k_is_last ? 2 : 1);
  if (shape.size() + summed.size() > kMaxRank)
    return Invalid("a gradient has too many batch axes");
  // Each summed axis is seen as two: which part, and the place within it.
  Shape split;
  std::vector<int64_t> kept;
  std::vector<int64_t> parts;
  std::vector<int64_t> places;
  int64_t line = 0;
  int64_t depth = 1;
  Shape merged;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const int from_end = shape.size() - axis;
    int64_t cut = axis == k_axis ? summed.back() : 0;
    if (from_end > 2) cut = summed[batch_axes + 2 - from_end];
    if (axis == line_axis) {
      line = split.size();
    } else if (cut == 0) {
      kept.push_back(split.size());
    } else {
      parts.push_back(split.size());
      split.push_back(cut);
      places.push_back(split.size());
      depth *= shape[axis];
    }
    split.push_back(shape[axis] / std::max<int64_t>(cut, 1));
    if (from_end > 2 && from_end <= result.size())
      merged.push_back(cut == 0 ? shape[axis] : 1);
  }
  Shape order;
  for (const int64_t axis : kept) order.push_back(axis);
  if (k_is_last) order.push_back(line);
  for (const int64_t axis : parts) order.push_back(axis);
  for (const int64_t axis : places) order.push_back(axis);
  if (!k_is_last) order.push_back(line);
  merged.push_back(k_is_last ? shape[line_axis] : depth);
  merged.push_back(k_is_last ? depth : shape[line_axis]);

  const DataType type = matrices.layout.type();
  NPUREF_ASSIGN_OR_RETURN(const Tensor plain, ToPlain(matrices, type));
  NPUREF_ASSIGN_OR_RETURN(const Layout axes, Layout::Make(type, split));
  NPUREF_ASSIGN_OR_RETURN(
      Tensor copy,
      ToPlain({.layout = Permuted(axes, order), .bytes = plain.bytes()}, type));
  return Factors::Owning(std::move(copy), merged);
}

// `cuts` has those of the product's batch axes, and then that of its K.
absl::StatusOr<Contraction> Contracted(const GradientFactors& factors,
                                       const Shape& result, const Shape& cuts,
                                       const MatMulOptions& options) {
  const Shape& left_shape = factors.left.layout.shape();
  const MatMulShapes shapes = {.a = left_shape,
                               .b = factors.right.layout.shape()};
  NPUREF_ASSIGN_OR_RETURN(const Shape full, shapes.ResultShape());
  Shape summed = cuts;
  int64_t depth = left_shape.back();
  int64_t ranks = cuts.back();
  for (int axis = 0; axis < full.size() - 2; ++axis) {
    const int own_axis = axis - (full.size() - result.size());
    const bool is_kept = own_axis >= 0 && result[own_axis] == full[axis];
    if (is_kept) summed[axis] = 0;
    depth *= is_kept ? 1 : full[axis];
    ranks *= is_kept ? 1 : cuts[axis];
  }
  Factors left = {.source = factors.left};
  Factors right = {.source = factors.right};
  if (full != result) {
    NPUREF_ASSIGN_OR_RETURN(
        left, WithBatchesInK(factors.left, summed, /*k_is_last=*/true, result));
    NPUREF_ASSIGN_OR_RETURN(right, WithBatchesInK(factors.right, summed,
                                                  /*k_is_last=*/false, result));
  }
  NPUREF_ASSIGN_OR_RETURN(
      Contraction sums, ContractionOf(std::move(left), std::move(right), result,
                                      depth, UnitOf(options)));
  sums.cuts.ranks = ranks;
  return sums;
}

}  // namespace

absl::Status MatMulGradient::Check() const {
  if (dy.layout.shape() != plan.out_shape) {
    return Invalid("the gradient has shape ", ToString(dy.layout.shape()),
                   ", but the result has ", ToString(plan.out_shape));
  }
  const auto given = [&](const ScaleField& field) {
    return (options.scales.*field.tensor).has_value();
  };
  if (options.relu || std::ranges::any_of(kScaleFields, given))
    return Invalid("there is no backward pass through scales or ReLU");
  return absl::OkStatus();
}

Sharding MatMulGradient::Used(bool is_b) const {
  Sharding used = is_b ? plan.b : plan.a;
  if (plan.gathered) used.tensor_map[is_b ? 0 : 1] = -1;
  return used;
}

absl::StatusOr<Tensor> MatMulGradient::Local(int64_t rank) const {
  NPUREF_ASSIGN_OR_RETURN(const GradientFactors factors,
                          FactorsOn(*this, rank));
  NPUREF_ASSIGN_OR_RETURN(
      Tensor full, MatMul(factors.left, factors.right, UnitOf(options), pool));
  const Shape own = Used(of_b).SliceOf(shape(), rank).shape;
  if (full.layout().shape() == own) return full;
  return SumTo(full, own, pool);
}

absl::StatusOr<Contraction> MatMulGradient::LocalSums(int64_t rank) const {
  NPUREF_ASSIGN_OR_RETURN(const GradientFactors factors,
                          FactorsOn(*this, rank));
  const Shape no_cuts(plan.out_shape.size() - 1, 1);
  return Contracted(factors, Used(of_b).SliceOf(shape(), rank).shape, no_cuts,
                    options);
}

absl::StatusOr<Contraction> MatMulGradient::Sums() const {
  // The cuts of dY's batch axes, and then of the axis that the product sums.
  const int batch_axes = plan.out_shape.size() - 2;
  Shape cuts;
  for (int axis = 0; axis < batch_axes; ++axis)
    cuts.push_back(plan.partial.Cut(axis));
  cuts.push_back(plan.partial.Cut(of_b ? batch_axes : batch_axes + 1));
  NPUREF_ASSIGN_OR_RETURN(
      Contraction sums,
      Contracted(FactorsOf(*this, dy, of_b ? a : b), shape(), cuts, options));

  const Sharding used = Used(of_b);
  int64_t members = used.devices();
  for (int axis = 0; axis < shape().size(); ++axis) members /= used.Cut(axis);
  sums.cuts.repeats = members / sums.cuts.ranks;
  // Even a lone rank's gradient is cast to the reduction's type.
  sums.cuts.reduction_type = options.reduction.type;
  if (members == 1 && options.reduction.type && sums.SumsFloats()) {
    sums.epilogue.steps.push_back(
        {.kind = EpilogueStep::kCast, .type = *options.reduction.type});
  }
  if (sums.cuts.repeats == 1) return sums;
  const auto repeats = static_cast<float>(sums.cuts.repeats);
  NPUREF_ASSIGN_OR_RETURN(
      const TensorRef factor,
      TensorRef::Of({.type = DataType::kFloat32,
                     .data = reinterpret_cast<const std::byte*>(&repeats)}));
  NPUREF_ASSIGN_OR_RETURN(
      const BlockwiseValues values,
      BlockwiseValues::Make(factor, DataType::kFloat32, shape()));
  sums.epilogue.steps.push_back(
      {.kind = EpilogueStep::kMultiply, .values = values});
  return sums;
}

}  // namespace npuref
