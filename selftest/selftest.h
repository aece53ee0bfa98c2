// Shows on the machine at hand that each kernel, on each SIMD target, gives the
// bytes that the plain oracle does, and those that x86-64 gave. It needs no
// test library, so it also runs where the tests cannot be built.

#ifndef NPUREF_SELFTEST_SELFTEST_H_
#define NPUREF_SELFTEST_SELFTEST_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace npuref {

class Trial;

struct KernelCheck {
  std::string_view kernel;
  absl::Status (*run)(Trial& trial);
  // Of all its outputs, on x86-64.
  uint64_t digest;
};

std::span<const KernelCheck> KernelChecks();

struct SelfTestReport {
  struct Result {
    std::string target;
    std::string_view kernel;
    int64_t cases;
    // Empty if it passed.
    std::string failure;
  };

  int64_t Failures() const;
  // A line for each target and for each failure, and then the counts.
  std::string ToString() const;

  std::vector<Result> results;
};

// It switches the process's SIMD target, and back, so no other thread may be in
// this library. `targets` are among SimdTargets().
SelfTestReport SelfTest(std::span<const std::string> targets,
                        std::span<const KernelCheck> checks = KernelChecks());

}  // namespace npuref

#endif  // NPUREF_SELFTEST_SELFTEST_H_
