#include "npuref/ops/matmul_ranks.h"

#include <utility>

#include "npuref/base/status.h"
#include "npuref/ops/gemm/product.h"

namespace npuref {

absl::StatusOr<std::vector<Tensor>> MatMulRanks::Partials(int64_t rank) const {
  std::vector<Tensor> partials;
  if (plan.k_cut == 1) return partials;
  const Contraction group = problem.contraction.Restricted(
      plan.partial.SliceOf(problem.shape(), rank));
  for (int64_t part = 0; part < plan.k_cut; ++part) {
    NPUREF_ASSIGN_OR_RETURN(Tensor partial,
                            RunProduct(group.Partial(part), pool));
    partials.push_back(std::move(partial));
  }
  return partials;
}

absl::StatusOr<Slice> MatMulRanks::SliceOfExtra(std::string_view role,
                                                const Shape& shape,
                                                int64_t rank) const {
  // The slice of the operand or the result that the tensor lies over.
  const bool of_a = role.starts_with("a_");
  const bool of_b = role.starts_with("b_");
  const Shape& whole = of_a   ? plan.shapes.a
                       : of_b ? plan.shapes.b
                              : plan.out_shape;
  const Sharding& sharding = of_a   ? plan.a
                             : of_b ? plan.b
                             : role == "bias" && problem.contraction.start
                                 ? plan.partial
                                 : plan.out;
  const Slice under = sharding.SliceOf(whole, rank);
  const bool transposed =
      of_a ? plan.shapes.transpose_a : of_b && plan.shapes.transpose_b;
  const bool along_rows =
      shape.size() == 1 && (role == "token_scale" || transposed);
  Slice slice;
  for (int own = 0; own < shape.size(); ++own) {
    const int axis = whole.size() - shape.size() + own - (along_rows ? 1 : 0);
    const int64_t per_value =
        shape[own] == whole[axis] ? 1 : problem.group_size;
    if (shape[own] != 1 && sharding.Cut(axis) > 1 &&
        under.shape[axis] % per_value != 0) {
      return Invalid("slices of ", under.shape[axis],
                     " cut through its groups of ", per_value);
    }
    slice.offset.push_back(shape[own] == 1 ? 0
                                           : under.offset[axis] / per_value);
    slice.shape.push_back(
        shape[own] == 1 ? 1 : CeilDiv(under.shape[axis], per_value));
  }
  return slice;
}

absl::Status MatMulRanks::Result(int64_t rank,
                                 const std::vector<Tensor>& partials,
                                 const Layout& out, std::byte* out_data) const {
  const Contraction group = problem.contraction.Restricted(
      plan.partial.SliceOf(problem.shape(), rank));
  if (partials.empty()) return RunProduct(group, out, out_data, pool);
  if (reduction.op != Reduction::Op::kSum)
    return Invalid("a MatMul's partials are reduced by sum, not ",
                   Name(reduction.op));
  if (reduction.type && (IsFloat(*reduction.type) != IsFloat(group.sum_type) ||
                         Bits(*reduction.type) > 32)) {
    return Invalid(Name(group.sum_type), " partials cannot be reduced in ",
                   Name(*reduction.type));
  }

  NPUREF_ASSIGN_OR_RETURN(const Tensor total,
                          Reduce(Refs(partials), reduction, pool));
  return FinishSums(group, total.ref(), out, out_data, pool);
}

}  // namespace npuref
