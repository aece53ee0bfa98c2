#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/diagnosis/report.h"
#include "npuref/golden/compare.h"
#include "npuref/golden/values/distributions.h"
#include "npuref/golden/values/random_tensor.h"
#include "npuref/kernels/float_encoding.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/matmul.h"
#include "npuref/ops/matmul_plan.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/tests/support/support.h"
#include "npuref/tests/support/tensors.h"
#include "npuref/verdict/comparison.h"
#include "npuref/verdict/computation.h"
#include "npuref/verdict/rule.h"

namespace npuref {
namespace {

using enum DataType;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

Comparison Judged(const std::string& rule, const Reals& golden,
                  const Reals& actual, DataType type = kFloat32) {
  const Shape shape = {std::ssize(golden)};
  return Compare(TensorOf(type, shape, golden).ref(),
                 TensorOf(type, shape, actual).bytes(), {rule, true})
      .value();
}

// Of 2,000 equal values, `count` are another.
bool PassesWith(const std::string& rule, double value, int count,
                double other) {
  Reals actual(2000, value);
  std::fill_n(actual.begin(), count, other);
  return Judged(rule, Reals(2000, value), actual).passed;
}

TEST(RuleTest, UlpsCountAcrossZeroAndBinades) {
  EXPECT_TRUE(
      Judged("ulp:2", {0x1p-24, 1, 0}, {-0x1p-24, 1 - 0x1p-10, -0.0}, kFloat16)
          .passed);
  EXPECT_EQ(Judged("ulp=1", {0x1p-24, 1, 1},
                   {-0x1p-24, 1 - 0x1p-10, 1 + 0x1p-10}, kFloat16)
                .mismatches,
            2);
  EXPECT_EQ(Judged("ulp", {0.5, 14}, {0.5625, 16}, kHiFloat8).mismatches, 1);
  EXPECT_EQ(
      Judged("ulp:3", {0x1p62L, 0x1p62L}, {0x1p62L + 3, 0x1p62L + 4}, kInt64)
          .mismatches,
      1);
}

TEST(RuleTest, TheRulesOfTodayKeepTheirShares) {
  EXPECT_TRUE(PassesWith("close", 10, 2000, 10.0109));
  EXPECT_TRUE(PassesWith("close", 10, 2, 99));
  EXPECT_FALSE(PassesWith("close", 10, 3, 10.0111));
  EXPECT_FALSE(PassesWith("close:share=0", 10, 1, 10.0111));
  EXPECT_TRUE(PassesWith("msopst", 10, 100, 11));
  EXPECT_FALSE(PassesWith("msopst", 10, 101, 11));
  EXPECT_FALSE(PassesWith("msopst", 10, 1, 11.2));
  EXPECT_TRUE(PassesWith("msopst", 0.001, 2000, 0.0109));
  EXPECT_TRUE(PassesWith("two-counts", 100, 2000, 100.05));
  EXPECT_TRUE(PassesWith("two-counts", 1e-4, 2000, 2e-4));
  // Each element is within one limit, but both counts are too high.
  EXPECT_FALSE(Judged("two-counts", {100, 1e-4}, {100.05, 2e-4}).passed);
}

TEST(RuleTest, ANanOrInfinityNeverPassesForANumber) {
  for (const std::string rule : {"exact", "ulp:1e18", "close:1,1,1",
                                 "two-counts:1", "msopst:1,1", "metrics"}) {
    EXPECT_TRUE(Judged(rule, {NAN, INFINITY, 1}, {-NAN, INFINITY, 1}).passed)
        << rule;
    for (const auto& [golden, actual] : {std::pair<double, double>(1, NAN),
                                         {NAN, 1},
                                         {3e38, INFINITY},
                                         {INFINITY, -INFINITY}}) {
      const Comparison result = Judged(rule, {golden, 1}, {actual, 1});
      EXPECT_TRUE(!result.passed && result.special_mismatches == 1) << rule;
    }
  }
}

TEST(RuleTest, NamesWhatIsWrongWithARule) {
  EXPECT_ERROR(Rule::Parse("near"), "rule \"near\"");
  EXPECT_ERROR(Rule::Parse("close:tol=1"),
               "close:rtol=0.001,atol=0.001,share=0.001");
  EXPECT_ERROR(Rule::Parse("msopst:2"),
               "threshold must be a number from 0 to 1");
  const Tensor one = TensorOf(kFloat32, {1}, {1});
  EXPECT_ERROR(Compare(one.ref(), one.bytes(), {"bound"}), "needs the inputs");
}

TEST(MetricsTest, AreThoseOfTheFinitePairs) {
  const Comparison result = Judged("metrics", {3, 4, 0, NAN}, {4, 3, 0, NAN});
  const std::map<std::string, double> metrics(result.metrics.begin(),
                                              result.metrics.end());
  const std::map<std::string, double> expected = {
      {"cosine_similarity", 24.0 / 25},
      {"max_absolute_error", 1},
      {"mean_absolute_error", 2.0 / 3},
      {"max_relative_error", 1.0 / 3},
      {"accumulated_relative_error", 7.0 / 12},
      {"root_mean_square_error", std::sqrt(2.0 / 3)},
      {"relative_euclidean_distance", std::sqrt(2) / 5},
      {"kl_divergence", std::log(4.0 / 3) / 7},
      {"golden_deviation", std::sqrt(26) / 3},
      {"share_within_0.001", 1.0 / 3}};
  for (const auto& [name, value] : expected)
    EXPECT_NEAR(metrics.at(name), value, 1e-7) << name;
  EXPECT_FALSE(result.passed);
  EXPECT_TRUE(Judged("metrics", {3, 4, 0}, {3.01, 4, 0}).passed);
}

Tensor Drawn(DataType type, const Shape& shape, ValueKind kind, uint64_t key,
             std::optional<Range> range = {}) {
  return DrawnTensor(*Layout::Make(type, shape), {kind, key, range, shape},
                     Shape(shape.size(), 0), nullptr)
      .value();
}

// The same matrix with its K axis in another order.
Tensor Shuffled(const Tensor& matrix, int axis, uint64_t seed) {
  const Shape& shape = matrix.layout().shape();
  std::vector<int64_t> order(shape[axis]);
  std::iota(order.begin(), order.end(), 0);
  Random random(seed);
  for (int64_t i = 1; i < shape[axis]; ++i)
    std::swap(order[i], order[random.Between(0, i)]);
  Tensor result = Tensor::Copy(matrix.ref(), matrix.layout()).value();
  const int size = Bits(matrix.layout().type()) / 8;
  for (int64_t i = 0; i < ElementCount(shape); ++i) {
    Shape from = Unravel(i, shape);
    from[axis] = order[from[axis]];
    std::memcpy(&result.bytes()[i * size],
                &matrix.bytes()[Ravel(from, shape) * size], size);
  }
  return result;
}

Comparison AgainstProduct(const Computation& computation, const Tensor& actual,
                          const std::string& rule = "bound") {
  return Compare(computation.Run(actual.layout().type())->ref(), actual.bytes(),
                 {.rule = rule, .computation = computation})
      .value();
}

TEST(BoundTest, AcceptsAThousandCorrectOutputsOfOtherOrdersAndUnits) {
  using enum ValueKind;
  Random random(1);
  int differing = 0;
  for (int round = 0; round < 1000; ++round) {
    const DataType type = random.Pick(
        {kFloat16, kFloat16, kBFloat16, kFloat32, kFloat8E4M3Fn, kFloat8E5M2});
    const int64_t depth = random.Pick({1, 2, 7, 33, 128, 500});
    const auto operand = [&](const Shape& shape) {
      if (random.OneIn(5))
        return AnyTensor(random, type, shape, Bits(type) == 8 ? 3 : 6);
      return Drawn(type, shape,
                   random.Pick({kReal, kNormal, kRelu, kSigmoid, kSubnormal,
                                kSubnormal, kCancelling, kPaired}),
                   random.Word());
    };
    const Tensor a = operand({5, depth});
    const Tensor b = operand({depth, 6});
    const Tensor bias = AnyTensor(random, kFloat32, {6}, 20);
    MatMulOptions options = {
        .out_type = random.Pick({kFloat32, kFloat32, kBFloat16}),
        .out_cast = {random.Pick({Rounding::kRint, Rounding::kTrunc})}};
    if (random.OneIn(3)) options.bias = bias.ref();
    const Computation computation =
        Computation::OfMatMul(a.ref(), b.ref(), options);
    const int width = Bits(type) == 8 ? 13 : 23;
    const int64_t block = random.Pick({1, 2, 8, 16, 32, 256});
    const std::string fused = absl::StrCat(
        "block=", block, ",align=", width + random.Pick({0, 0, 2}),
        ",result=", width, ",round=", random.Pick({"trunc", "trunc", "rint"}));
    options.unit =
        random.Pick<std::string>({"fp32", "exact", fused, fused, fused});
    options.split_k = std::min(depth, random.Pick<int64_t>({1, 1, 3}));
    const Tensor y = MatMul(Shuffled(a, 1, round).ref(),
                            Shuffled(b, 0, round).ref(), options)
                         .value();
    const Comparison result = AgainstProduct(computation, y);
    ASSERT_TRUE(result.passed) << round << " " << options.unit << "\n"
                               << TextReport({&result, 1});
    if (block >= 8)
      EXPECT_TRUE(AgainstProduct(computation, y, "statistical").passed)
          << round << " " << options.unit;
    differing += result.differences > 0 ? 1 : 0;
  }
  EXPECT_GT(differing, 400);
}

// The subnormal's encoded exponent makes the unit throw away all of the other
// products, which together are far more than K 2^-23 of the sum.
TEST(BoundTest, CountsASubnormalAtItsEncodedExponent) {
  Reals row(16, 0x1.ffcp-12);
  Reals column(16, 0x1p-11);
  row[0] = 0x1p-24;
  column[0] = 0x1p15;
  const Tensor a = TensorOf(kFloat16, {1, 16}, row);
  const Tensor b = TensorOf(kFloat16, {16, 1}, column);
  const Comparison result =
      AgainstProduct(Computation::OfMatMul(a.ref(), b.ref()),
                     *MatMul(a.ref(), b.ref(), {.unit = "block=16,align=23"}));
  EXPECT_GT(result.largest_error, 200 * 16 * 0x1p-23 * 0x1p-9);
  EXPECT_TRUE(result.passed);
}

// Each small product is just under the last place, and is lost whole.
TEST(BoundTest, IsWithinAFactorOfThreeOfTheWorstCase) {
  Reals row(1000, 0x1.ffcp-12);
  Reals column(1000, 0x1p-12);
  row[0] = column[0] = 1;
  const Tensor a = TensorOf(kFloat16, {1, 1000}, row);
  const Tensor b = TensorOf(kFloat16, {1000, 1}, column);
  const Computation computation = Computation::OfMatMul(a.ref(), b.ref());
  const Tensor y =
      MatMul(a.ref(), b.ref(), {.unit = "block=1,align=23"}).value();
  EXPECT_EQ(RealsOf(y.ref())[0], 1);
  EXPECT_TRUE(AgainstProduct(computation, y).passed);
  EXPECT_FALSE(AgainstProduct(computation,
                              TensorOf(kFloat32, {1, 1}, {1 - 2000 * 0x1p-23}))
                   .passed);
}

TEST(BoundTest, AcceptsEveryCapturedValue) {
  int captures = 0;
  const std::vector<std::string> paths =
      ListFolder("tests/ops/captures").value();
  for (const std::string& path : paths) {
    if (!path.ends_with(".safetensors")) continue;
    const auto read = [&](const std::string& name) {
      return ReadTensor(path + ":" + name).value();
    };
    const SharedTensor tensors[] = {read("a"), read("b"), read("bias"),
                                    read("d")};
    const Computation computation =
        Computation::OfMatMul(tensors[0].ref, tensors[1].ref, {tensors[2].ref});
    for (const std::string rule : {"bound", "statistical"})
      EXPECT_EQ(
          AgainstProduct(computation, *ToPlain(tensors[3].ref, kFloat32), rule)
              .mismatches,
          0)
          << path << " " << rule;
    ++captures;
  }
  EXPECT_EQ(captures, 27);
}

TEST(BoundTest, CoversScalesNarrowReductionsAndConvolutions) {
  Random random(2);
  const auto expect_only_correct_passes = [](Computation computation) {
    const Computation stated = computation;
    computation.options.unit = "block=8,align=23";
    Tensor y = computation.Run(kFloat32).value();
    for (const std::string rule : {"bound", "statistical", "ratio:50"}) {
      const Comparison result = AgainstProduct(stated, y, rule);
      EXPECT_TRUE(result.passed ||
                  (stated.options.distribution && rule == "ratio:50"))
          << TextReport({&result, 1});
    }
    *reinterpret_cast<float*>(y.bytes().data()) += 100;
    EXPECT_EQ(AgainstProduct(stated, y).mismatches, 1);
  };
  const Tensor a = AnyTensor(random, kFloat16, {8, 64}, 1);
  const Tensor b = AnyTensor(random, kFloat16, {64, 8}, 1);
  const Tensor weights = AnyTensor(random, kInt8, {64, 8});
  const Tensor columns = AnyTensor(random, kFloat32, {8}, 2);
  expect_only_correct_passes(
      Computation::OfMatMul(a.ref(), weights.ref(),
                            {.bias = columns.ref(),
                             .scales = {.b_scale = columns.ref()},
                             .relu = true}));
  expect_only_correct_passes(
      Computation::OfMatMul(a.ref(), b.ref(),
                            {.distribution = Distribution{{{1, 4}, {4, 1}}},
                             .reduction = {.type = kFloat16}}));
  const Tensor x = Stored(AnyTensor(random, kFloat16, {1, 5, 5, 20}, 1).ref(),
                          {"5HD", "NHWC"});
  const Tensor filter = AnyTensor(random, kFloat16, {8, 20, 3, 3}, 1);
  expect_only_correct_passes(Computation::OfConv2D(
      x.ref(), filter.ref(), {.pads = {1, 1, 1, 1}, .bias = columns.ref()}));
}

TEST(BoundTest, WarnsOfARuleThatCouldNotSeeADroppedProduct) {
  const auto warnings = [](int64_t depth, const std::string& rule) {
    const Tensor a = Drawn(kFloat16, {32, depth}, ValueKind::kReal, 1);
    const Tensor b = Drawn(kFloat16, {depth, 32}, ValueKind::kReal, 2);
    const Computation computation = Computation::OfMatMul(a.ref(), b.ref());
    return AgainstProduct(computation, *computation.Run(kFloat32), rule)
        .warnings;
  };
  EXPECT_THAT(warnings(256, "bound"), IsEmpty());
  EXPECT_THAT(
      warnings(16384, "bound"),
      ElementsAre(HasSubstr(
          "could not see one dropped product of typical size, in 16 of 16")));
  EXPECT_THAT(warnings(16384, "statistical"), IsEmpty());
  EXPECT_THAT(warnings(256, "close"),
              ElementsAre(HasSubstr("lets some elements be wrong")));
  EXPECT_THAT(warnings(256, "close:atol=1,share=0"),
              ElementsAre(HasSubstr("typical size")));
}

}  // namespace
}  // namespace npuref
