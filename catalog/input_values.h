// The checks of a call that need the values of its small inputs.

#ifndef NPUREF_CATALOG_INPUT_VALUES_H_
#define NPUREF_CATALOG_INPUT_VALUES_H_

#include "absl/status/status.h"
#include "npuref/base/progress.h"
#include "npuref/catalog/operator.h"
#include "npuref/catalog/problem.h"

namespace npuref {

// Fails on a list of groups that does not fit, and warns of packed scales that
// a device would read otherwise. It passes over inputs that have no data.
absl::Status CheckInputValues(const Operator& op, const Problem& problem,
                              Inputs inputs, Warnings& warnings);

}  // namespace npuref

#endif  // NPUREF_CATALOG_INPUT_VALUES_H_
