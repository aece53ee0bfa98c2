// Inputs on which every order of summation gives the same bytes, on any unit.
//
// All factors are whole numbers, and all scales powers of two. The positive
// products of each output add up to no more than the narrowest type on the way
// holds exactly, and so do the negative ones. No partial sum can then round.
// See docs/verdicts.md.

#ifndef NPUREF_GOLDEN_CASES_EXACT_SUMS_H_
#define NPUREF_GOLDEN_CASES_EXACT_SUMS_H_

#include "absl/status/status.h"
#include "npuref/base/progress.h"
#include "npuref/golden/cases/case.h"

namespace npuref {

// If the case asks for exact sums, gives its inputs their formulas. Fails,
// naming the type at fault, if it finds no such inputs.
absl::Status DrawExactSums(Case& spec, Warnings& warnings);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASES_EXACT_SUMS_H_
