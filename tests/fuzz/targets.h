// Each parser as a function of any bytes, which may only succeed or fail.

#ifndef NPUREF_TESTS_FUZZ_TARGETS_H_
#define NPUREF_TESTS_FUZZ_TARGETS_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace npuref {

struct FuzzTarget {
  std::string_view name;
  // `scratch` is a folder for its files.
  absl::Status (*run)(std::string_view input, const std::string& scratch);
};

std::span<const FuzzTarget> FuzzTargets();

// Inputs that it accepts.
std::vector<std::string> FuzzSeeds(std::string_view target,
                                   const std::string& scratch);

}  // namespace npuref

#endif  // NPUREF_TESTS_FUZZ_TARGETS_H_
