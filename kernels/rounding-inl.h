// Rounds wide floats to every narrower type, in integer arithmetic, so that the
// result depends on no instruction's own rounding. `D` has unsigned lanes of 32
// or 64 bits, which hold the bits of a float32 or a float64.

#if defined(NPUREF_KERNELS_ROUNDING_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef NPUREF_KERNELS_ROUNDING_INL_H_
#undef NPUREF_KERNELS_ROUNDING_INL_H_
#else
#define NPUREF_KERNELS_ROUNDING_INL_H_
#endif

#include <cstdint>

#include "hwy/highway.h"
#include "npuref/base/data_type.h"
#include "npuref/kernels/float_encoding.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The largest value of an integer type, and the magnitude of its smallest.
struct IntegerRange {
  uint64_t above;
  uint64_t below;

  explicit constexpr IntegerRange(DataType type)
      : above(~uint64_t{0} >> (64 - Bits(type))), below(0) {
    if (Info(type).kind != TypeKind::kSigned) return;
    above >>= 1;
    below = above + 1;
  }
};

template <class D>
class Rounder {
 public:
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;
  using M = hn::Mask<D>;

  explicit Rounder(CastOptions options) : options_(options) {}

  HWY_INLINE V ToFloat(V x, const FloatEncoding& to) const {
    const Parts parts = {x};
    // Below the target's normal range the last place stops falling.
    const V lowest = Of(kWide.bias - to.bias + 1);
    const V normal = hn::Max(parts.exponent(), lowest);
    const V shift = hn::Add(Of(kFraction - to.fraction_bits),
                            hn::Sub(normal, parts.exponent()));
    // The leading 1, and a carry out of the fraction, add to the exponent.
    V code =
        hn::Add(hn::ShiftLeftSame(hn::Sub(normal, lowest), to.fraction_bits),
                ShiftRounded(parts.significand(), shift, parts.negative()));
    const bool saturate = to.nan == 0 || (options_.saturate && to.bits < 32);
    code = Overflow(code, parts, saturate, to.largest, to.infinity);
    const V sign =
        hn::IfThenElseZero(parts.negative(), Of(T{1} << (to.bits - 1)));
    if (saturate) return hn::IfThenZeroElse(parts.nan(), hn::Or(code, sign));
    return hn::Or(hn::IfThenElse(parts.nan(), Of(to.nan), code), sign);
  }

  // The code is the exponent alone. There is no zero and no sign.
  HWY_INLINE V ToE8M0(V x) const {
    const Parts parts = {x};
    // 2^-127, the smallest value, is a subnormal with half the leading 1.
    constexpr T kHalf = T{1} << (kFraction - 1);
    const V subnormal = hn::ShiftLeft<1>(
        hn::Sub(hn::Max(parts.magnitude(), Of(kHalf)), Of(kHalf)));
    const V position = hn::Min(parts.magnitude(), subnormal);
    // The significand is always 1, which is odd: a tie rounds up, and rounding
    // to odd truncates.
    const V fraction = hn::Or(hn::And(position, Of(kOne - 1)), Of(kOne));
    V code = hn::Add(hn::Sub(hn::ShiftRight<kFraction>(position), Of(1)),
                     ShiftRounded(fraction, Of(kFraction), parts.negative()));
    code = Overflow(code, parts, options_.saturate, 0xFE, 0xFF);
    const M undefined = hn::Or(hn::Or(parts.nan(), parts.negative()),
                               hn::Eq(parts.magnitude(), Of(0)));
    return hn::IfThenElse(undefined, Of(options_.saturate ? 0 : 0xFF), code);
  }

  HWY_INLINE V ToHiFloat8(V x) const {
    const Parts parts = {x};
    // The ordinal, with 23 bits of fraction, is linear within each range.
    const V magnitude = hn::Min(parts.magnitude(), Of((127 + 16) << kFraction));
    V position = parts.significand();
    for (const HiFloat8::Range& range : HiFloat8::kRanges) {
      const V start = Of((range.exponent + 127) << kFraction);
      const V inside = hn::Add(
          hn::ShiftLeftSame(hn::Sub(magnitude, start), range.fraction_bits),
          Of(range.first_ordinal << kFraction));
      position = hn::IfThenElse(hn::Lt(magnitude, start), position, inside);
    }
    const V lowest = Of(HiFloat8::kRanges[0].exponent + 127);
    const V below =
        hn::Sub(hn::Max(parts.exponent(), lowest), parts.exponent());
    V ordinal =
        ShiftRounded(position, hn::Add(below, Of(kFraction)), parts.negative());
    ordinal = Overflow(ordinal, parts, options_.saturate, 126, 127);
    const V code =
        hn::GatherIndex(D(), kHiFloat8.code_of_ordinal.data(),
                        hn::BitCast(hn::RebindToSigned<D>(), ordinal));
    const M has_sign = hn::And(parts.negative(), hn::Ne(code, Of(0)));
    return hn::IfThenElse(parts.nan(),
                          Of(options_.saturate ? 0 : HiFloat8::kNanCode),
                          hn::Or(code, hn::IfThenElseZero(has_sign, Of(0x80))));
  }

