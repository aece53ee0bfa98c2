#include "npuref/embedded/frozen_plan.h"

#include "npuref/embedded/freeze.h"
#include "npuref/layout/conversion.h"
#include "npuref/tests/support/support.h"

namespace npuref {
namespace {

using enum DataType;
using ::testing::HasSubstr;

StepScratch scratch;

TEST(FrozenPlanTest, GivesTheBytesOfThePlanThatWasFrozen) {
  Random random(1);
  for (int i = 0; i < 300; ++i) {
    const auto format = [&] {
      return random.Pick({"NCHW", "NHWC", "NC1HWC0", "FRACTAL_Z", "C1HWNCoC0"});
    };
    const auto type = [&] {
      return random.Pick({kInt4, kInt8, kFloat16, kFloat32});
    };
    const Shape shape = {random.Pick<int64_t>({1, 1, 18}),
                         random.Between(0, 70), random.Between(1, 9),
                         random.Between(1, 30)};
    const Layout src = Layout::Make(type(), shape, {"NCHW"}).value();
    const auto dst = Layout::Make(random.OneIn(2) ? src.type() : type(), shape,
                                  {format(), "NCHW"});
    if (!dst.ok()) continue;
    const CastOptions options = {
        random.Pick({Rounding::kRint, Rounding::kCeil}), random.OneIn(2)};
    for (const Plan& plan : {Plan::Make(src, *dst, options).value(),
                             Plan::Make(*dst, src, options).value()}) {
      const GuardedBuffer in(random.Fill(plan.src_bytes()));
      const GuardedBuffer got(random.Fill(plan.dst_bytes()));
      ByteVector want(plan.dst_bytes());
      ASSERT_OK(plan.Run(in.bytes(), want));
      ASSERT_STREQ(
          RunFrozenPlan(Freeze(plan), in.bytes(), got.bytes(), scratch),
          nullptr);
      ASSERT_TRUE(SameBytes(got.bytes(), want)) << plan.Explain();
    }
  }
}

TEST(FrozenPlanTest, RefusesADamagedPlanOrWrongBuffersAndWritesNothing) {
  const Conversion::Layouts layouts =
      Conversion{"ND", "NZ"}.Resolve(kFloat16, {16, 32}).value();
  const std::vector<int64_t> words =
      Freeze(Plan::Make(layouts.src, layouts.dst).value());
  const ByteVector in = Random(1).Fill(1024);
  ByteVector out(1024);
  for (size_t i = 0; i < words.size(); ++i) {
    std::vector<int64_t> damaged = words;
    damaged[i] += 8;
    EXPECT_THAT(RunFrozenPlan(damaged, in, out, scratch), HasSubstr("damaged"));
    EXPECT_THAT(RunFrozenPlan({words.data(), i}, in, out, scratch),
                HasSubstr("damaged"));
  }
  EXPECT_THAT(RunFrozenPlan(words, Bytes(in).first(1023), out, scratch),
              HasSubstr("source is not"));
  EXPECT_THAT(RunFrozenPlan(words, in, MutableBytes(out).first(1023), scratch),
              HasSubstr("destination is not"));
  EXPECT_THAT(RunFrozenPlan(words, out, out, scratch), HasSubstr("overlap"));
  EXPECT_EQ(out, ByteVector(1024));
  EXPECT_ERROR(FrozenPlanHeader("2x", layouts.src, layouts.dst),
               "not a C++ identifier");
}

}  // namespace
}  // namespace npuref
