// Random inputs that would be useless as plain random numbers: a packed scale,
// and a list of groups.

#ifndef NPUREF_GOLDEN_CASES_STRUCTURED_INPUTS_H_
#define NPUREF_GOLDEN_CASES_STRUCTURED_INPUTS_H_

#include "absl/status/status.h"
#include "npuref/base/progress.h"
#include "npuref/catalog/operator.h"
#include "npuref/golden/cases/case.h"

namespace npuref {

// Gives such inputs their formulas. `op` is the case's, or null for a graph.
absl::Status DrawStructuredInputs(Case& spec, const Operator* op,
                                  Warnings& warnings);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASES_STRUCTURED_INPUTS_H_
