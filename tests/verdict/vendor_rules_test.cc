// Each of the vendor's rules, just inside and just outside each of its limits.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "npuref/golden/compare.h"
#include "npuref/golden/dump_folders.h"
#include "npuref/ops/matmul.h"
#include "npuref/tests/support/support.h"
#include "npuref/tests/support/tensors.h"
#include "npuref/verdict/rule.h"
#include "npuref/verdict/vendor_rules.h"

namespace npuref {
namespace {

using enum DataType;
using ::testing::HasSubstr;

constexpr double kInside = 1 - 1e-6;
constexpr double kOutside = 1 + 1e-6;

// So many equal elements.
struct Alike {
  int64_t count;
  VendorElement element;
};

// What the rule objects to, on values that need not fit the output's type.
std::string FaultsOf(const std::string& text, const VendorOutput& output,
                     const std::vector<Alike>& runs) {
  VendorTally tally(WithFiguresFor(output, Rule::Parse(text).value()).value(),
                    output.type);
  for (const Alike& run : runs) {
    for (int64_t i = 0; i < run.count; ++i) tally.Add(run.element);
  }
  std::string faults;
  for (const std::string& fault : tally.Faults()) faults += fault;
  return faults;
}

// `runs_at(factor)` has an error of that factor times the limit.
template <typename RunsAt>
void ExpectLimit(const std::string& rule, const VendorOutput& output,
                 const std::string& fault, const RunsAt& runs_at) {
  SCOPED_TRACE(absl::StrCat(rule, " for ", Name(output.type), ": ", fault));
  EXPECT_EQ(FaultsOf(rule, output, runs_at(kInside)), "");
  EXPECT_THAT(FaultsOf(rule, output, runs_at(kOutside)), HasSubstr(fault));
}

constexpr VendorOutput kHf32 = {.type = kFloat32, .is_hf32 = true};

TEST(VendorRulesTest, TolerancesHoldAtTheirLimits) {
  struct Figures {
    const char* rule;
    VendorOutput output;
    double rtol;
    double atol;
    int64_t one_in;
    double cap;
  };
  const Figures all[] = {
      {"cann-mixed", {kFloat16}, 0x1p-10, 0x1p-10, 100, 0.1},
      {"cann-mixed", {kBFloat16}, 0x1p-7, 0x1p-7, 100, 0.1},
      {"cann-mixed", {kFloat32}, 0x1p-13, 0x1p-13, 100, 0.01},
      {"cann-mixed", kHf32, 0x1p-10, 0x1p-10, 100, 0.1},
      {"cann-mixed", {kFloat8E4M3Fn}, 0x1p-3, 0x1p-3, 100, 1},
      {"cann-mixed", {kFloat8E5M2}, 0x1p-2, 0x1p-2, 100, 1},
      {"ttk-mix", {kFloat16}, 0x1p-9, 0x1p-9, 100, 0.1},
      {"ttk-mix", {kBFloat16}, 0x1p-6, 0x1p-6, 100, 1},
      {"ttk-mix", {kFloat32}, 0x1p-10, 0x1p-16, 100, 0.01},
      {"ttk-close", {kFloat16}, 1e-3, 1e-8, 1000, 0},
      {"ttk-close", {kBFloat16}, 1e-3, 1e-8, 1000, 0},
      {"ttk-close", {kFloat32}, 1e-4, 1e-8, 10000, 0}};
  for (const Figures& of : all) {
    for (const double golden : {0.0, -2.0}) {
      ExpectLimit(of.rule, of.output, "share outside", [&](double factor) {
        return std::vector<Alike>{
            {1, {golden + factor * (of.atol - of.rtol * golden), golden}}};
      });
    }
    ExpectLimit(of.rule, of.output, "share outside", [&](double factor) {
      return std::vector<Alike>{{3, {2 * of.atol, 0}},
                                {3 * of.one_in - (factor < 1 ? 3 : 4), {0, 0}}};
    });
    if (of.cap == 0) continue;
    ExpectLimit(of.rule, of.output, "largest error", [&](double factor) {
      return std::vector<Alike>{{1, {factor * of.cap, 0}}, {99, {0, 0}}};
    });
  }
}

TEST(VendorRulesTest, OnlyCannsCapGrowsToThirtyTwoUlps) {
  // This golden rounds up to 1024, where a float16's last place is 1.
  const auto runs_at = [](double factor) {
    return std::vector<Alike>{{1, {1023.9 + 32 * factor, 1023.9}},
                              {99, {0, 0}}};
  };
  ExpectLimit("cann-mixed", {kFloat16}, "largest error", runs_at);
  EXPECT_THAT(FaultsOf("ttk-mix", {kFloat16}, runs_at(0.01)),
              HasSubstr("largest error"));
}

TEST(VendorRulesTest, MereAndMareHoldAtTheirLimits) {
  const std::tuple<const char*, VendorOutput, double> all[] = {
      {"cann-relative", {kFloat16}, 0x1p-10},
      {"cann-relative", {kBFloat16}, 0x1p-7},
      {"cann-relative", {kFloat32}, 0x1p-13},
      {"cann-relative", kHf32, 0x1p-11},
      {"cann-relative", {kFloat8E4M3Fn}, 0x1p-3},
      {"cann-relative", {kFloat8E5M2}, 0x1p-2},
      {"ttk-relative", {kFloat16}, 0x1p-10},
      {"ttk-relative", {kBFloat16}, 0x1p-7},
      {"ttk-relative", {kFloat32}, 0x1p-13},
      {"ttk-relative", {kFloat8E4M3Fn}, 0x1p-3},
      {"ttk-relative", {kFloat8E5M2}, 0x1p-2}};
  for (const auto& [rule, output, threshold] : all) {
    for (const double golden : {0.0, -3.0}) {
      const double unit = threshold * (1e-7 - golden);
      ExpectLimit(rule, output, "MERE", [&](double factor) {
        return std::vector<Alike>{{1, {golden + 2 * factor * unit, golden}},
                                  {1, {1, 1}}};
      });
      ExpectLimit(rule, output, "MARE", [&](double factor) {
        return std::vector<Alike>{{1, {golden + 10 * factor * unit, golden}},
                                  {19, {1, 1}}};
      });
    }
  }
}

TEST(VendorRulesTest, EachRatioHoldsAtItsLimit) {
  const std::tuple<const char*, double, double> levels[] = {
      {"cann-ratio:L0", 10, 2},
      {"cann-ratio:L1", 5, 1.5},
      {"cann-ratio:L2", 2, 1.2}};
  constexpr double kError = 1e-3;
  for (const auto& [rule, of_mare, of_means] : levels) {
    ExpectLimit(rule, {kFloat16}, "ratio of MARE", [&](double factor) {
      return std::vector<Alike>{{1, {1 + factor * of_mare * kError, 1, 1}},
                                {999, {1, 1, 1 + kError}}};
    });
    // An error of a large value counts for RMSE, and hardly for MERE.
    ExpectLimit(rule, {kFloat16}, "ratio of MERE", [&](double factor) {
      return std::vector<Alike>{
          {1, {1 + factor * of_means * kError, 1, 1 + kError}},
          {1, {1e12, 1e12, 1e12 + 1}}};
    });
    ExpectLimit(rule, {kFloat16}, "ratio of RMSE", [&](double factor) {
      return std::vector<Alike>{{1, {1e6 + factor * of_means, 1e6, 1e6 + 1}},
                                {1, {1, 1, 1 + 1e-5}}};
    });
  }
  EXPECT_EQ(FaultsOf("cann-ratio:L0", {kFloat16}, {{1, {1, 1, 1}}}), "");
  EXPECT_THAT(FaultsOf("cann-ratio:L0", {kFloat16}, {{1, {1 + 1e-9, 1, 1}}}),
              HasSubstr("is inf"));
}

TEST(VendorRulesTest, SmallValuesAreCountedAndNotMeasured) {
  const std::tuple<VendorOutput, double, double> all[] = {
      {{kFloat16}, 0x1p-11, 0x1p-16},    {{kBFloat16}, 0x1p-8, 0x1p-16},
      {{kFloat32}, 0x1p-14, 0x1p-30},    {kHf32, 0x1p-12, 0x1p-28},
      {{kFloat8E4M3Fn}, 0x1p-4, 0x1p-6}, {{kFloat8E5M2}, 0x1p-3, 0x1p-5}};
  for (const auto& [output, small, error] : all) {
    ExpectLimit("cann-ratio:L2", output, "ratio of MARE", [&](double factor) {
      return std::vector<Alike>{{1, {1, factor * small, factor * small}}};
    });
    ExpectLimit("cann-ratio:L2", output, "wrong small values",
                [&](double factor) {
                  return std::vector<Alike>{{3, {factor * error, 0, 0}}};
                });
    for (const int64_t of_reference : {0, 1, 4}) {
      const int64_t most = of_reference < 2 ? 2 : 8;
      ExpectLimit(
          "cann-ratio:L2", output, "wrong small values", [&](double factor) {
            return std::vector<Alike>{{factor < 1 ? most : most + 1, {1, 0, 0}},
                                      {of_reference, {0, 0, 1}}};
          });
    }
  }
}

TEST(VendorRulesTest, AnInfinityOrNanMustHaveAReason) {
  const auto passes = [](const char* rule, VendorElement element) {
    return FaultsOf(rule, {kFloat16}, {{1, element}, {9999, {1, 1, 1}}})
        .empty();
  };
  EXPECT_TRUE(passes("cann-mixed", {INFINITY, 65520}));
  EXPECT_FALSE(passes("cann-mixed", {INFINITY, 65519}));
  EXPECT_FALSE(passes("cann-mixed", {-INFINITY, 65520}));
  EXPECT_FALSE(passes("ttk-mix", {INFINITY, 65520}));
  EXPECT_TRUE(passes("ttk-close", {NAN, NAN}));
  EXPECT_FALSE(passes("ttk-close", {NAN, 1}));
  EXPECT_TRUE(passes("cann-ratio:L0", {NAN, 1, NAN}));
  EXPECT_TRUE(passes("cann-ratio:L0", {INFINITY, INFINITY, NAN}));
  EXPECT_FALSE(passes("cann-ratio:L0", {1, INFINITY, INFINITY}));
  EXPECT_FALSE(passes("cann-ratio:L0", {INFINITY, 1, 1}));
}

// `count` elements of `golden`, of which the device has `wrong` as `actual`.
absl::StatusOr<Comparison> CompareWithSomeWrong(const std::string& rule,
                                                DataType type, int64_t count,
                                                double golden, int64_t wrong,
                                                double actual) {
  Reals values(count, golden);
  const Tensor want = TensorOf(type, {count}, values);
  std::fill_n(values.begin(), wrong, actual);
  return Compare(want.ref(), TensorOf(type, {count}, values).bytes(),
                 {.rule = rule});
}

TEST(VendorRulesTest, RequantAndQuantAllowOneStep) {
  // From 1, these are one and two bytes on.
  EXPECT_TRUE(
      CompareWithSomeWrong("ttk-requant", kFloat8E4M3Fn, 2000, 1, 2000, 1.125)
          ->passed);
  EXPECT_TRUE(
      CompareWithSomeWrong("ttk-requant", kFloat8E4M3Fn, 2000, 1, 2, 1.25)
          ->passed);
  EXPECT_FALSE(
      CompareWithSomeWrong("ttk-requant", kFloat8E4M3Fn, 2000, 1, 3, 1.25)
          ->passed);
  EXPECT_TRUE(
      CompareWithSomeWrong("ttk-requant", kHiFloat8, 10, 1, 10, 1.125)->passed);
  EXPECT_FALSE(
      CompareWithSomeWrong("ttk-requant", kHiFloat8, 10, 1, 1, 1.25)->passed);
  EXPECT_TRUE(
      CompareWithSomeWrong("ttk-requant", kInt8, 10, 0, 10, -1)->passed);
  EXPECT_FALSE(
      CompareWithSomeWrong("ttk-requant", kInt8, 2000, 0, 1, 2)->passed);
  EXPECT_ERROR(CompareWithSomeWrong("ttk-requant", kFloat16, 1, 1, 0, 0),
               "is for 8-bit types");
  for (const DataType type : {kInt4, kInt8, kInt64}) {
    EXPECT_TRUE(
        CompareWithSomeWrong("ttk-quant", type, 2000, 5, 2000, 4)->passed);
    EXPECT_FALSE(
        CompareWithSomeWrong("ttk-quant", type, 2000, 5, 1, 7)->passed);
  }
}

TEST(VendorRulesTest, ATypeWithoutFiguresMustBeEqualOrStateThem) {
  for (const char* rule : {"cann-mixed", "cann-relative", "cann-ratio:L0",
                           "ttk-close", "ttk-mix", "ttk-relative"}) {
    EXPECT_TRUE(CompareWithSomeWrong(rule, kInt32, 20000, 1e6, 0, 0)->passed);
    EXPECT_FALSE(
        CompareWithSomeWrong(rule, kInt32, 20000, 1e6, 1, 1e6 + 1)->passed);
  }
  EXPECT_FALSE(
      CompareWithSomeWrong("ttk-mix", kFloat4E2M1, 2000, 1, 1, 1.5)->passed);
  EXPECT_EQ(WithFiguresFor({.type = kInt8, .is_quantised = true},
                           *Rule::Parse("cann-ratio:L1"))
                ->ToString(),
            "ulp:limit=1");
  EXPECT_ERROR(
      CompareWithSomeWrong("ttk-close", kFloat64, 1, 1, 0, 0),
      "no figures for float64: state them, as in rule ttk-close:rtol=NUMBER");
  EXPECT_TRUE(CompareWithSomeWrong("ttk-close:0.5,0,0", kFloat64, 1, 1, 1, 1.5)
                  ->passed);
  EXPECT_ERROR(Rule::Parse("cann-ratio"), "L0, L1");
  const std::string text =
      Rule::Parse("cann-ratio:l2,mere=3,reference=block=8,align=24")
          ->ToString();
  EXPECT_EQ(text,
            "cann-ratio:L2,mare=2,mere=3,rmse=1.2,reference=block=8,align=24");
  EXPECT_EQ(Rule::Parse(text)->ToString(), text);
}

TEST(VendorRulesTest, AReportHasTheFiguresAndTheBrokenLimit) {
  const Comparison result =
      CompareWithSomeWrong("ttk-mix", kFloat16, 200, 2, 1, 2.5).value();
  EXPECT_FALSE(result.passed);
  EXPECT_EQ(result.mismatches, 1);
  EXPECT_EQ(result.rule,
            "ttk-mix:rtol=0.00195312,atol=0.00195312,share=0.01,cap=0.1");
  EXPECT_THAT(
      result.warnings,
      ::testing::Contains("the largest error is 0.5, and may be at most 0.1"));
  const auto figure = [](const char* name, double value) {
    return ::testing::Pair(name, ::testing::DoubleNear(value, 1e-7));
  };
  EXPECT_THAT(
      result.metrics,
      ::testing::IsSupersetOf({figure("mere", 0.25 / 200), figure("mare", 0.25),
                               figure("rmse", 0.5 / std::sqrt(200))}));
}

TEST(VendorRulesTest, MeasuresAgainstTheMorePreciseGolden) {
  const Tensor golden = TensorOf(kFloat32, {1}, Reals{1 + 0x1p-12L});
  const Tensor actual = TensorOf(kFloat16, {1}, Reals{1});
  EXPECT_TRUE(CompareDescribed(golden.ref(), actual.ref(),
                               {.rule = "cann-relative:2.5e-4"}, nullptr)
                  ->passed);
  EXPECT_FALSE(CompareDescribed(golden.ref(), actual.ref(),
                                {.rule = "cann-relative:2.4e-4"}, nullptr)
                   ->passed);
  EXPECT_FALSE(CompareDescribed(golden.ref(), actual.ref(),
                                {.rule = "ttk-relative:2.4e-4"}, nullptr)
                   ->passed);

  // The fp32 unit loses the 1, and so does the golden.
  const Tensor a = TensorOf(kFloat32, {1, 3}, {0x1p25L, 1, -0x1p25L});
  const Tensor b = TensorOf(kFloat32, {3, 1}, {1, 1, 1});
  const Computation product = Computation::OfMatMul(a.ref(), b.ref());
  for (const double device : {0, 1}) {
    const Tensor y = TensorOf(kFloat32, {1, 1}, Reals{device});
    EXPECT_EQ(CompareComputed(product, y.ref(), {.rule = "cann-mixed"})->passed,
              device == 1);
    EXPECT_EQ(CompareComputed(product, y.ref(), {.rule = "ttk-mix"})->passed,
              device == 0);
  }
}

TEST(VendorRulesTest, APresetCanBeTheReference) {
  Random random(1);
  const Tensor a = AnyTensor(random, kFloat32, {20, 200});
  const Tensor b = AnyTensor(random, kFloat32, {200, 20});
  const Tensor y = MatMul(a.ref(), b.ref(), {.unit = "a100"}).value();
  const auto judge = [&](const char* rule, const MatMulOptions& options = {}) {
    return CompareComputed(Computation::OfMatMul(a.ref(), b.ref(), options),
                           y.ref(), {.rule = rule});
  };
  EXPECT_FALSE(judge("cann-ratio:L0")->passed);
  EXPECT_TRUE(judge("cann-ratio:L2,reference=h100")->passed);
  EXPECT_THAT(judge("cann-ratio:L2,reference=a100")->metrics,
              ::testing::Contains(::testing::Pair("rmse_ratio", 1)));
  EXPECT_THAT(judge("cann-relative", {.precision = "tf32"})->rule,
              HasSubstr("threshold=0.000488281"));
  EXPECT_ERROR(judge("cann-ratio:L0,reference=avx512-bf16"),
               "the rule's reference");
  EXPECT_ERROR(Compare(y.ref(), y.bytes(), {.rule = "cann-ratio:L0"}),
               "needs the inputs of a product");
}

}  // namespace
}  // namespace npuref
