// The partial sums and the results of a MatMul that is cut over ranks.

#ifndef NPUREF_OPS_MATMUL_RANKS_H_
#define NPUREF_OPS_MATMUL_RANKS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/ops/matmul_plan.h"
#include "npuref/ops/matmul_problem.h"

namespace npuref {

// Runs a MatMul as the ranks of a plan would. A rank's own work is that of its
// forward group, and no more.
struct MatMulRanks {
  // The partial sums of a rank's forward group, as plain tensors in rank order.
  // Empty without a K cut.
  absl::StatusOr<std::vector<Tensor>> Partials(int64_t rank) const;

  // Writes the group's result, the slice of `plan.partial`, to `out`, which may
  // be a window. Under ReduceScatter each member then keeps a part of it.
  absl::Status Result(int64_t rank, const std::vector<Tensor>& partials,
                      const Layout& out, std::byte* out_data) const;

  // A rank's part of the bias or of one of kScaleFields, which has `shape`.
  // Fails if the strategy cuts through a group of a scale.
  absl::StatusOr<Slice> SliceOfExtra(std::string_view role, const Shape& shape,
                                     int64_t rank) const;

  const MatMulProblem& problem;
  const MatMulPlan& plan;
  Reduction reduction;
  ThreadPool* pool = nullptr;
};

}  // namespace npuref

#endif  // NPUREF_OPS_MATMUL_RANKS_H_
