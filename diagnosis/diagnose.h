// Judges a device's tensor and, if it fails, says where and why.

#ifndef NPUREF_DIAGNOSIS_DIAGNOSE_H_
#define NPUREF_DIAGNOSIS_DIAGNOSE_H_

#include "absl/status/statusor.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/thread_pool.h"
#include "npuref/diagnosis/evidence.h"
#include "npuref/verdict/comparison.h"
#include "npuref/verdict/judge.h"

namespace npuref {

// If it passes, it says what that is worth: see AssessSight. A tensor of
// the wrong size is a failure if a cause explains it, and otherwise an error
// that says what would have that size.
absl::StatusOr<Comparison> JudgeAndDiagnose(const Expectation& expectation,
                                            Bytes actual,
                                            const RankContext& ranks,
                                            bool with_metrics, bool with_map,
                                            ThreadPool* pool,
                                            const CaseContext& context = {});

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_DIAGNOSE_H_
