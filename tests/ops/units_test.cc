// Each unit against the integer oracle, and against a real matrix unit.

#include <xmmintrin.h>

#include <cfenv>
#include <cmath>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "npuref/base/text.h"
#include "npuref/ops/gemm/unit.h"
#include "npuref/ops/gemm/unit_presets.h"
#include "npuref/ops/matmul.h"
#include "npuref/selftest/oracle/units.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/tests/support/tensors.h"

namespace npuref {
namespace {

using enum DataType;
using oracle::Real;
using Sum = std::function<Real(Real, std::span<const oracle::Product>)>;

NPUREF_SUITE_ON_EVERY_TARGET(UnitTest);

struct Problem {
  Tensor a;
  Tensor b;
  Tensor bias;
};

// Ordinary values, or wide ones, with cancellation, zeros, infinities and NaN
// mixed in.
Problem AnyProblem(Random& random, DataType a_type, DataType b_type) {
  const int64_t m = random.Between(1, 8);
  const int64_t n = random.Pick<int64_t>({1, 7, 17, 67});
  const int64_t k =
      random.OneIn(12) ? random.Between(257, 600) : random.Between(0, 70);
  const int reach = random.Pick({1, 1, 4, 14, 35, 150});
  const int center = random.Pick({0, 0, 0, -12, -66, 60});
  const int zeros = random.Pick({2, 8, 1000});
  const int specials = random.Pick({100, 1 << 30, 1 << 30, 1 << 30});
  const auto next = [&]() -> Real {
    const Real sign = random.OneIn(2) ? 1 : -1;
    if (random.OneIn(specials))
      return sign * (random.OneIn(3) ? NAN : INFINITY);
    if (random.OneIn(zeros)) return sign * 0;
    const int bits = random.Pick({1, 3, 24, 24});
    return sign *
           std::ldexp(
               static_cast<Real>(random.Between(1, 1 << bits)),
               static_cast<int>(center + random.Between(-reach, reach)) - bits);
  };
  Reals a(m * k);
  Reals b(k * n);
  for (Reals* values : {&a, &b}) std::ranges::generate(*values, next);
  for (int64_t pairs = k < 2 || random.OneIn(2) ? 0 : k; pairs > 0;
       pairs -= 2) {
    const int64_t from = random.Between(0, k - 1);
    const int64_t to = random.Between(0, k - 1);
    for (int64_t i = 0; i < m; ++i) a[i * k + to] = -a[i * k + from];
    for (int64_t j = 0; j < n; ++j) b[to * n + j] = b[from * n + j];
  }
  return {TensorOf(a_type, {m, k}, a), TensorOf(b_type, {k, n}, b),
          TensorOf(kFloat32, {n}, [&] { return next() * next(); })};
}

void CheckOnEveryTarget(const Problem& problem, const std::string& unit,
                        const Sum& sum, DataType out_type = kFloat32) {
  const Reals a = RealsOf(problem.a.ref());
  const Reals b = RealsOf(problem.b.ref());
  const Reals bias = RealsOf(problem.bias.ref());
  const int64_t k = problem.a.layout().shape()[1];
  const int64_t n = std::ssize(bias);
  int64_t index = 0;
  const Tensor want =
      TensorOf(out_type, {problem.a.layout().shape()[0], n}, [&] {
        std::vector<oracle::Product> products(k);
        for (int64_t i = 0; i < k; ++i)
          products[i] = {a[index / n * k + i], b[i * n + index % n]};
        const Real value = sum(bias[index++ % n], products);
        return std::isnan(value) && k > 0 ? NAN : value;
      });
  for (const std::string& target : SimdTargets()) {
    ASSERT_OK(UseSimdTarget(target));
    const Tensor got =
        MatMul(problem.a.ref(), problem.b.ref(),
               {.bias = problem.bias.ref(), .unit = unit, .out_type = out_type})
            .value();
    ASSERT_TRUE(SameBytes(got.bytes(), want.bytes()))
        << unit << " on " << target << ": " << problem.a.layout().ToString()
        << " times " << problem.b.layout().ToString();
  }
}

std::pair<DataType, DataType> AnyFloats(Random& random) {
  const auto small = [&] {
    return random.Pick({kFloat8E4M3Fn, kFloat8E5M2, kFloat4E2M1});
  };
  if (random.OneIn(5)) return {small(), small()};
  const DataType type = random.Pick({kFloat16, kFloat16, kBFloat16, kFloat32});
  return {type, type};
}

TEST(UnitOracleTest, Fp32IsOneFusedMultiplyAddForEachK) {
  Random random(1);
  for (int i = 0; i < 300 && !HasFailure(); ++i) {
    const auto [a, b] = AnyFloats(random);
    CheckOnEveryTarget(AnyProblem(random, a, b), "fp32", oracle::Fp32Sum);
  }
}

TEST(UnitOracleTest, ExactRoundsTheTrueSumOnceToTheOutputType) {
  Random random(2);
  for (int i = 0; i < 500 && !HasFailure(); ++i) {
    const auto [a, b] = AnyFloats(random);
    const Problem problem = AnyProblem(random, a, b);
    if (problem.a.layout().shape()[1] == 0) continue;
    CheckOnEveryTarget(problem, "exact", oracle::ExactSum,
                       random.Pick({kFloat32, kFloat16, kBFloat16, kFloat64}));
  }
}

// Plain float64 settles the ordinary sums here. It would round the first of
// each column the wrong way, since it loses the term that breaks a tie.
TEST(UnitOracleTest, ExactFindsTheFewSumsThatFloat64CannotSettle) {
  Random random(7);
  constexpr int64_t kRows = 80;
  constexpr int64_t kDepth = 300;
  Reals a = RealsOf(AnyTensor(random, kFloat32, {kRows, kDepth}).ref());
  Reals b = RealsOf(AnyTensor(random, kFloat32, {kDepth, 3}).ref());
  std::fill_n(a.begin(), kDepth, 0);
  std::ranges::copy(Reals{1, 0x1p-24, 0x1p-80}, a.begin());
  std::ranges::copy(Reals{1, -1, 1, 1, -1, 3, 1, -1, -1}, b.begin());
  CheckOnEveryTarget({TensorOf(kFloat32, {kRows, kDepth}, a),
                      TensorOf(kFloat32, {kDepth, 3}, b),
                      TensorOf(kFloat32, {3}, Reals{0, 0, 0})},
                     "exact", oracle::ExactSum);
}

TEST(UnitOracleTest, BlockFusedFollowsItsFourParameters) {
  Random random(3);
  for (int i = 0; i < 1000 && !HasFailure(); ++i) {
    const auto [a, b] = AnyFloats(random);
    const oracle::BlockFused unit = {
        random.Pick({1, 3, 4, 8, 16, 16, 32, 100, 256}),
        random.Pick({0, 1, 13, 23, 25, 25, 27, 29, 30, 42, 43, 100}),
        random.Pick({1, 10, 13, 22, 23, 23}), random.OneIn(2)};
    const std::string text =
        "block=" + std::to_string(unit.block) +
        ",align=" + (unit.align == 0 ? "exact" : std::to_string(unit.align)) +
        ",result=" + std::to_string(unit.result) +
        ",round=" + (unit.rint ? "rint" : "trunc");
    CheckOnEveryTarget(
        AnyProblem(random, a, b), text, [&](Real bias, auto products) {
          return oracle::BlockFusedSum(unit, a, b, bias, products);
        });
  }
}

TEST(UnitOracleTest, BlockFusedFollowsItsOrderSpanAndSum) {
  Random random(6);
  for (int i = 0; i < 800 && !HasFailure(); ++i) {
    const auto [a, b] = AnyFloats(random);
    oracle::BlockFused unit = {
        .block = random.Pick({2, 4, 6, 16, 16, 32, 256}),
        .align = random.Pick({5, 13, 24, 25, 25, 28, 29, 43}),
        .result = random.Pick({13, 23}),
        .rint = random.OneIn(2),
        .interleaved = random.OneIn(2),
        .float16 = random.OneIn(2)};
    unit.span = unit.block * (unit.interleaved ? 2 : 1) *
                random.Pick({0, 0, 1, 2, unit.block < 100 ? 3 : 1});
    std::string text =
        absl::StrCat("block=", unit.block, ",align=", unit.align,
                     unit.interleaved ? ",order=interleaved" : "");
    if (unit.span != 0) absl::StrAppend(&text, ",span=", unit.span);
    if (unit.float16) {
      text += ",sum=float16";
      unit.result = 10;
      unit.rint = true;
    } else {
      absl::StrAppend(&text, ",result=", unit.result,
                      ",round=", unit.rint ? "rint" : "trunc");
    }
    const Problem problem = AnyProblem(random, a, b);
    if (problem.a.layout().shape()[1] == 0) continue;
    CheckOnEveryTarget(problem, text, [&](Real bias, auto products) {
      return oracle::BlockFusedSum(unit, a, b, bias, products);
    });
  }
}

TEST(UnitOracleTest, Fp32FollowsItsOrderSpanAndFlushing) {
  Random random(7);
  for (int i = 0; i < 400 && !HasFailure(); ++i) {
    const auto [a, b] = AnyFloats(random);
    const oracle::Fp32Variant unit = {
        .swapped = random.OneIn(2),
        .span = random.Pick({0, 0, 2, 6, 64, 300}),
        .flush = random.OneIn(2)};
    std::string text =
        absl::StrCat("fp32,order=", unit.swapped ? "swapped" : "rising",
                     ",flush=", unit.flush ? "yes" : "no");
    if (unit.span != 0) absl::StrAppend(&text, ",span=", unit.span);
    const Problem problem = AnyProblem(random, a, b);
    if (problem.a.layout().shape()[1] == 0) continue;
    CheckOnEveryTarget(problem, text, [&](Real bias, auto products) {
      return oracle::Fp32VariantSum(unit, a, b, bias, products);
    });
  }
}

// Large enough to be summed as integers, if nothing rules that out. Some have a
// single factor or bias that does, and some have sums that the unit rounds.
Problem WholeNumberProblem(Random& random, DataType type) {
  const int64_t m = random.Between(64, 70);
  const int64_t n = random.Pick<int64_t>({64, 67});
  const int64_t k = random.Pick<int64_t>({64, 67, 130, 1101});
  const int64_t most = random.Pick({1, 4, 4, 127, 127});
  const int64_t least = random.Pick<int64_t>({-most, -most, most - 1});
  const auto next = [&] {
    const auto value = static_cast<Real>(random.Between(least, most));
    return value == 0 && random.OneIn(2) ? -value : value;
  };
  Reals a(m * k);
  Reals b(k * n);
  Reals bias(n);
  for (Reals* values : {&a, &b}) std::ranges::generate(*values, next);
  std::fill_n(a.begin(), k, -0.0);
  for (Real& value : bias) value = static_cast<Real>(random.Between(-9, 9));
  if (random.OneIn(2)) {
    Reals& values = *random.Pick({&a, &b, &bias});
    values[random.Between(0, std::ssize(values) - 1)] = random.Pick<Real>(
        {0.5, 0x1p-14, 128, -128, -0.0, 0x1p24 - 1, INFINITY, NAN});
  }
  return {TensorOf(type, {m, k}, a), TensorOf(type, {k, n}, b),
          TensorOf(kFloat32, {n}, bias)};
}

TEST(UnitOracleTest, SumsOfWholeNumbersAreThoseOfTheUnit) {
  Random random(8);
  for (int i = 0; i < 48 && !HasFailure(); ++i) {
    const DataType type = random.Pick({kFloat16, kBFloat16, kFloat32});
    const Problem problem = WholeNumberProblem(random, type);
    // The oracle of a block-fused unit is slow.
    if (problem.a.layout().shape()[1] > 1000 || random.OneIn(3)) {
      CheckOnEveryTarget(problem, "fp32", oracle::Fp32Sum);
      continue;
    }
    const oracle::BlockFused unit = {.block = 16,
                                     .align = random.Pick({9, 13, 25}),
                                     .result = random.Pick({10, 23})};
    CheckOnEveryTarget(problem,
                       absl::StrCat("block=16,round=trunc,align=", unit.align,
                                    ",result=", unit.result),
                       [&](Real bias, auto products) {
                         return oracle::BlockFusedSum(unit, type, type, bias,
                                                      products);
                       });
  }
}

// bias + the sum of a[k] b[k].
Real DotProduct(const std::string& unit, DataType type, const Reals& a,
                const Reals& b, Real bias) {
  const Tensor start = TensorOf(kFloat32, {1}, Reals{bias});
  return RealsOf(MatMul(TensorOf(type, {1, std::ssize(a)}, a).ref(),
                        TensorOf(type, {std::ssize(b), 1}, b).ref(),
                        {.bias = start.ref(), .unit = unit})
                     ->ref())[0];
}

TEST_P(UnitTest, AFlushingUnitRoundsTo24BitsBeforeItFlushes) {
  const auto less = [](Real taken) {
    return DotProduct("fp32,flush=yes", kBFloat16, {0x1p-75L},
                      {-taken * 0x1p75L}, 0x1p-126L);
  };
  EXPECT_EQ(less(0x1p-151L), 0x1p-126L);
  EXPECT_EQ(less(0x1p-150L), 0);
  EXPECT_EQ(
      DotProduct("fp32,flush=yes", kFloat16, {0x1p-15L, 0x1p-14L}, {1, 1}, 0),
      0x1p-14L);
}

TEST_P(UnitTest, AFloat16SumHasThatTypesRange) {
  const auto sum = [](const Reals& a, const Reals& b, Real bias) {
    return DotProduct("block=1,align=25,sum=float16", kFloat16, a, b, bias);
  };
  EXPECT_EQ(sum({15}, {1}, 65504), 65504);
  EXPECT_EQ(sum({16, -1000}, {1, 1}, 65504), INFINITY);
  EXPECT_EQ(sum({0x3p-13L}, {0x1p-12L}, 0), 0x1p-23L);
  EXPECT_EQ(sum({0}, {0}, 2049), 2048);
}

TEST(UnitTextTest, EachPresetIsItsParametersForJustItsTypes) {
  for (const UnitPreset& preset : UnitPresets()) {
    for (const std::string_view name : absl::StrSplit(preset.names, ' ')) {
      for (const std::string_view input : absl::StrSplit(preset.inputs, ' ')) {
        const DataType type = ParseDataType(input).value();
        const Unit unit = ParseUnit(name, type).value();
        EXPECT_EQ(unit, ParseUnit(preset.parameters, type).value()) << name;
        EXPECT_EQ(unit, ParseUnit(ToString(unit), type).value()) << name;
      }
    }
  }
  EXPECT_EQ(ToString(*ParseUnit(" L40S , sum=float16", kFloat8E5M2)),
            "block=16,align=13,sum=float16");
  EXPECT_EQ(
      ToString(*ParseUnit("b200-mma", kFloat8E4M3Fn)),
      "block=16,align=25,result=23,round=trunc,order=interleaved,span=32");
  EXPECT_EQ(ToString(*ParseUnit("a100", kInt8)), "int32");
  EXPECT_ERROR(ParseUnit("a100", kFloat8E5M2),
               "no A100 capture is of float8_e5m2");
  EXPECT_ERROR(ParseUnit("b200", kFloat8E5M2), "no B200 capture");
  EXPECT_ERROR(ParseUnit("avx512-bf16", kFloat16), "no AVX512-BF16 capture");
  EXPECT_ERROR(ParseUnit("h100,sum=float16", kBFloat16), "with a float16 sum");
  EXPECT_ERROR(ParseUnit("h100,sum=float16", kInt8), "with a float16 sum");
  const Tensor a = TensorOf(kFloat8E5M2, {1, 1}, Reals{1});
  const Tensor b = TensorOf(kFloat4E2M1, {1, 1}, Reals{1});
  EXPECT_ERROR(MatMul(a.ref(), b.ref(), {.unit = "h100"}),
               "float4_e2m1 inputs");
}

TEST(UnitTextTest, RefusesKeysThatDoNotGoTogether) {
  const std::pair<const char*, const char*> refusals[] = {
      {"block=3,align=9,order=interleaved", "needs an even block"},
      {"block=4,align=9,order=swapped", "must be rising or interleaved"},
      {"fp32,order=interleaved", "must be rising or swapped"},
      {"block=4,align=9,order=interleaved,span=12", "a multiple of 8"},
      {"fp32,order=swapped,span=3", "a multiple of 2"},
      {"fp32,span=2048", "from 1 to 1024"},
      {"fp32,sum=float16", "fp32 takes order, span and flush"},
      {"block=4,align=9,flush=yes", "unknown parameter"},
      {"block=4,align=9,sum=float16,round=trunc", "replaces result and round"},
      {"h100,align=24", "only sum=float16 may follow"},
      {"exact,span=4", "takes no parameters"},
      {"ascend910", "a100"}};
  for (const auto& [text, reason] : refusals)
    EXPECT_ERROR(ParseUnit(text, kFloat16), reason) << text;
}

TEST_P(UnitTest, BlockFusedHoldsTheLargestPossibleBlock) {
  const Real largest = 2 - 0x1p-10L;
  const Problem problem = {
      TensorOf(kFloat16, {2, 64}, [&] { return largest; }),
      TensorOf(kFloat16, {64, 2}, [&] { return -largest; }),
      TensorOf(kFloat32, {2}, {-largest, largest})};
  CheckOnEveryTarget(problem, "h100", [](Real bias, auto products) {
    return oracle::BlockFusedSum({16, 25, 23, false}, kFloat16, kFloat16, bias,
                                 products);
  });
}

TEST(UnitOracleTest, Int32IsExactAndWraps) {
  Random random(4);
  for (int i = 0; i < 100 && !HasFailure(); ++i) {
    const int64_t k =
        random.OneIn(5) ? random.Between(500, 1100) : random.Between(0, 70);
    const int64_t n = random.Between(1, 70);
    const Problem problem = {
        AnyTensor(random, random.Pick({kInt8, kInt4}),
                  {random.Between(1, 14), k}),
        AnyTensor(random, random.Pick({kInt8, kInt4}), {k, n}),
        TensorOf(kInt32, {n}, [&] {
          return random.Pick<Real>({0, 0x1p31L - 1, -0x1p31L});
        })};
    CheckOnEveryTarget(problem, "int32", oracle::ExactSum, kInt32);
    CheckOnEveryTarget(problem, "exact", oracle::ExactSum, kInt64);
  }
}

// Gives the number of captures in the folder.
int CheckCaptures(const std::string& folder, const std::string& unit) {
  int files = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() != ".safetensors") continue;
    const auto read = [&](const char* name) {
      return ReadTensor(entry.path().string() + ":" + name).value();
    };
    const SharedTensor bias = read("bias");
    const Tensor got =
        MatMul(read("a").ref, read("b").ref, {.bias = bias.ref, .unit = unit})
            .value();
    EXPECT_TRUE(SameBytes(got.bytes(), read("d").ref.bytes)) << entry.path();
    ++files;
  }
  return files;
}

