#include "npuref/selftest/oracle/numbers.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace npuref::oracle {
namespace {

using enum DataType;

constexpr Real kInfinity = INFINITY;
constexpr Real kNan = NAN;

Real Scaled(Real x, int64_t exponent) {
  return std::ldexp(x, static_cast<int>(exponent));
}

// A float's magnitudes, numbered from the smallest. The one after `largest` is
// where the next would be if the exponent went on.
struct Ladder {
  int fraction_bits;
  int bias;
  uint64_t largest;
  uint64_t overflow;  // The code of a result past the largest.
  uint64_t nan;
};

Ladder LadderOf(DataType type) {
  switch (type) {
    case kFloat64:
      return {52, 1023, (0x7FFULL << 52) - 1, 0x7FFULL << 52, 0xFFFULL << 51};
    case kFloat32:
      return {23, 127, 0x7F7FFFFF, 0x7F800000, 0x7FC00000};
    case kFloat16:
      return {10, 15, 0x7BFF, 0x7C00, 0x7E00};
    case kBFloat16:
      return {7, 127, 0x7F7F, 0x7F80, 0x7FC0};
    case kFloat8E4M3Fn:
      return {3, 7, 0x7E, 0x7F, 0x7F};
    case kFloat8E5M2:
      return {2, 15, 0x7B, 0x7C, 0x7E};
    case kFloat8E8M0:
      return {0, 127, 0xFE, 0xFF, 0xFF};
    case kHiFloat8:
      return {0, 0, 126, 127, 0x80};
    case kFloat4E2M1:
      return {1, 1, 7};
    default:
      return {2, 1, 7};
  }
}

Real HiFloat8Magnitude(uint64_t code) {
  if (code < 8)
    return code == 0 ? 0 : Scaled(1, static_cast<int64_t>(code) - 23);
  const int exponent_bits = code >= 0x60   ? 4
                            : code >= 0x40 ? 3
                            : code >= 0x20 ? 2
                            : code >= 0x10 ? 1
                                           : 0;
  const int fraction_bits = std::min(3, 5 - exponent_bits);
  int64_t exponent = 0;
  if (exponent_bits > 0) {
    const int64_t lead = 1 << (exponent_bits - 1);
    const auto field = static_cast<int64_t>(code >> fraction_bits);
    exponent = (lead + field % lead) * ((field & lead) != 0 ? -1 : 1);
  }
  const uint64_t one = 1 << fraction_bits;
  return Scaled(one + code % one, exponent - fraction_bits);
}

uint64_t CodeOfRung(DataType type, uint64_t rung) {
  static const std::vector<uint64_t> kHiFloat8Codes = [] {
    std::vector<uint64_t> codes(128);
    for (uint64_t code = 0; code < 128; ++code) codes[code] = code;
    std::ranges::sort(codes, {}, HiFloat8Magnitude);
    return codes;
  }();
  return type == kHiFloat8 ? kHiFloat8Codes[rung] : rung;
}

Real Magnitude(DataType type, uint64_t code) {
  if (type == kHiFloat8) return HiFloat8Magnitude(code);
  if (type == kFloat8E8M0) return Scaled(1, static_cast<int64_t>(code) - 127);
  const Ladder ladder = LadderOf(type);
  const uint64_t one = uint64_t{1} << ladder.fraction_bits;
  const auto exponent = static_cast<int64_t>(code / one);
  return Scaled(
      exponent == 0 ? code : one + code % one,
      std::max<int64_t>(exponent, 1) - ladder.bias - ladder.fraction_bits);
}

// Whether a size that lies `over` above one neighbour and `under` below the
// next goes to the next.
bool RoundsUp(Rounding rounding, bool negative, Real over, Real under,
              bool lower_is_odd) {
  if (over <= 0) return false;
  switch (rounding) {
    case Rounding::kRint:
      return over > under || (over == under && lower_is_odd);
    case Rounding::kRound:
      return over >= under;
    case Rounding::kFloor:
      return negative;
    case Rounding::kCeil:
      return !negative;
    case Rounding::kTrunc:
      return false;
    default:
      return !lower_is_odd;
  }
}

uint64_t EncodeFloat(DataType type, Real value, CastOptions options) {
  const Ladder ladder = LadderOf(type);
  const bool saturate =
      Bits(type) == 4 || (options.saturate && Bits(type) < 32);
  const bool negative = std::signbit(value);
  const bool signless = type == kFloat8E8M0;
  const uint64_t sign = negative ? uint64_t{1} << (Bits(type) - 1) : 0;
  if (std::isnan(value) || (signless && value <= 0))
    return saturate ? 0 : ladder.nan | sign;
  const Real size = std::fabs(value);
  const auto at = [&](uint64_t rung) {
    return Magnitude(type, CodeOfRung(type, rung));
  };
  uint64_t rung = 0;
  for (uint64_t step = uint64_t{1} << std::min(Bits(type) - 1, 62); step > 0;
       step /= 2) {
    if (rung + step <= ladder.largest && at(rung + step) <= size) rung += step;
  }
  const bool stays_finite =
      options.rounding == Rounding::kOdd && rung == ladder.largest;
  if (std::isinf(size) ||
      (!stays_finite &&
       RoundsUp(options.rounding, negative, size - at(rung),
                at(rung + 1) - size, signless || rung % 2 == 1))) {
    ++rung;
  }
  if (rung > ladder.largest) rung = saturate ? ladder.largest : ladder.overflow;
  return type == kHiFloat8 && rung == 0 ? 0 : CodeOfRung(type, rung) | sign;
}

uint64_t EncodeInteger(DataType type, Real value, CastOptions options) {
  if (std::isnan(value)) value = 0;
  const Real span = Scaled(1, Bits(type));
  const Real lowest = Info(type).kind == TypeKind::kSigned ? -span / 2 : 0;
  if (std::isfinite(value)) {
    const Real size = std::fabs(value);
    const Real lower = std::floor(size);
    const bool up = RoundsUp(options.rounding, value < 0, size - lower,
                             lower + 1 - size, std::fmod(lower, 2) == 1);
    value = std::copysign(up ? lower + 1 : lower, value);
  }
  if (options.saturate || std::isinf(value))
    value = std::clamp(value, lowest, lowest + (span - 1));
  // The bias is added last, as a huge value would swallow it.
  Real wrapped = std::fmod(value, span);
  if (type == kUint4B8) wrapped = std::fmod(wrapped + 8, span);
  return static_cast<uint64_t>(wrapped < 0 ? wrapped + span : wrapped);
}

}  // namespace

