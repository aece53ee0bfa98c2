#include "npuref/selftest/oracle/units.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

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

Real Overflowing(Real x, Real limit = 0x1p128L) {
  return std::fabs(x) >= limit ? x * INFINITY : x;
}

// A zero is +0.
Real ToFloat16(Fixed x) {
  return Overflowing(Round(x, 10, -14, Mode::kRint), 0x1p16L) + 0;
}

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
  int largest = sum == 0
                    ? -kPoint
                    : EncodedExponent(sum, unit.float16 ? DataType::kFloat16
                                                        : DataType::kFloat32);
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
  if (unit.float16) return ToFloat16(total);
  const Real rounded = Overflowing(
      Round(total, unit.result, -126, unit.rint ? Mode::kRint : Mode::kTrunc));
  return rounded == 0 ? 0 : rounded;
}

Real Flushed(Real x, DataType type) {
  const bool is_subnormal =
      x != 0 && std::isfinite(x) && std::ilogb(x) < EncodedExponent(x, type);
  return is_subnormal ? x * 0 : x;
}

// One fused multiply-add in float32.
Real Fused(Real sum, const Product& p, bool flush) {
  if (const std::optional<Real> special = NotFinite(sum, {&p, 1}))
    return *special;
  if (sum == -(p.a * p.b))
    return sum + p.a * p.b;  // A zero, with IEEE 754's sign.
  const Real rounded =
      Overflowing(Round(ToFixed(sum) + ToFixed(p.a * p.b), 23,
                        flush ? -kPoint + 23 : -126, Mode::kRint));
  return flush ? Flushed(rounded, DataType::kFloat32) : rounded;
}

// Pieces of `size`, the last perhaps shorter. A size of 0 gives one piece.
std::vector<std::span<const Product>> Pieces(std::span<const Product> all,
                                             size_t size) {
  if (size == 0) return {all};
  std::vector<std::span<const Product>> pieces;
  for (size_t k = 0; k < all.size(); k += size)
    pieces.push_back(all.subspan(k, std::min(size, all.size() - k)));
  return pieces;
}

}  // namespace

Real Fp32Sum(Real bias, std::span<const Product> products) {
  Real sum = bias;
  for (const Product& p : products) sum = Fused(sum, p, /*flush=*/false);
  return sum;
}

Real Fp32VariantSum(const Fp32Variant& unit, DataType a_type, DataType b_type,
                    Real bias, std::span<const Product> products) {
  std::vector<Product> taken(products.begin(), products.end());
  for (size_t k = 0; unit.swapped && k + 1 < taken.size(); k += 2)
    std::swap(taken[k], taken[k + 1]);
  for (Product& p : taken) {
    if (unit.flush) p = {Flushed(p.a, a_type), Flushed(p.b, b_type)};
  }
  Real sum = unit.flush ? Flushed(bias, DataType::kFloat32) : bias;
  for (const std::span<const Product> span : Pieces(taken, unit.span)) {
    Real part = unit.span == 0 ? sum : 0;
    for (const Product& p : span) part = Fused(part, p, unit.flush);
    sum = unit.span == 0 ? part : Fused(sum, {part, 1}, unit.flush);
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
  const auto add_steps = [&](Real sum, std::span<const Product> span) {
    for (const std::span<const Product> group :
         Pieces(span, unit.interleaved ? 2 * unit.block : unit.block)) {
      std::vector<Product> steps[2];
      for (size_t k = 0; k < group.size(); ++k)
        steps[unit.interleaved ? k / 2 % 2 : 0].push_back(group[k]);
      for (const std::vector<Product>& step : steps) {
        if (!step.empty()) sum = Step(unit, a_type, b_type, sum, step);
      }
    }
    return sum;
  };
  Real sum =
      unit.float16 && std::isfinite(bias) ? ToFloat16(ToFixed(bias)) : bias;
  if (unit.span == 0) return add_steps(sum, products);
  for (const std::span<const Product> span : Pieces(products, unit.span)) {
    const Real part = add_steps(0, span);
    sum = unit.float16 && std::isfinite(sum + part)
              ? ToFloat16(ToFixed(sum) + ToFixed(part))
              : Fused(sum, {part, 1}, /*flush=*/false);
  }
  return sum;
}

}  // namespace npuref::oracle