TEST_P(UnitTest, ReproducesEveryCapture) {
  EXPECT_EQ(CheckCaptures("tests/ops/captures", "h100"), 27);
  EXPECT_EQ(CheckCaptures("tests/ops/captures/zen5", "avx512-bf16"), 3);
}

TEST_P(UnitTest, RoundsFloat32ToTf32OrHf32First) {
  const Tensor a = TensorOf(
      kFloat32, {4, 1}, {1 + 0x1p-11L, 1 + 0x3p-11L, 1 + 0x1p-12L, INFINITY});
  const Tensor one = TensorOf(kFloat32, {1, 1}, Reals{1});
  const auto run = [&](const MatMulOptions& options) {
    return RealsOf(MatMul(a.ref(), one.ref(), options)->ref());
  };
  EXPECT_EQ(run({.precision = "tf32"}), (Reals{1, 1 + 0x1p-9L, 1, INFINITY}));
  for (const char* preset : {"h100", "a100", "l40s", "b200-mma"})
    EXPECT_EQ(run({.unit = preset}), (Reals{1, 1 + 0x1p-9L, 1, INFINITY}));
  EXPECT_EQ(run({.precision = "tf32", .precision_rounding = Rounding::kTrunc}),
            (Reals{1, 1 + 0x1p-10L, 1, INFINITY}));
  EXPECT_EQ(run({.precision = "hf32", .precision_rounding = Rounding::kRound}),
            (Reals{1 + 0x1p-11L, 1 + 0x3p-11L, 1 + 0x1p-11L, INFINITY}));
}

