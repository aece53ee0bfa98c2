// The default rule: it passes correct devices, fails faulty ones, and says what
// a pass is worth.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "npuref/base/thread_pool.h"
#include "npuref/benchmarks/verdict_trials.h"
#include "npuref/diagnosis/report.h"
#include "npuref/golden/compare.h"
#include "npuref/golden/values/random_tensor.h"
#include "npuref/layout/sharding.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/tests/support/support.h"
#include "npuref/tests/support/tensors.h"

namespace npuref {
namespace {

using enum DataType;
using oracle::Real;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

constexpr char kFloat8Core[] = "block=32,align=13,result=13";

Tensor Uniform(DataType type, const Shape& shape, uint64_t key,
               std::optional<Range> range = {}) {
  return RandomTensor(*Layout::Make(type, shape), key, range, nullptr).value();
}

// The tensor, with `change` applied to each element and its index.
Tensor Changed(const Tensor& tensor,
               const std::function<Real(Real, int64_t)>& change) {
  Reals values = RealsOf(tensor.ref());
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = change(values[i], i);
  return TensorOf(tensor.layout().type(), tensor.layout().shape(), values);
}

// A 64 x 96 product of uniform values, and a device that computes it.
struct Layer {
  Layer(DataType type, DataType out_type, int64_t k, int64_t ranks = 1)
      : depth(k),
        a(Uniform(type, {64, k}, 1)),
        b(Uniform(type, {k, 96}, 2)),
        options({.out_type = out_type}) {
    if (ranks == 1) return;
    options.distribution = Distribution{.strategy = {{1, ranks}, {ranks, 1}}};
    options.reduction.type = out_type;
  }

  // The device counts `count` k from `first` on so many `times`.
  Tensor Result(int64_t first = 0, int64_t count = 0, int times = 0) const {
    const Tensor spoilt = Changed(a, [&](Real value, int64_t i) {
      const bool is_hit = i % depth >= first && i % depth < first + count;
      return is_hit ? times * value : value;
    });
    MatMulOptions device = options;
    device.unit = Bits(a.layout().type()) == 8 ? kFloat8Core : "h100";
    return MatMul(spoilt.ref(), b.ref(), device).value();
  }

  Comparison Judged(const Tensor& actual, ThreadPool* pool = nullptr) const {
    return CompareComputed(Computation::OfMatMul(a.ref(), b.ref(), options),
                           actual.ref(), {}, pool)
        .value();
  }

