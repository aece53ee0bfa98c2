#include "npuref/layout/simd.h"

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "npuref/base/status.h"
#include "npuref/kernels/targets.h"

namespace npuref {

std::vector<std::string> SimdTargets() {
  std::vector<std::string> names;
  for (int64_t left = RunnableTargets(); left != 0; left &= left - 1) {
    names.emplace_back(TargetName(left & -left));
  }
  return names;
}

std::string SimdTarget() { return TargetName(CurrentTarget()); }

absl::Status UseSimdTarget(std::string_view name) {
  for (int64_t left = RunnableTargets(); left != 0; left &= left - 1) {
    if (absl::EqualsIgnoreCase(name, TargetName(left & -left))) {
      ForceTarget(left & -left);
      return absl::OkStatus();
    }
  }
  return Invalid(
      "SIMD target ", Quoted(name),
      " is not one that this CPU runs: ", absl::StrJoin(SimdTargets(), ", "));
}

}  // namespace npuref
