// One run of a kernel: it writes a case's golden, calls the kernel on its
// inputs, and judges the outputs.

#ifndef NPUREF_TESTING_KERNEL_TRIAL_H_
#define NPUREF_TESTING_KERNEL_TRIAL_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"
#include "npuref/serialization/json/json.h"
#include "npuref/testing/check_kernel.h"

namespace npuref {

// An exception becomes an error.
absl::Status CallKernel(const KernelFunction& kernel, KernelCall& call);

struct TrialResult {
  enum Kind : uint8_t {
    kPassed,
    // The operator refuses these sizes, or a pass would say nothing. The kernel
    // may not have run.
    kSkipped,
    kWrong,
    // The kernel gave an error, or its process ended badly.
    kFailed,
    kHung
  };

  bool IsFailure() const { return kind >= kWrong; }

  Kind kind = kPassed;
  // Why it was skipped, or what the kernel said.
  std::string message;
  // Of the first output that is wrong.
  std::optional<Comparison> comparison;
  // Of the outputs' logical elements.
  std::string checksum;
};

struct KernelTrial {
  // An error is npuref's own, or the kernel's wish to end the search.
  absl::StatusOr<TrialResult> Run(
      const Json& spec, const std::map<std::string, int64_t>& sizes) const;

  const KernelFunction& kernel;
  ThreadPool* pool;
  // Whether the outputs start as zeros, and not as poison.
  bool clears_outputs = false;
};

}  // namespace npuref

#endif  // NPUREF_TESTING_KERNEL_TRIAL_H_
