// Naming a device's unit from an ordinary output.

#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "npuref/diagnosis/report.h"
#include "npuref/golden/compare.h"
#include "npuref/ops/conv2d.h"
#include "npuref/ops/matmul.h"
#include "npuref/tests/support/support.h"
#include "npuref/tests/support/tensors.h"

namespace npuref {
namespace {

using enum DataType;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Optional;

class IdentifyTest : public ::testing::Test {
 protected:
  // `spoilt` flips the last bit of the last element.
  Comparison OfMatMul(DataType type, const std::string& unit,
                      bool spoilt = false) {
    const Tensor a = AnyTensor(random_, type, {2, 40, 100});
    const Tensor b = AnyTensor(random_, type, {100, 50});
    const Tensor bias = AnyTensor(random_, kFloat32, {50});
    Tensor y =
        MatMul(a.ref(), b.ref(), {.bias = bias.ref(), .unit = unit}).value();
    if (spoilt) y.bytes()[y.bytes().size() - 4] ^= std::byte{1};
    return CompareComputed(
               Computation::OfMatMul(a.ref(), b.ref(), {.bias = bias.ref()}),
               y.ref(), {.identify = true})
        .value();
  }

  Random random_{1};
};

TEST_F(IdentifyTest, NamesEveryPresetThatGivesTheBitsAndNoOther) {
  const Comparison result = OfMatMul(kFloat16, "a100");
  EXPECT_TRUE(result.passed && result.differences > 0);
  EXPECT_THAT(result.units, Optional(ElementsAre("a100", "l40s")));
  EXPECT_THAT(TextReport({&result, 1}),
              HasSubstr("a100 or l40s gives every bit"));
  EXPECT_THAT(JsonReport({&result, 1}), HasSubstr("\"units\""));
  EXPECT_THAT(OfMatMul(kBFloat16, "avx512-bf16").units,
              Optional(ElementsAre("avx512-bf16")));
  EXPECT_THAT(OfMatMul(kFloat8E4M3Fn, "h100").units,
              Optional(ElementsAre("h100")));
  EXPECT_THAT(OfMatMul(kFloat16, "fp32").units, Optional(ElementsAre("fp32")));
}

TEST_F(IdentifyTest, AlsoExplainsAFailureByANarrowUnit) {
  const Comparison result = OfMatMul(kFloat32, "l40s");
  EXPECT_FALSE(result.passed);
  EXPECT_THAT(result.units, Optional(ElementsAre("a100", "l40s")));
  EXPECT_THAT(OfMatMul(kFloat8E5M2, "l40s,sum=float16").units,
              Optional(ElementsAre("l40s,sum=float16")));
}

TEST_F(IdentifyTest, OneWrongBitAnywhereRulesAPresetOut) {
  const Comparison result = OfMatMul(kFloat16, "h100", /*spoilt=*/true);
  EXPECT_THAT(result.units, Optional(ElementsAre()));
  EXPECT_THAT(TextReport({&result, 1}),
              HasSubstr("no preset gives these bits"));
}

TEST_F(IdentifyTest, FollowsAConvolutionsOrderOfKOrSaysThatItCannot) {
  const auto of_channels = [&](int64_t channels, const std::string& case_unit) {
    const Tensor x = AnyTensor(random_, kFloat16, {1, 2 * channels, 7, 7});
    const Tensor w = AnyTensor(random_, kFloat16, {6, channels, 3, 3});
    const Tensor y = Conv2D(x.ref(), w.ref(),
                            {.groups = 2, .unit = "a100", .out_type = kFloat32})
                         .value();
    return CompareComputed(
               Computation::OfConv2D(x.ref(), w.ref(),
                                     {.groups = 2, .unit = case_unit}),
               y.ref(), {.identify = true})
        .value();
  };
  EXPECT_THAT(of_channels(20, "").units, Optional(ElementsAre("a100", "l40s")));
  EXPECT_THAT(of_channels(3, "").warnings,
              Contains(HasSubstr("fewer channels than C0")));
  EXPECT_THAT(of_channels(3, "h100").units,
              Optional(ElementsAre("a100", "l40s")));
}

TEST_F(IdentifyTest, NeedsTheInputs) {
  const Tensor x = AnyTensor(random_, kFloat16, {9});
  const Comparison result =
      Compare(x.ref(), AnyTensor(random_, kFloat16, {9}).bytes(),
              {.identify = true})
          .value();
  EXPECT_FALSE(result.units);
  EXPECT_THAT(result.warnings, Contains(HasSubstr("no unit was tried")));
}

}  // namespace
}  // namespace npuref
