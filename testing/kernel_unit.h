// Runs the calibration probes through a kernel, to find the matrix unit that
// gives its bits.

#ifndef NPUREF_TESTING_KERNEL_UNIT_H_
#define NPUREF_TESTING_KERNEL_UNIT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/testing/kernel_trial.h"
#include "npuref/testing/sized_case.h"

namespace npuref {

// The most runs that it takes.
inline constexpr int64_t kUnitProbeRuns = 6;

// For a plain MatMul. It gives none unless the kernel takes the probes' sizes
// and has a float32 output. It adds to `runs`.
absl::StatusOr<std::vector<std::string>> FindKernelsUnits(
    const SizedCase& sized, const KernelTrial& trial, int64_t& runs);

}  // namespace npuref

#endif  // NPUREF_TESTING_KERNEL_UNIT_H_