  // Gives two's complement. The type must be no wider than a lane.
  HWY_INLINE V ToInteger(V x, const IntegerRange& range) const {
    const Parts parts = {x};
    const V whole = Of(kWide.bias + kFraction);  // Where the last place is 1.
    const V up = hn::Sub(hn::Max(parts.exponent(), whole), whole);
    const V down = hn::Sub(whole, hn::Min(parts.exponent(), whole));
    V size = ShiftRounded(hn::ShiftLeft<1>(parts.significand()),
                          hn::Add(down, Of(1)), parts.negative());
    size = hn::IfThenElseZero(hn::Lt(up, Of(kWide.bits)),
                              hn::Shl(size, hn::And(up, Of(kWide.bits - 1))));
    const V limit =
        hn::IfThenElse(parts.negative(), Of(range.below), Of(range.above));
    const M clamp =
        options_.saturate
            ? hn::Or(hn::Gt(size, limit),
                     hn::Ge(parts.exponent(), Of(kWide.bias + kWide.bits)))
            : parts.infinite();
    size = hn::IfThenZeroElse(parts.nan(), hn::IfThenElse(clamp, limit, size));
    return hn::IfThenElse(parts.negative(), hn::Sub(Of(0), size), size);
  }

  // value / 2^shift for a magnitude below 2^(lane bits - 1), and shift >= 1.
  HWY_INLINE V ShiftRounded(V value, V shift, M negative) const {
    shift = hn::Min(shift, Of(kWide.bits - 1));
    const V lost = hn::Sub(hn::Shl(Of(1), shift), Of(1));
    const V under_half = hn::ShiftRight<1>(lost);
    const V kept = hn::Shr(value, shift);
    V bias;
    switch (options_.rounding) {
      case Rounding::kRint:
        bias = hn::Add(under_half, hn::And(kept, Of(1)));
        break;
      case Rounding::kRound:
        bias = hn::Add(under_half, Of(1));
        break;
      case Rounding::kOdd:
        return hn::Or(kept, hn::Min(hn::And(value, lost), Of(1)));
      default:
        bias = hn::IfThenElseZero(MayGrow(negative), lost);
    }
    return hn::Shr(hn::Add(value, bias), shift);
  }

 private:
  static constexpr FloatEncoding kWide =
      EncodingOf(sizeof(T) == 4 ? DataType::kFloat32 : DataType::kFloat64);
  static constexpr int kFraction = kWide.fraction_bits;
  static constexpr T kOne = T{1} << kFraction;

  // Functions rather than members, which SVE's vectors cannot be. The compiler
  // computes each once.
  struct Parts {
    HWY_INLINE V magnitude() const { return hn::And(x, Of(~T{0} >> 1)); }
    // Biased; 1 for a subnormal.
    HWY_INLINE V exponent() const {
      return hn::Max(hn::ShiftRight<kFraction>(magnitude()), Of(1));
    }
    // With its leading 1.
    HWY_INLINE V significand() const {
      return hn::Sub(magnitude(),
                     hn::ShiftLeft<kFraction>(hn::Sub(exponent(), Of(1))));
    }
    HWY_INLINE M negative() const { return hn::Ne(x, magnitude()); }
    HWY_INLINE M infinite() const {
      return hn::Eq(magnitude(), Of(kWide.infinity));
    }
    HWY_INLINE M nan() const { return hn::Gt(magnitude(), Of(kWide.infinity)); }

    const V& x;
  };

  static HWY_INLINE V Of(uint64_t value) {
    return hn::Set(D(), static_cast<T>(value));
  }

  // Where the mode lets a magnitude round up past the largest finite value.
  HWY_INLINE M MayGrow(M negative) const {
    switch (options_.rounding) {
      case Rounding::kFloor:
        return negative;
      case Rounding::kCeil:
        return hn::Not(negative);
      case Rounding::kRint:
      case Rounding::kRound:
        return hn::Not(hn::MaskFalse(D()));
      default:
        return hn::MaskFalse(D());
    }
  }

  HWY_INLINE V Overflow(V code, const Parts& parts, bool saturate,
                        uint64_t largest, uint64_t infinity) const {
    if (saturate) return hn::Min(code, Of(largest));
    const M grows = hn::Or(MayGrow(parts.negative()), parts.infinite());
    return hn::Min(code, hn::IfThenElse(grows, Of(infinity), Of(largest)));
  }

  const CastOptions options_;
};

}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // NPUREF_KERNELS_ROUNDING_INL_H_
