#define NPUREF_WITH_SVE
#include "npuref/kernels/targets.h"

#include "hwy/highway.h"

namespace npuref {

namespace {

int64_t disabled_targets = 0;

// Asks the CPU afresh, which Highway answers by resetting its choice.
int64_t TargetsWithout(int64_t disabled) {
  hwy::DisableTargets(disabled);
  const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  hwy::DisableTargets(disabled_targets);
  return targets;
}

}  // namespace

int64_t RunnableTargets() { return TargetsWithout(0); }

void ForceTarget(int64_t target) {
  disabled_targets = target == 0 ? 0 : HWY_TARGETS & ~target;
  hwy::DisableTargets(disabled_targets);
}

int64_t CurrentTarget() {
  const int64_t targets = TargetsWithout(disabled_targets);
  return targets & -targets;
}

const char* TargetName(int64_t target) {
  return target == HWY_NEON_WITHOUT_AES ? "NEON" : hwy::TargetName(target);
}

}  // namespace npuref
