// Every strategy of a MatMul with its cost, by MindSpore's cost model. The
// formulas are in docs/sharding.md.

#ifndef NPUREF_OPS_STRATEGY_SEARCH_H_
#define NPUREF_OPS_STRATEGY_SEARCH_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/layout/storage.h"
#include "npuref/ops/matmul_plan.h"

namespace npuref {

inline constexpr int64_t kMaxStrategies = 200'000;

// All but `score` and `aligned` count one rank's bytes.
struct StrategyCost {
  // `storage` is the format whose padding is counted.
  static absl::StatusOr<StrategyCost> Of(const MatMulPlan& plan, DataType type,
                                         const Storage& storage);

  int64_t computation = 0;
  int64_t forward = 0;
  int64_t backward = 0;
  int64_t memory = 0;
  // Lower is better.
  double score = 0;
  // Whether the last two axes of both input slices are multiples of 16.
  bool aligned = true;
  // In the slices of A, B and the output. The score ignores it.
  int64_t padding = 0;
};

struct RankedStrategy {
  Strategy strategy;
  StrategyCost cost;
};

// Best first, and otherwise in rising order of the cuts of [batch..., M, K, N].
// The gathered form is not listed.
absl::StatusOr<std::vector<RankedStrategy>> SearchStrategies(
    const MatMulShapes& shapes, int64_t devices, DataType type,
    const Storage& storage);

}  // namespace npuref

#endif  // NPUREF_OPS_STRATEGY_SEARCH_H_
