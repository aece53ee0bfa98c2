// The backward pass of a MatMul case.

#include <algorithm>
#include <utility>

#include "npuref/base/status.h"
#include "npuref/golden/matmul_case.h"
#include "npuref/ops/gemm/unit.h"

namespace npuref {

absl::Status WriteGradient(const GoldenJob& job, const MatMulGradient& gradient,
                           const CaseTensor& output, bool with_ranks) {
  NPUREF_RETURN_IF_ERROR(job.spec.root.Check(gradient.Check()));
  const Shape& shape = gradient.shape();
  const Sharding used = gradient.Used(gradient.of_b);
  const Sharding& held = gradient.of_b ? gradient.plan.b : gradient.plan.a;
  NPUREF_ASSIGN_OR_RETURN(
      const Layout layout,
      output.OutputLayout(
          output.type.value_or(SumTypeOf(gradient.dy.layout.type())), shape));
  std::optional<Tensor> whole;
  if (!job.share) {
    NPUREF_ASSIGN_OR_RETURN(whole, Tensor::Allocate(layout));
  }
  NPUREF_ASSIGN_OR_RETURN(const std::vector<int64_t> ranks,
                          job.Ranks(used.devices()));
  const auto wanted = [&](int64_t rank) {
    return std::ranges::binary_search(ranks, rank);
  };
  RankGroups groups = used.MirrorGroups();
  for (int64_t rank = groups.empty() ? 0 : used.devices();
       rank < used.devices(); ++rank)
    groups.push_back({rank});
  for (const std::vector<int64_t>& group : groups) {
    if (std::ranges::none_of(group, wanted)) continue;
    std::vector<Tensor> locals;
    for (const int64_t rank : group) {
      NPUREF_ASSIGN_OR_RETURN(Tensor local, gradient.Local(rank));
      locals.push_back(std::move(local));
    }
    const Slice slice = used.SliceOf(shape, group[0]);
    NPUREF_ASSIGN_OR_RETURN(
        const Tensor sum,
        Reduce(Refs(locals), gradient.options.reduction, job.pool));
    NPUREF_ASSIGN_OR_RETURN(const Layout plain,
                            Layout::Make(layout.type(), slice.shape));
    NPUREF_ASSIGN_OR_RETURN(
        const Tensor result,
        Tensor::Copy(sum.ref(), plain, gradient.options.out_cast, job.pool));
    if (whole)
      NPUREF_RETURN_IF_ERROR(
          whole->Paste(result.ref(), slice.offset, {}, job.pool));
    for (size_t i = 0; i < group.size() && with_ranks; ++i) {
      if (!wanted(group[i])) continue;
      const std::string folder = RankFolder(group[i]);
      if (group.size() > 1) {
        NPUREF_RETURN_IF_ERROR(job.AddSlice(
            {output.name, Role::kPartial, folder}, locals[i].ref(),
            Slice::All(slice.shape), output.storage, slice.offset));
      }
      NPUREF_RETURN_IF_ERROR(
          job.AddSlice({output.name, Role::kOutput, folder}, result.ref(),
                       held.SliceOf(shape, group[i]).Within(slice),
                       output.storage, slice.offset));
    }
  }
  return whole ? job.writer.Add({output.name, Role::kOutput}, whole->ref())
               : absl::OkStatus();
}

}  // namespace npuref
