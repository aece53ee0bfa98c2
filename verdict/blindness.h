// What a pass is worth: what it could have seen, and whether it saw anything.

#ifndef NPUREF_VERDICT_BLINDNESS_H_
#define NPUREF_VERDICT_BLINDNESS_H_

#include <span>

#include "absl/status/status.h"
#include "npuref/base/thread_pool.h"
#include "npuref/verdict/comparison.h"
#include "npuref/verdict/judge.h"

namespace npuref {

// Warns if the rule could not see a lost product. For a pass, it also fills in
// the sensitivity, and warns if the rule would pass zeros or the negated golden
// as well. Under a default rule, that makes the pass blind.
absl::Status AssessSight(Expectation expectation, Findings& findings,
                         ThreadPool* pool);

// Fails, and says what to do instead, if all passed but one of them blindly.
absl::Status RefuseBlindPass(std::span<const Comparison> results);

}  // namespace npuref

#endif  // NPUREF_VERDICT_BLINDNESS_H_