TEST_P(UnitTest, IgnoresThreadsAndTheCallersFloatMode) {
  Random random(5);
  const Tensor a = AnyTensor(random, kBFloat16, {150, 300});
  const Tensor tiny = TensorOf(kBFloat16, {300, 140}, [&] {
    return std::ldexp(static_cast<Real>(random.Between(-255, 255)), -133);
  });
  const Tensor b = AnyTensor(random, kBFloat16, {300, 140});
  for (const char* unit : {"fp32", "exact", "h100", "avx512-bf16"}) {
    for (const Tensor* right : {&b, &tiny}) {
      const MatMulOptions options = {.unit = unit, .split_k = 2};
      const Tensor want = MatMul(a.ref(), right->ref(), options).value();
      for (const int threads : {1, 2, 7}) {
        const unsigned saved = _mm_getcsr();
        std::fesetround(FE_UPWARD);
        _mm_setcsr(_mm_getcsr() |
                   0x8040);  // Flush to zero, and read subnormals as zero.
        const unsigned hostile = _mm_getcsr();
        ThreadPool pool(threads);
        const Tensor got =
            MatMul(a.ref(), right->ref(), options, &pool).value();
        EXPECT_EQ(_mm_getcsr(), hostile);
        std::fesetround(FE_TONEAREST);
        _mm_setcsr(saved);
        EXPECT_TRUE(SameBytes(got.bytes(), want.bytes()))
            << unit << " on " << threads << " threads";
      }
    }
  }
}

}  // namespace
}  // namespace npuref
