#include "npuref/kernels/dot.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "npuref/kernels/cast.h"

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

// `sum` is exact, or rounded to odd.
float RoundToResult(double sum, const Unit& unit) {
  const int last_place = std::max(ExponentOf(sum), -126) - unit.result;
  const double size = std::fabs(sum) * PowerOfTwo(-last_place);
  const double whole = unit.rounding == Rounding::kRint ? size + 0x1p52 - 0x1p52
                                                        : Truncated(size);
  if (whole == 0) return 0;
  // What is too large becomes infinity here, under either rounding.
  return static_cast<float>(std::copysign(whole * PowerOfTwo(last_place), sum));
}

float BlockFusedStep(const Arithmetic& arithmetic, const float* a,
                     const float* b, int64_t b_stride, int count, float sum) {
  const Unit& unit = arithmetic.unit;
  double terms[Unit::kMaxBlock + 1];
  terms[count] = sum;
  double plain = sum;
  int largest = sum == 0 ? -300 : std::max(ExponentOf(sum), -126);
  for (int k = 0; k < count; ++k) {
    const double x = a[k];
    const double y = b[k * b_stride];
    plain += terms[k] = x * y;
    if (terms[k] == 0) continue;
    largest = std::max(largest,
                       std::max(ExponentOf(x), arithmetic.a.min_exponent) +
                           std::max(ExponentOf(y), arithmetic.b.min_exponent));
  }
  // Float64 cannot overflow here, so a term was an infinity or NaN.
  if (!std::isfinite(plain))
    return std::isnan(plain) ? NAN : static_cast<float>(plain);
  if (unit.align != Unit::kExactAlign) {
    const double up = PowerOfTwo(unit.align - largest);
    const double down = PowerOfTwo(largest - unit.align);
    plain = 0;
    for (int k = 0; k <= count; ++k)
      plain += terms[k] = Truncated(terms[k] * up) * down;
    // Up to 257 multiples of one place, each below 2^(align + 2) of them.
    if (unit.align <= 42) return RoundToResult(plain, unit);
  }
  ExactSum exact;
  for (int k = 0; k <= count; ++k) exact.Add(terms[k]);
  return RoundToResult(exact.Rounded(), unit);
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
  float sum = dot.start;
  if (arithmetic.unit.kind == Unit::kFp32) {
    for (int64_t k = 0; k < dot.depth; ++k)
      sum = std::fma(dot.a[k], dot.b[k * dot.b_stride], sum);
    return std::isnan(sum) ? NAN : sum;
  }
  for (int64_t k = 0; k < dot.depth; k += arithmetic.unit.block) {
    const auto count = static_cast<int>(
        std::min<int64_t>(arithmetic.unit.block, dot.depth - k));
    sum = BlockFusedStep(arithmetic, dot.a + k, dot.b + k * dot.b_stride,
                         dot.b_stride, count, sum);
  }
  return sum;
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
  const double sum = high + low;
  const double taken = sum - high;
  const double error = (high - (sum - taken)) + (low - taken);
  if (error == 0) return sum + 0.0;  // Makes -0 into +0.
  const uint64_t truncated =
      std::bit_cast<uint64_t>(sum) - ((error < 0) != (sum < 0) ? 1 : 0);
  return std::bit_cast<double>(truncated | 1);
}

}  // namespace npuref
