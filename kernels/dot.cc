#include "npuref/kernels/dot.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "npuref/kernels/cast.h"
#include "npuref/kernels/gemm_steps.h"

namespace npuref {
namespace {

// The exponent of digit 0's last place: below that of any product's float64.
constexpr int kLowestPlace = -384;

double PowerOfTwo(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

int ExponentOf(double x) {
  return static_cast<int>(std::bit_cast<uint64_t>(x) << 1 >> 53) - 1023;
}

double Truncated(double x) {
  return std::fabs(x) < 0x1p52 ? static_cast<double>(static_cast<int64_t>(x))
                               : x;
}

// The encoded exponent of the running sum's subnormals.
int MinExponentOfSum(const Unit& unit) {
  return unit.sums_float16 ? kFloat16MinExponent : -126;
}

// `sum` is exact, or rounded to odd.
float RoundToResult(double sum, const Unit& unit) {
  const int last_place =
      std::max(ExponentOf(sum), MinExponentOfSum(unit)) - unit.result;
  const double size = std::fabs(sum) * PowerOfTwo(-last_place);
  const double whole = unit.rounding == Rounding::kRint ? size + 0x1p52 - 0x1p52
                                                        : Truncated(size);
  if (whole == 0) return 0;
  // What is too large becomes infinity here, under either rounding.
  const auto rounded =
      static_cast<float>(std::copysign(whole * PowerOfTwo(last_place), sum));
  return unit.sums_float16 && std::fabs(rounded) > kLargestFloat16
             ? rounded * INFINITY
             : rounded;
}

// Knuth's TwoSum: sets sum += x, and returns exactly what that rounded off.
double AddExactly(double& sum, double x) {
  const double before = sum;
  sum += x;
  const double taken = sum - before;
  return (before - (sum - taken)) + (x - taken);
}

// The sum of finite terms, rounded to odd. Two float64 nearly always hold it.
double SumToOdd(const double* terms, int64_t count) {
  double high = 0;
  double low = 0;
  bool lost_bits = false;
  for (int64_t i = 0; i < count; ++i)
    lost_bits |= AddExactly(low, AddExactly(high, terms[i])) != 0;
  if (!lost_bits) return RoundedSum(high, low, Rounding::kOdd);
  ExactSum exact;
  for (int64_t i = 0; i < count; ++i) exact.Add(terms[i]);
  return exact.Rounded();
}

float AddFusedStep(const Arithmetic& arithmetic, const Dot& dot,
                   const FusedStep& step, float sum) {
  const Unit& unit = arithmetic.unit;
  double terms[Unit::kMaxBlock + 1];
  terms[step.count] = sum;
  double plain = sum;
  int largest =
      sum == 0 ? -300 : std::max(ExponentOf(sum), MinExponentOfSum(unit));
  for (int64_t i = 0; i < step.count; ++i) {
    const double x = dot.a[step.At(i)];
    const double y = dot.b[step.At(i) * dot.b_stride];
    plain += terms[i] = x * y;
    if (terms[i] == 0) continue;
    largest = std::max(largest,
                       std::max(ExponentOf(x), arithmetic.a.min_exponent) +
                           std::max(ExponentOf(y), arithmetic.b.min_exponent));
  }
  // Float64 cannot overflow here, so a term was an infinity or NaN.
  if (!std::isfinite(plain)) return static_cast<float>(plain);
  if (unit.align != Unit::kExactAlign) {
    const double up = PowerOfTwo(unit.align - largest);
    const double down = PowerOfTwo(largest - unit.align);
    plain = 0;
    for (int64_t i = 0; i <= step.count; ++i)
      plain += terms[i] = Truncated(terms[i] * up) * down;
    // Up to 257 multiples of one place, each below 2^(align + 2) of them.
    if (unit.align <= 42) return RoundToResult(plain, unit);
  }
  return RoundToResult(SumToOdd(terms, step.count + 1), unit);
}

// A zero of its sign if it is below 2^min_exponent.
float Flushed(float x, int min_exponent) {
  return ExponentOf(x) < min_exponent ? std::copysign(0.0F, x) : x;
}

// sum + a b, for an fp32 unit.
float AddFp32Step(const Unit& unit, float a, float b, float sum) {
  const float rounded = std::fma(a, b, sum);
  if (!unit.flushes || !(std::fabs(rounded) <= 0x1p-126F)) return rounded;
  // A flushing unit rounds to 24 bits first, where float32 has only 23 left.
  constexpr double kLeastThatRoundsToNormal = 0x1p-126 - 0x1p-151;
  const double exact =
      RoundedSum(static_cast<double>(a) * b, sum, Rounding::kOdd);
  return std::fabs(exact) < kLeastThatRoundsToNormal
             ? std::copysign(0.0F, rounded)
             : rounded;
}

// Adds the products from `begin` up to `end`, which lie within one span.
float AddProducts(const Arithmetic& arithmetic, const Dot& dot, int64_t begin,
                  int64_t end, float sum) {
  const Unit& unit = arithmetic.unit;
  if (unit.kind == Unit::kBlockFused) {
    ForEachFusedStep(unit, begin, end, [&](const FusedStep& step) {
      sum = AddFusedStep(arithmetic, dot, step, sum);
    });
    return sum;
  }
  for (int64_t i = begin; i < end; ++i) {
    const int64_t k = KOfFp32Step(unit, i, end);
    float a = dot.a[k];
    float b = dot.b[k * dot.b_stride];
    if (unit.flushes) {
      a = Flushed(a, arithmetic.a.min_exponent);
      b = Flushed(b, arithmetic.b.min_exponent);
    }
    sum = AddFp32Step(unit, a, b, sum);
  }
  return sum;
}

// What the unit's sum holds of a float32.
float HeldAsSum(const Unit& unit, float x) {
  if (unit.flushes) return Flushed(x, -126);
  return unit.sums_float16 && std::isfinite(x) ? RoundToResult(x, unit) : x;
}

float ExactDot(const Dot& dot) {
  double plain = dot.start;
  for (int64_t k = 0; k < dot.depth; ++k)
    plain += static_cast<double>(dot.a[k]) * dot.b[k * dot.b_stride];
  if (!std::isfinite(plain))
    return std::isnan(plain) ? NAN : static_cast<float>(plain);
  ExactSum exact;
  exact.Add(dot.start);
  for (int64_t k = 0; k < dot.depth; ++k)
    exact.Add(static_cast<double>(dot.a[k]) * dot.b[k * dot.b_stride]);
  return static_cast<float>(exact.Rounded());
}

}  // namespace

float Evaluate(const Arithmetic& arithmetic, const Dot& dot) {
  if (arithmetic.unit.kind == Unit::kExact) return ExactDot(dot);
  const Unit& unit = arithmetic.unit;
  float sum = HeldAsSum(unit, dot.start);
  if (unit.span == 0) sum = AddProducts(arithmetic, dot, 0, dot.depth, sum);
  for (int64_t k = 0; unit.span != 0 && k < dot.depth; k += unit.span) {
    const float part =
        AddProducts(arithmetic, dot, k, std::min(k + unit.span, dot.depth), 0);
    // A subnormal sum of two float32 is exact. One of two float16 may round
    // twice, which does no harm with more than twice the bits between.
    sum = HeldAsSum(unit, sum + part);
  }
  return std::isnan(sum) ? NAN : sum;
}

void EvaluateTile(const Arithmetic& arithmetic, const GemmBlock& block,
                  int64_t row, int64_t rows, int64_t column, int64_t panel) {
  const auto* a = reinterpret_cast<const float*>(block.a);
  const auto* b = reinterpret_cast<const float*>(block.b) + column * block.k;
  const auto* start = reinterpret_cast<const float*>(block.start) + column;
  auto* sums = reinterpret_cast<float*>(block.sums) + column;
  for (int64_t i = row; i < row + rows; ++i) {
    for (int64_t j = 0; j < panel; ++j) {
      sums[i * block.sums_pitch + j] =
          Evaluate(arithmetic, {.a = a + i * block.a_pitch,
                                .b = b + j,
                                .b_stride = panel,
                                .depth = block.k,
                                .start = start[i * block.start_pitch + j]});
    }
  }
}

void ExactSum::Add(double product) {
  if (product == 0) return;
  constexpr uint64_t kOne = uint64_t{1} << 52;
  const uint64_t significand =
      (std::bit_cast<uint64_t>(product) & (kOne - 1)) | kOne;
  const int place = ExponentOf(product) - 52 - kLowestPlace;
  const int64_t sign = product < 0 ? -1 : 1;
  const uint64_t above = significand >> (32 - place % 32);
  int64_t* digit = digits_ + place / 32;
  digit[0] += sign * static_cast<uint32_t>(significand << place % 32);
  digit[1] += sign * static_cast<uint32_t>(above);
  digit[2] += sign * static_cast<uint32_t>(above >> 32);
  if (++additions_ == 1 << 30) Carry();
}

// Leaves every digit in [0, 2^32) but the last, which has the sign.
void ExactSum::Carry() {
  for (int i = 0; i + 1 < kDigits; ++i) {
    digits_[i + 1] += digits_[i] >> 32;
    digits_[i] &= 0xFFFFFFFF;
  }
  additions_ = 0;
}

double ExactSum::Rounded(Rounding rounding) const {
  ExactSum size = *this;
  size.Carry();
  const bool negative = size.digits_[kDigits - 1] < 0;
  if (negative) {
    for (int64_t& digit : size.digits_) digit = -digit;
    size.Carry();
  }
  // Take in digits from the top until there are 63 bits. The rest only count as
  // being zero or not.
  uint64_t significand = 0;
  int place = kLowestPlace + 32 * kDigits;
  bool inexact = false;
  for (int i = kDigits - 1; i >= 0; --i) {
    const auto digit = static_cast<uint64_t>(size.digits_[i]);
    const int taken = std::min(32, std::countl_zero(significand) - 1);
    significand = significand << taken | digit >> (32 - taken);
    inexact |= static_cast<uint32_t>(digit << taken) != 0;
    place -= taken;
  }
  const auto odd = static_cast<int64_t>(significand | (inexact ? 1 : 0)) *
                   (negative ? -1 : 1);
  double result = 0;
  CastElements({DataType::kInt64, DataType::kFloat64, {rounding}},
               reinterpret_cast<const std::byte*>(&odd), 1,
               reinterpret_cast<std::byte*>(&result));
  return result * PowerOfTwo(place);
}

double RoundedSum(double high, double low, Rounding rounding) {
  if (rounding == Rounding::kRint) return high + low + 0.0;
  if (rounding != Rounding::kOdd) {
    ExactSum exact;
    exact.Add(high);
    exact.Add(low);
    return exact.Rounded(rounding);
  }
  double sum = high;
  const double error = AddExactly(sum, low);
  if (error == 0) return sum + 0.0;  // Makes -0 into +0.
  const uint64_t truncated =
      std::bit_cast<uint64_t>(sum) - ((error < 0) != (sum < 0) ? 1 : 0);
  return std::bit_cast<double>(truncated | 1);
}

}  // namespace npuref
