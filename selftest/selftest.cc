#include "npuref/selftest/selftest.h"

#include <algorithm>

#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/layout/simd.h"
#include "npuref/selftest/trial.h"

namespace npuref {
namespace {

constexpr KernelCheck kChecks[] = {
    {"moves", CheckMoves, 0xDD745B897D26B22E},
    {"nibbles", CheckNibbles, 0x9532902C2AE0477B},
    {"streaming", CheckStreaming, 0x21b4d3133046e777},
    {"casts", CheckCasts, 0x4AEC26E703CC00CD},
    {"random", CheckRandom, 0xA0CBF0B6DED13C03},
    {"quantisers", CheckQuantisers, 0x79D3CB7634C6AFDE},
    {"fp32", CheckFp32, 0xf9705ceaddfbd7ce},
    {"int32", CheckInt32, 0x93CD50769CF458C0},
    {"exact", CheckExact, 0x189287DACB85094E},
    {"block-fused", CheckBlockFused, 0x88febdcce2b50ff7},
    {"operators", CheckOperators, 0x7559D4A83B59B492},
};

absl::Status Run(const KernelCheck& check, const std::string& target,
                 Trial& trial) {
  NPUREF_RETURN_IF_ERROR(UseSimdTarget(target));
  NPUREF_RETURN_IF_ERROR(check.run(trial));
  if (trial.digest() == check.digest) return absl::OkStatus();
  return absl::InternalError(absl::StrCat(
      "the digest is ", absl::Hex(trial.digest(), absl::kZeroPad16),
      ", and on x86-64 it was ", absl::Hex(check.digest, absl::kZeroPad16)));
}

}  // namespace

std::span<const KernelCheck> KernelChecks() { return kChecks; }

int64_t SelfTestReport::Failures() const {
  return std::ranges::count_if(
      results, [](const Result& result) { return !result.failure.empty(); });
}

std::string SelfTestReport::ToString() const {
  std::string text;
  for (auto result = results.begin(); result != results.end();) {
    const std::string& target = result->target;
    std::string passed;
    for (; result != results.end() && result->target == target; ++result) {
      if (result->failure.empty()) {
        absl::StrAppend(&passed, " ", result->kernel);
      } else {
        absl::StrAppend(&text, "FAIL  ", target, ": ", result->kernel, ": ",
                        result->failure, "\n");
      }
    }
    if (!passed.empty())
      absl::StrAppend(&text, "ok    ", target, ":", passed, "\n");
  }
  return absl::StrCat(text, std::ssize(results) - Failures(), " passed, ",
                      Failures(), " failed\n");
}

SelfTestReport SelfTest(std::span<const std::string> targets,
                        std::span<const KernelCheck> checks) {
  const DefaultFloatMode float_mode;
  const std::string before = SimdTarget();
  SelfTestReport report;
  for (const std::string& target : targets) {
    for (const KernelCheck& check : checks) {
      Trial trial;
      const absl::Status status = Run(check, target, trial);
      report.results.push_back(
          {target, check.kernel, trial.cases(), std::string(status.message())});
    }
  }
  UseSimdTarget(before).IgnoreError();
  return report;
}

}  // namespace npuref
