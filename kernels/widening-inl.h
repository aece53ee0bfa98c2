// Widens narrow types to float32 and float64. Arguments and results are bits in
// the unsigned lanes of `d`.

#if defined(NPUREF_KERNELS_WIDENING_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef NPUREF_KERNELS_WIDENING_INL_H_
#undef NPUREF_KERNELS_WIDENING_INL_H_
#else
#define NPUREF_KERNELS_WIDENING_INL_H_
#endif

#include <cstdint>

#include "hwy/highway.h"
#include "npuref/base/data_type.h"
#include "npuref/kernels/float_encoding.h"
#include "npuref/kernels/rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {

// Replaces each NaN by the quiet NaN of its sign, with no payload.
template <class D, class V>
HWY_INLINE V QuietNan(D d, V x) {
  constexpr FloatEncoding kWide = EncodingOf(
      sizeof(hn::TFromD<D>) == 4 ? DataType::kFloat32 : DataType::kFloat64);
  const auto nan = hn::IsNaN(hn::BitCast(hn::RebindToFloat<D>(), x));
  const V fraction =
      hn::And(hn::VecFromMask(d, hn::RebindMask(d, nan)),
              hn::Set(d, (uint64_t{1} << kWide.fraction_bits) - 1));
  return hn::Or(hn::AndNot(fraction, x),
                hn::And(fraction, hn::Set(d, kWide.nan)));
}

template <class D, class V>
HWY_INLINE V SmallIntegerToFloat32(D d, V x) {
  return hn::BitCast(d, hn::ConvertTo(hn::RebindToFloat<D>(),
                                      hn::BitCast(hn::RebindToSigned<D>(), x)));
}

// For an encoding whose subnormals are all normal in float32.
template <class D, class V>
HWY_INLINE V NarrowToFloat32(D d, V x, const FloatEncoding& from) {
  const hn::RebindToFloat<D> f;
  const V magnitude = hn::And(x, hn::Set(d, (1U << (from.bits - 1)) - 1));
  const V sign = hn::ShiftLeftSame(hn::Xor(x, magnitude), 32 - from.bits);
  const V normal =
      hn::Add(hn::ShiftLeftSame(magnitude, 23 - from.fraction_bits),
              hn::Set(d, (127 - from.bias) << 23));
  const V last_place =
      hn::Set(d, (127 + from.min_exponent() - from.fraction_bits) << 23);
  const auto subnormal =
      hn::Mul(hn::BitCast(f, SmallIntegerToFloat32(d, magnitude)),
              hn::BitCast(f, last_place));
  V result =
      hn::IfThenElse(hn::Lt(magnitude, hn::Set(d, 1U << from.fraction_bits)),
                     hn::BitCast(d, subnormal), normal);
  result = hn::IfThenElse(hn::Gt(magnitude, hn::Set(d, from.largest)),
                          hn::Set(d, 0x7FC00000), result);
  if (from.infinity != from.nan) {
    result = hn::IfThenElse(hn::Eq(magnitude, hn::Set(d, from.infinity)),
                            hn::Set(d, 0x7F800000), result);
  }
  return hn::Or(result, sign);
}

template <class D, class V>
HWY_INLINE V E8M0ToFloat32(D d, V x) {
  // The top fraction bit makes 2^-127 of code 0, and NaN of code 255.
  const auto ends = hn::Or(hn::Eq(x, hn::Zero(d)), hn::Eq(x, hn::Set(d, 0xFF)));
  return hn::Or(hn::ShiftLeft<23>(x),
                hn::IfThenElseZero(ends, hn::Set(d, 1U << 22)));
}

template <class D, class V>
HWY_INLINE V HiFloat8ToFloat32(D d, V x) {
  return hn::GatherIndex(d, kHiFloat8.float32_of_code.data(),
                         hn::BitCast(hn::RebindToSigned<D>(), x));
}

// The float32 is in the low half of each lane.
template <class D, class V>
HWY_INLINE V Float32ToFloat64(D d, V x) {
  const auto narrow = hn::TruncateTo(hn::Rebind<uint32_t, D>(), x);
  return hn::BitCast(
      d, hn::PromoteTo(hn::RebindToFloat<D>(),
                       hn::BitCast(hn::Rebind<float, D>(), narrow)));
}

// The one widening that can be inexact, so it takes a rounding mode.
template <class D, class V>
HWY_INLINE V IntegerToFloat64(D d, V x, bool is_signed, Rounding rounding) {
  const V sign = hn::And(x, hn::Set(d, is_signed ? uint64_t{1} << 63 : 0));
  const auto negative = hn::Ne(sign, hn::Zero(d));
  const V size = hn::IfThenElse(negative, hn::Sub(hn::Zero(d), x), x);
  const V zeros = hn::And(hn::LeadingZeroCount(size), hn::Set(d, 63));
  const V top = hn::Shl(size, zeros);
  // One bit down for headroom, remembering whether it was set.
  const V sticky = hn::Or(hn::ShiftRight<1>(top), hn::And(top, hn::Set(d, 1)));
  const V significand =
      Rounder<D>({rounding}).ShiftRounded(sticky, hn::Set(d, 10), negative);
  const V exponent = hn::ShiftLeft<52>(hn::Sub(hn::Set(d, 1023 + 62), zeros));
  return hn::IfThenZeroElse(hn::Eq(size, hn::Zero(d)),
                            hn::Or(sign, hn::Add(exponent, significand)));
}

}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // NPUREF_KERNELS_WIDENING_INL_H_
