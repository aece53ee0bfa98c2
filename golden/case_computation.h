#ifndef NPUREF_GOLDEN_CASE_COMPUTATION_H_
#define NPUREF_GOLDEN_CASE_COMPUTATION_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/golden/case.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/verdict/computation.h"

namespace npuref {

// How one of a case's outputs comes from its inputs, where a Computation can
// say that. For a rank's `partial` sum, the inputs are that rank's own.
absl::StatusOr<std::optional<Computation>> ComputationOf(
    const Case& spec, const std::vector<SharedTensor>& inputs,
    const std::string& output, bool partial);

// Whether the case sums float products without saying how.
bool LeavesUnitOpen(const Case& spec, const std::vector<SharedTensor>& inputs);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASE_COMPUTATION_H_
