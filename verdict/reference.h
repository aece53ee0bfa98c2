// What the rules "bound", "statistical" and "ratio" compare with, besides the
// golden: other results of the same float products. Each is the contraction's
// output as a row-major array.

#ifndef NPUREF_VERDICT_REFERENCE_H_
#define NPUREF_VERDICT_REFERENCE_H_

#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/gemm/contraction.h"

namespace npuref {

// The exact unit's result, as float64.
absl::StatusOr<Tensor> ExactResult(const Contraction& contraction,
                                   ThreadPool* pool);

// The fp32 unit's result, with K in one piece.
absl::StatusOr<Tensor> Fp32Result(const Contraction& contraction,
                                  ThreadPool* pool);

// The least and the greatest output that a correct device can give.
struct OutputBounds {
  enum Kind : uint8_t { kWorstCase, kLikely };

  static absl::StatusOr<OutputBounds> Of(const Contraction& contraction,
                                         Kind kind, ThreadPool* pool);

  Tensor low;
  Tensor high;
};

}  // namespace npuref

#endif  // NPUREF_VERDICT_REFERENCE_H_
