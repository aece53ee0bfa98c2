// Every key of a case acts, is refused, or gets a warning from here.

#ifndef NPUREF_GOLDEN_CASES_IDLE_KEYS_H_
#define NPUREF_GOLDEN_CASES_IDLE_KEYS_H_

#include "npuref/base/progress.h"
#include "npuref/golden/cases/bound_case.h"
#include "npuref/golden/cases/case.h"

namespace npuref {

// `bound` is null if the user computes the outputs.
void WarnOfIdleKeys(const Case& spec, const BoundCase* bound,
                    Warnings& warnings);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASES_IDLE_KEYS_H_
