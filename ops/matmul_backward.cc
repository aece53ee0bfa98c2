#include "npuref/ops/matmul_backward.h"

#include <algorithm>
#include <vector>

#include "npuref/base/status.h"
#include "npuref/base/text.h"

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
  const TensorRef& whole_other = of_b ? a : b;
  NPUREF_ASSIGN_OR_RETURN(
      const TensorRef other,
      Window(whole_other,
             Used(!of_b).SliceOf(whole_other.layout.shape(), rank)));
  NPUREF_ASSIGN_OR_RETURN(
      const TensorRef grad,
      Window(dy, plan.partial.SliceOf(plan.out_shape, rank)));
  // dA = dY B' and dB = A' dY. For a transposed operand, the transpose of that.
  const bool own_transposed =
      of_b ? plan.shapes.transpose_b : plan.shapes.transpose_a;
  const bool flip_other = (of_b ? plan.shapes.transpose_a
                                : plan.shapes.transpose_b) == own_transposed;
  const bool grad_first = of_b == own_transposed;
  const MatMulOptions product = {
      .transpose_a = grad_first ? own_transposed : flip_other,
      .transpose_b = grad_first ? flip_other : own_transposed,
      .unit = options.unit,
      .precision = options.precision,
      .precision_rounding = options.precision_rounding};
  NPUREF_ASSIGN_OR_RETURN(
      Tensor full, MatMul(grad_first ? grad : other, grad_first ? other : grad,
                          product, pool));
  const Shape own = Used(of_b).SliceOf(shape(), rank).shape;
  if (full.layout().shape() == own) return full;
  return SumTo(full, own, pool);
}

}  // namespace npuref
