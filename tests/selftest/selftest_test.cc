#include "npuref/selftest/selftest.h"

#include "npuref/selftest/trial.h"
#include "npuref/tests/support/support.h"

namespace npuref {
namespace {

using ::testing::HasSubstr;

TEST(SelfTestTest, EveryKernelPassesOnEveryTarget) {
  const SelfTestReport report = SelfTest(SimdTargets());
  EXPECT_EQ(report.Failures(), 0) << report.ToString();
  EXPECT_EQ(report.results.size(),
            SimdTargets().size() * KernelChecks().size());
  for (const auto& result : report.results)
    EXPECT_GT(result.cases, 0) << result.kernel;
}

TEST(SelfTestTest, NamesTheTargetTheKernelAndTheFault) {
  const KernelCheck checks[] = {{"drifted", CheckRandom, 1},
                                {"broken",
                                 [](Trial& trial) {
                                   const ByteVector want = trial.Noise(9);
                                   ByteVector got = want;
                                   if (SimdTarget() == SimdTargets().back())
                                     got[7] ^= std::byte{1};
                                   return trial.Expect("a copy", got, want);
                                 },
                                 0}};
  const std::string last = SimdTargets().back();
  const std::string text = SelfTest({&last, 1}, checks).ToString();
  EXPECT_THAT(text, HasSubstr("FAIL  " + last + ": drifted: the digest is "));
  EXPECT_THAT(text,
              HasSubstr("broken: a copy differs from the oracle at byte 7"));
  EXPECT_THAT(text, HasSubstr("0 passed, 2 failed"));
  EXPECT_EQ(SimdTarget(), SimdTargets().front());
}

}  // namespace
}  // namespace npuref