Real Decode(DataType type, uint64_t bits) {
  if (type == kBool) return bits != 0 ? 1 : 0;
  if (type == kUint4B8) return static_cast<Real>(bits) - 8;
  const uint64_t top = uint64_t{1} << (Bits(type) - 1);
  if (!IsFloat(type)) {
    const bool negative = Info(type).kind == TypeKind::kSigned && bits >= top;
    return negative ? bits - Scaled(1, Bits(type)) : bits;
  }
  if (type == kFloat8E8M0) return bits == 0xFF ? kNan : Magnitude(type, bits);
  const uint64_t code = bits & (top - 1);
  const Ladder ladder = LadderOf(type);
  Real size = Magnitude(type, code);
  if (type == kHiFloat8) {
    if (bits == 0x80) return kNan;
    if (code == 0x6F) size = kInfinity;
  } else if (code > ladder.largest) {
    size = code == ladder.overflow && code != ladder.nan ? kInfinity : kNan;
  }
  return std::copysign(size, bits >= top ? -1.0L : 1.0L);
}

uint64_t Encode(DataType type, Real value, CastOptions options) {
  if (type == kBool) return value != 0 ? 1 : 0;
  return IsFloat(type) ? EncodeFloat(type, value, options)
                       : EncodeInteger(type, value, options);
}

uint64_t Cast(DataType from, DataType to, uint64_t bits, CastOptions options) {
  if (from == to && !(options.saturate && IsFloat(to) && Bits(to) < 32))
    return bits;
  return Encode(to, Decode(from, bits), options);
}

}  // namespace npuref::oracle
