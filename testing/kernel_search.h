// The stages of testing a kernel: search the sizes, shrink a failure, try its
// neighbours, and find its cause.

#ifndef NPUREF_TESTING_KERNEL_SEARCH_H_
#define NPUREF_TESTING_KERNEL_SEARCH_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"
#include "npuref/testing/check_kernel.h"
#include "npuref/testing/kernel_trial.h"
#include "npuref/testing/size_plan.h"
#include "npuref/testing/sized_case.h"

namespace npuref {

// One run, and how it went.
struct Attempt {
  Sizes sizes;
  Values values;
  Json spec;
  TrialResult result;
};

// The sizes of one axis that were tried with the others as in the smallest
// failing case.
struct NearbySizes {
  std::string axis;
  std::vector<int64_t> passing;
  std::vector<int64_t> failing;
};

struct KernelFindings {
  // The runs of the search, up to its first failure. Skipped ones are not among
  // them.
  std::vector<Attempt> searched;
  // With those for shrinking and diagnosing.
  int64_t all_runs = 0;
  // Whether a repeated run gave the same, if one was repeated.
  std::optional<bool> is_repeatable;
  // Of a pass: the units that reproduce the calibration probes bit for bit.
  std::vector<std::string> units;
  // Of a failure.
  std::optional<Attempt> smallest;
  std::vector<NearbySizes> nearby;
  // The run that shows the cause, which needs more outputs than the smallest
  // has. Without a cause, the smallest.
  std::optional<Attempt> diagnosed;
};

absl::StatusOr<KernelFindings> SearchKernel(const SizedCase& sized,
                                            const KernelFunction& kernel,
                                            const KernelOptions& options,
                                            ThreadPool* pool);

}  // namespace npuref

#endif  // NPUREF_TESTING_KERNEL_SEARCH_H_
