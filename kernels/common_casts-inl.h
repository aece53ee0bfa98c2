// The casts that every weight and every MatMul goes through, each in one loop.

#if defined(NPUREF_KERNELS_COMMON_CASTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef NPUREF_KERNELS_COMMON_CASTS_INL_H_
#undef NPUREF_KERNELS_COMMON_CASTS_INL_H_
#else
#define NPUREF_KERNELS_COMMON_CASTS_INL_H_
#endif

#include <cstdint>

#include "hwy/highway.h"
#include "npuref/kernels/cast.h"
#include "npuref/kernels/lanes-inl.h"
#include "npuref/kernels/targets.h"
#include "npuref/kernels/widening-inl.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {

// Calls convert(quiet), where quiet(v) is QuietNan for float32 bits. That is
// most of a simple cast's work, so a first try only watches for NaN.
template <typename Convert>
HWY_INLINE void QuietingNan(const Convert& convert) {
  const Tag<uint32_t> d;
  const hn::RebindToFloat<decltype(d)> f;
  auto seen = hn::MaskFalse(f);
  convert([&](auto v) HWY_ATTR {
    seen = hn::Or(seen, hn::IsNaN(hn::BitCast(f, v)));
    return v;
  });
  if (!hn::AllFalse(f, seen))
    convert([&](auto v) HWY_ATTR { return QuietNan(d, v); });
}

inline void WidenBFloat16(const void* src, int64_t count, void* dst) {
  QuietingNan([&](const auto& quiet) HWY_ATTR {
    Map<uint16_t, uint32_t, uint32_t, true>(
        src, count, dst,
        [&](auto, auto v) HWY_ATTR { return quiet(hn::ShiftLeft<16>(v)); });
  });
}

inline void RoundToBFloat16(const void* src, int64_t count, void* dst) {
  QuietingNan([&](const auto& quiet) HWY_ATTR {
    Map<uint32_t, uint32_t, uint16_t, true>(
        src, count, dst, [&](auto d, auto v) HWY_ATTR {
          v = quiet(v);
          const auto odd = hn::And(hn::ShiftRight<16>(v), hn::Set(d, 1));
          return hn::ShiftRight<16>(
              hn::Add(hn::Add(v, odd), hn::Set(d, 0x7FFF)));
        });
  });
}

#if HWY_TARGET <= HWY_AVX2  // These have IEEE 754's float16 conversions.
using Singles = hn::RebindToFloat<Tag<uint32_t>>;
using Halves = hn::Rebind<hwy::float16_t, Singles>;

inline void WidenFloat16(const uint8_t* src, int64_t count, uint8_t* dst) {
  const Tag<uint32_t> d;
  const hn::Repartition<uint8_t, Halves> in;
  const hn::Repartition<uint8_t, Singles> out;
  QuietingNan([&](const auto& quiet) HWY_ATTR {
    for (int64_t grain = 0; grain < count; grain += kGrain) {
      PrefetchNextRun<uint16_t>(src, count, grain);
      NPUREF_UNROLL
      for (int64_t i = grain; i < grain + kGrain; i += hn::MaxLanes(d)) {
        const auto v = hn::BitCast(Halves(), hn::LoadU(in, src + 2 * i));
        const auto wide = quiet(hn::BitCast(d, hn::PromoteTo(Singles(), v)));
        hn::StoreU(hn::BitCast(out, wide), out, dst + 4 * i);
      }
    }
  });
}

inline void RoundToFloat16(const uint8_t* src, int64_t count, uint8_t* dst) {
  const Tag<uint32_t> d;
  const hn::Repartition<uint8_t, Singles> in;
  const hn::Repartition<uint8_t, Halves> out;
  QuietingNan([&](const auto& quiet) HWY_ATTR {
    for (int64_t line = 0; line < count; line += 16) {
      PrefetchNextRun<float>(src, count, line);
      NPUREF_UNROLL
      for (int64_t i = line; i < line + 16; i += hn::MaxLanes(d)) {
        const auto v = quiet(hn::BitCast(d, hn::LoadU(in, src + 4 * i)));
        const auto narrow = hn::DemoteTo(Halves(), hn::BitCast(Singles(), v));
        hn::StoreU(hn::BitCast(out, narrow), out, dst + 2 * i);
      }
    }
  });
}
#endif

// Returns false for any other cast. `count` is a multiple of kGrain.
inline bool CastCommon(const Cast& cast, const uint8_t* src, int64_t count,
                       uint8_t* dst) {
  const auto is = [&](DataType from, DataType to) {
    return cast.from == from && cast.to == to;
  };
  const bool plain =
      cast.options.rounding == Rounding::kRint && !cast.options.saturate;
  if (is(DataType::kInt8, DataType::kInt16)) {
    Resize<int8_t, int16_t>(src, count, dst);
  } else if (is(DataType::kBFloat16, DataType::kFloat32)) {
    WidenBFloat16(src, count, dst);
  } else if (plain && is(DataType::kFloat32, DataType::kBFloat16)) {
    RoundToBFloat16(src, count, dst);
#if HWY_TARGET <= HWY_AVX2
  } else if (is(DataType::kFloat16, DataType::kFloat32)) {
    WidenFloat16(src, count, dst);
  } else if (plain && is(DataType::kFloat32, DataType::kFloat16)) {
    RoundToFloat16(src, count, dst);
#endif
  } else {
    return false;
  }
  return true;
}

}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // NPUREF_KERNELS_COMMON_CASTS_INL_H_
