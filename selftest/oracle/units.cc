#include "npuref/selftest/oracle/units.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace npuref::oracle {
namespace {

// Fixed point, in units of 2^-kPoint.
__extension__ using Fixed = _BitInt(704);
constexpr int kPoint = 384;

Fixed ToFixed(Real x) {
  if (x == 0) return 0;
  const int last_place = std::ilogb(x) - 50;
  const Fixed size = static_cast<Fixed>(static_cast<int64_t>(
                         std::ldexp(std::fabs(x), -last_place)))
                     << (last_place + kPoint);
  return x < 0 ? -size : size;
}

int ExponentOf(Fixed size) {
  int bit = 0;
  for (int step = 512; step > 0; step /= 2) {
    if (bit + step < 703 && size >> (bit + step) != 0) bit += step;
  }
  return bit - kPoint;
}

enum class Mode : uint8_t { kTrunc, kRint, kOdd };

// To `fraction_bits` below the leading bit, or below 2^min_exponent.
Real Round(Fixed x, int fraction_bits, int min_exponent, Mode mode) {
  if (x == 0) return 0;
  const Fixed size = x < 0 ? -x : x;
  const int last_place =
      std::max(ExponentOf(size), min_exponent) - fraction_bits;
  auto kept = static_cast<uint64_t>(size >> (last_place + kPoint));
  const Fixed one = Fixed{1} << (last_place + kPoint);
  const Fixed lost = size & (one - 1);
  if (mode == Mode::kOdd && lost != 0) kept |= 1;
  if (mode == Mode::kRint &&
      (lost + lost > one || (lost + lost == one && kept % 2 == 1)))
    ++kept;
  return std::ldexp(static_cast<Real>(kept), last_place) * (x < 0 ? -1 : 1);
}

Real Overflowing(Real x) { return std::fabs(x) >= 0x1p128L ? x * INFINITY : x; }

// The result, if any term is an infinity or NaN.
std::optional<Real> NotFinite(Real sum, std::span<const Product> products) {
  for (const Product& p : products) sum += p.a * p.b;
  if (std::isfinite(sum)) return std::nullopt;
  return std::isnan(sum) ? NAN : sum;
}

int EncodedExponent(Real x, DataType type) {
  const int smallest_normal =
      type == DataType::kFloat16 || type == DataType::kFloat8E5M2 ? -14
      : type == DataType::kFloat8E4M3Fn                           ? -6
      : Bits(type) == 4                                           ? 0
                                                                  : -126;
  return std::max(std::ilogb(x), smallest_normal);
}

Real Step(const BlockFused& unit, DataType a_type, DataType b_type, Real sum,
          std::span<const Product> products) {
  if (const std::optional<Real> special = NotFinite(sum, products))
    return *special;
  int largest = sum == 0 ? -kPoint : EncodedExponent(sum, DataType::kFloat32);
  for (const Product& p : products) {
    if (p.a * p.b != 0)
      largest = std::max(
          largest, EncodedExponent(p.a, a_type) + EncodedExponent(p.b, b_type));
  }
  const int dropped =
      unit.align == 0 ? 0 : std::max(largest - unit.align + kPoint, 0);
  const auto aligned = [&](Real term) {
    const Fixed size = ToFixed(std::fabs(term)) >> dropped << dropped;
    return term < 0 ? -size : size;
  };
  Fixed total = aligned(sum);
  for (const Product& p : products) total += aligned(p.a * p.b);
  const Real rounded = Overflowing(
      Round(total, unit.result, -126, unit.rint ? Mode::kRint : Mode::kTrunc));
  return rounded == 0 ? 0 : rounded;
}

}  // namespace

Real Fp32Sum(Real bias, std::span<const Product> products) {
  Real sum = bias;
  for (const Product& p : products) {
    if (const std::optional<Real> special = NotFinite(sum, {&p, 1})) {
      sum = *special;
    } else if (sum == -(p.a * p.b)) {
      sum += p.a * p.b;  // A zero, with IEEE 754's sign.
    } else {
      sum = Overflowing(
          Round(ToFixed(sum) + ToFixed(p.a * p.b), 23, -126, Mode::kRint));
    }
  }
  return sum;
}

Real ExactSum(Real bias, std::span<const Product> products) {
  if (const std::optional<Real> special = NotFinite(bias, products))
    return *special;
  Fixed total = ToFixed(bias);
  for (const Product& p : products) total += ToFixed(p.a * p.b);
  return Round(total, 62, -kPoint + 62, Mode::kOdd);
}

Real BlockFusedSum(const BlockFused& unit, DataType a_type, DataType b_type,
                   Real bias, std::span<const Product> products) {
  Real sum = bias;
  for (size_t k = 0; k < products.size(); k += unit.block) {
    sum = Step(
        unit, a_type, b_type, sum,
        products.subspan(k, std::min<size_t>(unit.block, products.size() - k)));
  }
  return sum;
}

}  // namespace npuref::oracle