  int64_t depth;
  Tensor a;
  Tensor b;
  MatMulOptions options;
};

NPUREF_SUITE_ON_EVERY_TARGET(ResidualOnTargetTest);

TEST_P(ResidualOnTargetTest, PassesSeededCorrectDevices) {
  for (uint64_t seed = 0; seed < 250; ++seed) {
    const CorrectTrial trial = CorrectTrial::Draw(seed, 1 << 19);
    std::string why;
    EXPECT_EQ(RulePasses("residual", trial.computation,
                         trial.tensors.back().ref(), why),
              true)
        << seed << ": " << trial.description << why;
  }
}

// Its products are sorted by sign, and K is only 423, so the sums climb and
// come back within one chunk of the true sums.
TEST(ResidualTest, TruncationAtAHiddenPeakIsNoGain) {
  const CorrectTrial trial = CorrectTrial::Draw(56058, 1 << 21);
  std::string why;
  EXPECT_EQ(RulePasses("residual", trial.computation,
                       trial.tensors.back().ref(), why),
            true)
      << trial.description << why;
}

// No element is beyond its limit here, so only the whole residual shows it.
TEST_P(ResidualOnTargetTest, FindsOneLostKInTheNoiseOfALongFloat8Sum) {
  const Layer layer(kFloat8E4M3Fn, kBFloat16, 7168);
  const Comparison correct = layer.Judged(layer.Result());
  EXPECT_TRUE(correct.passed);
  EXPECT_EQ(correct.sensitivity,
            "would catch one lost k, or a gain of +1% or -10%");
  const Comparison result = layer.Judged(layer.Result(5000, 1));
  EXPECT_FALSE(result.passed);
  EXPECT_EQ(result.mismatches, 0);
  EXPECT_EQ(result.pattern,
            "the whole output, whose errors hold -1.00 times the products of "
            "k = 5000");
  ASSERT_TRUE(result.cause);
  EXPECT_EQ(result.cause->name, "k-blocks");
  EXPECT_THAT(result.cause->explanation, HasSubstr("5000"));
}

TEST(ResidualTest, FailsEachFaultAtEachSize) {
  const Layer layers[] = {{kFloat16, kFloat16, 16384},
                          {kFloat16, kFloat32, 4096},
                          {kBFloat16, kBFloat16, 8192, 8},
                          {kFloat8E4M3Fn, kBFloat16, 768},
                          {kFloat8E5M2, kFloat32, 4096}};
  ThreadPool pool(2);
  for (const Layer& layer : layers) {
    SCOPED_TRACE(layer.a.layout().ToString());
    const Tensor good = layer.Result();
    const Comparison pass = layer.Judged(good, &pool);
    EXPECT_TRUE(pass.passed) << TextReport({&pass, 1});
    EXPECT_THAT(pass.sensitivity, StartsWith("would catch one lost k"));
    EXPECT_THAT(pass.warnings, IsEmpty());
    for (const Real gain : {0.0, -1.0, 1.02}) {
      const auto scaled = [&](Real value, int64_t) { return gain * value; };
      EXPECT_FALSE(layer.Judged(Changed(good, scaled)).passed) << gain;
    }
    EXPECT_FALSE(layer.Judged(layer.Result(layer.depth - 1, 1)).passed);
    EXPECT_FALSE(layer.Judged(layer.Result(32, 16, 2)).passed);
    const Reals lacking = RealsOf(layer.Result(32, 16).ref());
    const Tensor one_tile = Changed(good, [&](Real value, int64_t i) {
      return i / 96 / 16 == 3 && i % 96 / 16 == 1 ? lacking[i] : value;
    });
    const Comparison result = layer.Judged(one_tile, &pool);
    EXPECT_FALSE(result.passed);
    if (result.mismatches == 0)
      EXPECT_THAT(result.pattern, HasSubstr("the tile of 16 x 16 at [48, 16]"));
  }
}

// What the sensitivity promises is then tried for real.
TEST(ResidualTest, CatchesTheGainThatItClaims) {
  const Layer layer(kBFloat16, kBFloat16, 8192, 8);
  const Comparison pass = layer.Judged(layer.Result());
  ASSERT_EQ(pass.sensitivity, "would catch one lost k, or a gain of 0.1%");
  for (const double gain : {0.999, 1.001}) {
    const Tensor scale = TensorOf(kFloat32, {1}, {gain});
    MatMulOptions device = layer.options;
    device.scales.scale = scale.ref();
    device.out_type = kFloat32;
    Layer wide(kBFloat16, kFloat32, 8192);
    wide.options = layer.options;
    wide.options.out_type = kFloat32;
    const Comparison result =
        wide.Judged(*MatMul(layer.a.ref(), layer.b.ref(), device));
    EXPECT_THAT(result.pattern,
                HasSubstr(gain > 1 ? "too large" : "too small"));
  }
}

// A device that differs from the truth by a last place must not make the rule
// seem keener than its limits are.
TEST(ResidualTest, ClaimsNoGainBelowItsLimits) {
  const Layer layer(kBFloat16, kBFloat16, 4096);
  const Comparison pass = layer.Judged(layer.Result());
  EXPECT_GT(pass.differences, 0);
  EXPECT_THAT(pass.sensitivity, ::testing::Not(HasSubstr("0.000")));
}

TEST(ResidualTest, PassesEveryCapturedResult) {
  const std::vector<std::string> paths =
      ListFolder("tests/ops/captures").value();
  ASSERT_THAT(paths, Contains(HasSubstr(".safetensors")));
  for (const std::string& path : paths) {
    if (!path.ends_with(".safetensors")) continue;
    const SharedTensor a = ReadTensor(path + ":a").value();
    const SharedTensor b = ReadTensor(path + ":b").value();
    const SharedTensor bias = ReadTensor(path + ":bias").value();
    std::string why;
    EXPECT_EQ(
        RulePasses("residual",
                   Computation::OfMatMul(a.ref, b.ref, {.bias = bias.ref}),
                   ReadTensor(path + ":d")->ref, why),
        true)
        << path << ": " << why;
  }
}

TEST(ResidualTest, AnIntegerOutputMayDifferOnlyAtARoundingBoundary) {
  // The sums are 5 and 6, and the outputs 2.5 and 3 before their cast.
  const Tensor a = TensorOf(kInt8, {2, 2}, {2, 3, 3, 3});
  const Tensor b = TensorOf(kInt8, {2, 1}, {1, 1});
  const Tensor scale = TensorOf(kFloat32, {1}, {0.1});
  const Tensor token = TensorOf(kFloat32, {2}, {5, 5});
  const Computation product = Computation::OfMatMul(
      a.ref(), b.ref(),
      {.scales = {.scale = scale.ref(), .token_scale = token.ref()}});
  const auto passes = [&](const Reals& actual) {
    return CompareComputed(product, TensorOf(kInt8, {2, 1}, actual).ref())
        ->passed;
  };
  EXPECT_TRUE(passes({2, 3}));
  EXPECT_TRUE(passes({3, 3}));
  EXPECT_FALSE(passes({2, 4}));
  EXPECT_FALSE(passes({1, 3}));
}

TEST(ResidualTest, ANamedUnitAndAPlainIntegerSumAreExact) {
  const Tensor floats = Uniform(kFloat16, {8, 8}, 1);
  const Tensor integers = Uniform(kInt8, {8, 8}, 1);
  for (const Computation& product :
       {Computation::OfMatMul(floats.ref(), floats.ref(), {.unit = "h100"}),
        Computation::OfMatMul(integers.ref(), integers.ref())}) {
    const Tensor y =
        product.Run(product.SumsFloats() ? kFloat32 : kInt32).value();
    EXPECT_EQ(CompareComputed(product, y.ref())->rule, "exact");
  }
  const Computation product =
      Computation::OfMatMul(integers.ref(), integers.ref());
  const Tensor off_by_one =
      Changed(*product.Run(kInt32),
              [](Real value, int64_t i) { return value + (i == 5); });
  EXPECT_EQ(
      CompareComputed(product, off_by_one.ref(), {"residual"})->mismatches, 1);
}

TEST(ResidualTest, AnInfinityPassesOnlyWhereACorrectDeviceMayOverflow) {
  const Tensor a =
      TensorOf(kFloat16, {2, 4}, {300, 300, -300, -299, 1, 2, 3, 4});
  const Tensor b = TensorOf(kFloat16, {4, 1}, {200, 200, 200, 200});
  const Computation product = Computation::OfMatMul(
      a.ref(), b.ref(),
      {.distribution = Distribution{.strategy = {{1, 4}, {4, 1}}},
       .reduction = {.type = kFloat16}});
  const auto judged = [&](const Reals& actual) {
    return CompareComputed(product, TensorOf(kFloat16, {2, 1}, actual).ref())
        .value();
  };
  EXPECT_TRUE(judged({INFINITY, 2000}).passed);
  EXPECT_THAT(judged({INFINITY, 2000}).warnings,
              Contains(HasSubstr("overflow")));
  EXPECT_EQ(judged({200, INFINITY}).special_mismatches, 1);
  EXPECT_EQ(judged({200, NAN}).special_mismatches, 1);
}

TEST(ResidualTest, NamesBothOperandsInAnError) {
  const Tensor a = Uniform(kFloat16, {3, 4}, 1);
  const Tensor b = Uniform(kFloat16, {4, 5}, 2);
  const Tensor wide = Uniform(kFloat32, {4, 5}, 2);
  EXPECT_ERROR(
      CompareComputed(Computation::OfMatMul(a.ref(), b.ref()), a.ref()),
      "float16 [3, 4] and float16 [4, 5]: they give [3, 5], but the "
      "output is [3, 4]");
  EXPECT_ERROR(
      CompareComputed(Computation::OfMatMul(a.ref(), a.ref()), a.ref()),
      "float16 [3, 4] and float16 [3, 4]");
  EXPECT_ERROR(
      CompareComputed(Computation::OfMatMul(a.ref(), wide.ref()), a.ref()),
      "float16 [3, 4] and float32 [4, 5]");
}

TEST(BlindnessTest, ADefaultNeverPassesAGoldenOfNan) {
  const Tensor nan = TensorOf(kFloat16, {3}, {NAN, NAN, NAN});
  EXPECT_ERROR(Compare(nan.ref(), nan.bytes()), "holds no number");
  const Comparison named = Compare(nan.ref(), nan.bytes(), {"exact"}).value();
  EXPECT_TRUE(named.passed);
  EXPECT_THAT(named.warnings, ElementsAre(HasSubstr("holds no number")));
  EXPECT_FALSE(Compare(nan.ref(), ByteVector(6))->passed);
}

TEST(BlindnessTest, AGoldenOfZerosPassesItsCopyWithAWarning) {
  const Tensor zeros = TensorOf(kInt32, {2000}, Reals(2000, 0));
  const Comparison result = Compare(zeros.ref(), zeros.bytes()).value();
  EXPECT_TRUE(result.passed);
  EXPECT_THAT(result.warnings, ElementsAre(HasSubstr("all zeros")));
  const Tensor one = Changed(zeros, [](Real, int64_t i) { return i == 1999; });
  EXPECT_THAT(Compare(one.ref(), one.bytes())->warnings, IsEmpty());
}

TEST(BlindnessTest, ADefaultNeverPassesSumsThatAreLostInTheirNoise) {
  const Tensor a = TensorOf(kFloat32, {1, 3}, {1e6, 1e-3, -1e6});
  const Tensor b = TensorOf(kFloat32, {3, 1}, {1, 1, 1});
  const Computation product = Computation::OfMatMul(a.ref(), b.ref());
  const Tensor y = TensorOf(kFloat32, {1, 1}, {1e-3});
  EXPECT_ERROR(Compare(y.ref(), y.bytes(), {.computation = product}),
               "would also pass zeros");
  EXPECT_THAT(
      Compare(y.ref(), y.bytes(), {.rule = "residual", .computation = product})
          ->warnings,
      Contains(HasSubstr("would also pass zeros")));
  EXPECT_THAT(Compare(y.ref(), y.bytes(), {"close:atol=0.01"})->warnings,
              ElementsAre(HasSubstr("would also pass zeros")));
}

TEST(BlindnessTest, APassSaysWhatItCouldNotSee) {
  const Tensor a = Uniform(kBFloat16, {4, 16384}, 1, Range{0, 1});
  const Tensor b = Uniform(kBFloat16, {16384, 4}, 2, Range{0, 1});
  const Computation product = Computation::OfMatMul(a.ref(), b.ref());
  const Comparison result =
      CompareComputed(product, product.Run(kBFloat16)->ref()).value();
  EXPECT_TRUE(result.passed);
  EXPECT_THAT(result.sensitivity, HasSubstr(" lost k in a row"));
  EXPECT_THAT(result.warnings, ElementsAre(HasSubstr("exact sums would")));
  for (const auto report : {TextReport, JsonReport, JUnitReport, HtmlReport})
    EXPECT_THAT(report({&result, 1}), HasSubstr(result.sensitivity));
}

}  // namespace
}  // namespace npuref
