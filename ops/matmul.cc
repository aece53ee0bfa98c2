#include "npuref/ops/matmul.h"

#include "npuref/base/status.h"
#include "npuref/ops/gemm/product.h"
#include "npuref/ops/matmul_problem.h"
#include "npuref/ops/matmul_ranks.h"

namespace npuref {

absl::StatusOr<Tensor> MatMul(const TensorRef& a, const TensorRef& b,
                              const MatMulOptions& options, ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(const MatMulProblem problem,
                          MatMulProblem::Make(a, b, options));
  NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                          Layout::Make(problem.contraction.out_type,
                                       problem.shape(), options.out_storage));
  NPUREF_ASSIGN_OR_RETURN(Tensor out, Tensor::Allocate(layout));
  if (!options.distribution) {
    NPUREF_RETURN_IF_ERROR(
        RunProduct(problem.contraction, layout, out.bytes().data(), pool));
    return out;
  }
  const MatMulPlan& plan = *problem.plan;
  const MatMulRanks ranks = {.problem = problem,
                             .plan = plan,
                             .reduction = options.reduction,
                             .pool = pool};
  for (int64_t rank = 0; rank < plan.devices(); ++rank) {
    if (!plan.partial.IsFirstHolder(rank)) continue;
    const Slice slice = plan.partial.SliceOf(problem.shape(), rank);
    NPUREF_ASSIGN_OR_RETURN(const Layout window,
                            layout.Slice(slice.offset, slice.shape));
    NPUREF_ASSIGN_OR_RETURN(const std::vector<Tensor> partials,
                            ranks.Partials(rank));
    NPUREF_RETURN_IF_ERROR(
        ranks.Result(rank, partials, window, out.bytes().data()));
  }
  return out;
}

}  // namespace npuref
