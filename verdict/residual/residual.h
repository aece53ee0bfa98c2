// The rule "residual", the default for sums of products that may round.
//
// The residual is the device's output minus the true one. Four tests look at
// it, and docs/verdicts.md derives them:
//
//   each element against its own limit      error_model.h, output_ranges.h
//   each tile's noise against the others'   tile_noise.h
//   the share of each k's products in it    lost_k.h
//   its slope against the true sums         gain.h
//
// The first two read every output, and the others a sample.

#ifndef NPUREF_VERDICT_RESIDUAL_RESIDUAL_H_
#define NPUREF_VERDICT_RESIDUAL_RESIDUAL_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/gemm/contraction.h"
#include "npuref/verdict/residual/sensitivity.h"

namespace npuref {

struct ResidualFindings {
  // For each element of the output in row-major order, whether it is beyond its
  // own limit.
  std::vector<uint8_t> outside;
  // Elements that pass only because their sums may overflow float32.
  int64_t unjudged = 0;
  // Where a test of the whole residual failed, in words. Empty if none did.
  std::string pattern;
  Sensitivity sensitivity;
};

// `actual` is the contraction's output, of its type, in any format. If `truth`
// is not null, it gets the cast true output, in the contraction's OutputLayout.
absl::StatusOr<ResidualFindings> JudgeResidual(const Contraction& contraction,
                                               const TensorRef& actual,
                                               std::byte* truth,
                                               ThreadPool* pool);

// Only the sensitivity, for an output that is known to be right.
absl::StatusOr<Sensitivity> SensitivityOf(const Contraction& contraction,
                                          const TensorRef& actual);

}  // namespace npuref

#endif  // NPUREF_VERDICT_RESIDUAL_RESIDUAL_H_
