// What the rules "bound", "statistical" and "ratio" compare with, besides the
// golden: other results of the same float products. Each is the contraction's
// output as a row-major array.

#ifndef NPUREF_VERDICT_REFERENCE_H_
#define NPUREF_VERDICT_REFERENCE_H_

#include <string_view>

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

// Whether float32 operands are rounded to tf32 or hf32 first.
inline bool NarrowsOperands(const Contraction& contraction) {
  return contraction.a.steps.fraction_bits != OperandSteps().fraction_bits;
}

// The exact unit's result from operands that were not narrowed to tf32 or hf32.
absl::StatusOr<Tensor> FullPrecisionResult(const Contraction& contraction,
                                           ThreadPool* pool);

// The same sums by the unit of that text, as a case that names it has them.
// Fails if the unit is not for the operands' types.
absl::StatusOr<Contraction> ByNamedUnit(Contraction contraction,
                                        std::string_view unit);

// The contraction's own result.
absl::StatusOr<Tensor> ResultOf(const Contraction& contraction,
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
