// Judges an output whose derivation has pieces or alternatives, as those of the
// vendor's operators may. Any other goes straight to JudgeAndDiagnose.

#ifndef NPUREF_GOLDEN_DERIVED_JUDGE_H_
#define NPUREF_GOLDEN_DERIVED_JUDGE_H_

#include "absl/status/statusor.h"
#include "npuref/diagnosis/diagnose.h"
#include "npuref/ops/derivation.h"
#include "npuref/verdict/judge.h"

namespace npuref {

struct ReportWishes {
  bool metrics = false;
  bool error_map = false;
};

// DefaultRule, for a derivation that may have pieces.
Rule DefaultRuleOf(const Derivation* derivation);

absl::StatusOr<Comparison> JudgeDerived(const Expectation& expectation,
                                        Bytes actual, const RankContext& ranks,
                                        ReportWishes wishes, ThreadPool* pool,
                                        const CaseContext& context = {});

}  // namespace npuref

#endif  // NPUREF_GOLDEN_DERIVED_JUDGE_H_
