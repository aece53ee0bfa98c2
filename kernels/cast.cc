// A cast is a short chain of stages over a chunk that stays in the L1 cache.
// The source is widened to lanes of 32 bits, or 64 if either type needs them,
// changed there, and narrowed again. Widening is exact. Where it cannot be
// (float64 or int64 on the way to a narrow float) it rounds to odd, which
// leaves the final rounding as if it were the only one.

#define NPUREF_WITH_SVE

#include "npuref/kernels/cast.h"

#include <algorithm>
#include <cstring>

#include "npuref/kernels/float_encoding.h"
#include "npuref/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cast.cc"
#include "hwy/foreach_target.h"  // Must precede highway.h.

#include "hwy/highway.h"
#include "npuref/kernels/rounding-inl.h"
#include "npuref/kernels/widening-inl.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace {

constexpr int64_t kChunk = 256;

// Chunks are whole multiples of this, and so of every pair of vectors.
constexpr int64_t kGrain = 32;

template <typename T>
using Tag = hn::CappedTag<T, kGrain / 2>;

int Width(DataType type) { return std::max(Bits(type) / 8, 1); }

// A plan casts a tile's rows one by one, and the next tile goes on where they
// end.
template <typename From>
HWY_INLINE void PrefetchNextRun(const void* src, int64_t count, int64_t i) {
  __builtin_prefetch(
      reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(src) +
                                    (count + i) * sizeof(From)),
      0, 2);
}

// Stores change(v) for each vector of `src`, which `dst` may equal if the lanes
// are as wide. Lanes are widened before the change, and narrowed after it.
template <typename From, typename Work, typename To, bool kFromMemory = false,
          typename Change>
HWY_INLINE void Map(const void* src, int64_t count, void* dst,
                    const Change& change) {
  const Tag<Work> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const auto changed = [&](int64_t i) HWY_ATTR {
    if constexpr (kFromMemory) PrefetchNextRun<From>(src, count, i);
    const hn::Rebind<From, decltype(d)> from;
    const auto loaded = hn::BitCast(
        from, hn::LoadU(hn::Repartition<uint8_t, decltype(from)>(),
                        static_cast<const uint8_t*>(src) + i * sizeof(From)));
    if constexpr (sizeof(From) == sizeof(Work)) {
      return change(d, loaded);
    } else {
      return change(d, hn::PromoteTo(d, loaded));
    }
  };
  // On SVE the type of a vector does not say how many lanes it has.
  const auto store = [&](int64_t i, auto v) HWY_ATTR {
    const std::conditional_t<
        (2 * sizeof(To) >= sizeof(Work)), hn::Repartition<uint8_t, Tag<Work>>,
        hn::Repartition<uint8_t, hn::Rebind<To, Tag<Work>>>>
        bytes;
    hn::StoreU(hn::BitCast(bytes, v), bytes,
               static_cast<uint8_t*>(dst) + i * sizeof(To));
  };
  for (int64_t i = 0; i < count;
       i += 2 * sizeof(To) == sizeof(Work) ? 2 * kLanes : kLanes) {
    if constexpr (sizeof(To) == sizeof(Work)) {
      store(i, changed(i));
    } else if constexpr (2 * sizeof(To) == sizeof(Work)) {
      store(i, hn::OrderedTruncate2To(hn::Repartition<To, decltype(d)>(),
                                      changed(i), changed(i + kLanes)));
    } else {
      store(i, hn::TruncateTo(hn::Rebind<To, decltype(d)>(), changed(i)));
    }
  }
}

template <typename T, typename Change>
HWY_INLINE void Update(T* lanes, int64_t count, const Change& change) {
  Map<T, T, T>(lanes, count, lanes, change);
}

template <typename From, typename To>
void Resize(const void* src, int64_t count, void* dst) {
  using Work = std::conditional_t<(sizeof(From) > sizeof(To)), From, To>;
  Map<From, Work, To>(src, count, dst, [](auto, auto v) { return v; });
}

template <typename T>
void Load(DataType type, const void* src, int64_t count, T* lanes) {
  const int width = Width(type);
  if (width == 1) return Resize<uint8_t, T>(src, count, lanes);
  if (width == 2) return Resize<uint16_t, T>(src, count, lanes);
  if (width == 4) return Resize<uint32_t, T>(src, count, lanes);
  Resize<T, T>(src, count, lanes);
}

template <typename T>
void Store(DataType type, T* lanes, int64_t count, void* dst) {
  if (Bits(type) == 4) {
    Update(lanes, count,
           [](auto d, auto v) { return hn::And(v, hn::Set(d, 0xF)); });
  }
  const int width = Width(type);
  if (width == 1) return Resize<T, uint8_t>(lanes, count, dst);
  if (width == 2) return Resize<T, uint16_t>(lanes, count, dst);
  if (width == 4) return Resize<T, uint32_t>(lanes, count, dst);
  Resize<T, T>(lanes, count, dst);
}

// Loads integers or bools, extended to the lane by their sign.
template <typename T>
void LoadIntegers(DataType type, const void* src, int64_t count, T* lanes) {
  Load(type, src, count, lanes);
  if (type == DataType::kBool) {
    Update(lanes, count,
           [](auto d, auto v) { return hn::Min(v, hn::Set(d, 1)); });
  } else if (const T sign = IntegerRange(type).below; sign != 0) {
    Update(lanes, count, [=](auto d, auto v) {
      return hn::Sub(hn::Xor(v, hn::Set(d, sign)), hn::Set(d, sign));
    });
  }
}

template <typename T>
void IntegerToInteger(const Cast& cast, const void* src, int64_t count,
                      void* dst) {
  HWY_ALIGN T lanes[kChunk];
  LoadIntegers(cast.from, src, count, lanes);
  const IntegerRange range(cast.to);
  if (cast.to == DataType::kBool) {
    Update(lanes, count,
           [](auto d, auto v) { return hn::Min(v, hn::Set(d, 1)); });
  } else if (cast.options.saturate) {
    const T sign = IntegerRange(cast.from).below == 0 ? 0 : ~(~T{0} >> 1);
    Update(lanes, count, [=](auto d, auto v) {
      const auto size =
          hn::Min(hn::Sub(hn::Zero(d), v), hn::Set(d, range.below));
      return hn::IfThenElse(hn::Eq(hn::And(v, hn::Set(d, sign)), hn::Zero(d)),
                            hn::Min(v, hn::Set(d, range.above)),
                            hn::Sub(hn::Zero(d), size));
    });
  }
  Store(cast.to, lanes, count, dst);
}

// Loads a type whose every value is a float32.
void LoadFloat32(DataType type, const void* src, int64_t count,
                 uint32_t* lanes) {
  if (!IsFloat(type)) {
    LoadIntegers(type, src, count, lanes);
    return Update(lanes, count,
                  [](auto d, auto v) { return SmallIntegerToFloat32(d, v); });
  }
  Load(type, src, count, lanes);
  if (type == DataType::kFloat32) return;
  if (type == DataType::kHiFloat8) {
    Update(lanes, count,
           [](auto d, auto v) { return HiFloat8ToFloat32(d, v); });
  } else if (type == DataType::kFloat8E8M0) {
    Update(lanes, count, [](auto d, auto v) { return E8M0ToFloat32(d, v); });
  } else if (type == DataType::kBFloat16) {
    Update(lanes, count, [](auto, auto v) { return hn::ShiftLeft<16>(v); });
  } else {
    const FloatEncoding encoding = EncodingOf(type);
    Update(lanes, count,
           [=](auto d, auto v) { return NarrowToFloat32(d, v, encoding); });
  }
}

// Stores floats as integers or bools that are no wider than the lanes.
template <typename T>
void StoreIntegers(const Cast& cast, T* lanes, int64_t count, void* dst) {
  if (cast.to == DataType::kBool) {
    Update(lanes, count, [](auto d, auto v) {
      return hn::Min(hn::ShiftLeft<1>(v), hn::Set(d, 1));
    });
  } else {
    const IntegerRange range(cast.to);
    Update(lanes, count, [range, options = cast.options](auto d, auto v) {
      return Rounder<decltype(d)>(options).ToInteger(v, range);
    });
  }
  Store(cast.to, lanes, count, dst);
}

void StoreFloat32(const Cast& cast, uint32_t* lanes, int64_t count, void* dst) {
  if (!IsFloat(cast.to)) return StoreIntegers(cast, lanes, count, dst);
  const Rounder<Tag<uint32_t>> rounder(cast.options);
  if (cast.to == DataType::kFloat32) {
    Update(lanes, count, [](auto d, auto v) { return QuietNan(d, v); });
  } else if (cast.to == DataType::kHiFloat8) {
    Update(lanes, count, [=](auto, auto v) { return rounder.ToHiFloat8(v); });
  } else if (cast.to == DataType::kFloat8E8M0) {
    Update(lanes, count, [=](auto, auto v) { return rounder.ToE8M0(v); });
  } else {
    const FloatEncoding to = EncodingOf(cast.to);
    Update(lanes, count, [=](auto, auto v) { return rounder.ToFloat(v, to); });
  }
  Store(cast.to, lanes, count, dst);
}

bool FitsFloat32(DataType type) {
  return Bits(type) < 32 || type == DataType::kFloat32;
}

void ThroughFloat64(const Cast& cast, const void* src, int64_t count,
                    void* dst) {
  HWY_ALIGN uint64_t wide[kChunk];
  HWY_ALIGN uint32_t narrow[kChunk];
  if (cast.from == DataType::kFloat64) {
    Load(cast.from, src, count, wide);
  } else if (FitsFloat32(cast.from)) {
    LoadFloat32(cast.from, src, count, narrow);
    Map<uint32_t, uint64_t, uint64_t>(narrow, count, wide, [](auto d, auto v) {
      return Float32ToFloat64(d, v);
    });
  } else {
    LoadIntegers(cast.from, src, count, wide);
    const bool is_signed = Info(cast.from).kind == TypeKind::kSigned;
    const Rounding rounding =
        cast.to == DataType::kFloat64 ? cast.options.rounding : Rounding::kOdd;
    Update(wide, count, [=](auto d, auto v) {
      return IntegerToFloat64(d, v, is_signed, rounding);
    });
  }
  if (!IsFloat(cast.to)) return StoreIntegers(cast, wide, count, dst);
  if (cast.to == DataType::kFloat64) {
    return Map<uint64_t, uint64_t, uint64_t>(
        wide, count, dst, [](auto d, auto v) { return QuietNan(d, v); });
  }
  const bool last = cast.to == DataType::kFloat32;
  const CastOptions options = {last ? cast.options.rounding : Rounding::kOdd};
  Map<uint64_t, uint64_t, uint32_t>(
      wide, count, last ? dst : narrow, [=](auto d, auto v) {
        return Rounder<decltype(d)>(options).ToFloat(
            v, EncodingOf(DataType::kFloat32));
      });
  if (!last) StoreFloat32(cast, narrow, count, dst);
}

// `count` is a multiple of kGrain, and at most kChunk.
void CastChunk(const Cast& cast, const void* src, int64_t count, void* dst) {
  const bool wide = Bits(cast.from) == 64 || Bits(cast.to) == 64;
  if (!IsFloat(cast.from) && !IsFloat(cast.to)) {
    return wide ? IntegerToInteger<uint64_t>(cast, src, count, dst)
                : IntegerToInteger<uint32_t>(cast, src, count, dst);
  }
  if (wide || !FitsFloat32(cast.from)) {
    return ThroughFloat64(cast, src, count, dst);
  }
  HWY_ALIGN uint32_t lanes[kChunk];
  LoadFloat32(cast.from, src, count, lanes);
  StoreFloat32(cast, lanes, count, dst);
}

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

void WidenBFloat16(const void* src, int64_t count, void* dst) {
  QuietingNan([&](const auto& quiet) HWY_ATTR {
    Map<uint16_t, uint32_t, uint32_t, true>(
        src, count, dst,
        [&](auto, auto v) HWY_ATTR { return quiet(hn::ShiftLeft<16>(v)); });
  });
}

void RoundToBFloat16(const void* src, int64_t count, void* dst) {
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

void WidenFloat16(const uint8_t* src, int64_t count, uint8_t* dst) {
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

void RoundToFloat16(const uint8_t* src, int64_t count, uint8_t* dst) {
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

// The casts that every weight and every MatMul goes through, each in one loop.
// Returns false for any other. `count` is a multiple of kGrain.
bool CastCommon(const Cast& cast, const uint8_t* src, int64_t count,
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

void CastAll(const Cast& cast, const std::byte* src, int64_t count,
             std::byte* dst) {
  const int64_t from = Width(cast.from);
  const int64_t to = Width(cast.to);
  const int64_t whole = count / kGrain * kGrain;
  if (!CastCommon(cast, reinterpret_cast<const uint8_t*>(src), whole,
                  reinterpret_cast<uint8_t*>(dst))) {
    for (int64_t i = 0; i < whole; i += kChunk) {
      CastChunk(cast, src + i * from, std::min(kChunk, whole - i),
                dst + i * to);
    }
  }
  if (whole == count) return;
  uint64_t in[kGrain] = {};
  uint64_t out[kGrain];
  std::memcpy(in, src + whole * from, (count - whole) * from);
  CastChunk(cast, in, kGrain, out);
  std::memcpy(dst + whole * to, out, (count - whole) * to);
}

}  // namespace
}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace npuref {

HWY_EXPORT(CastAll);

void CastElements(const Cast& cast, const std::byte* src, int64_t count,
                  std::byte* dst) {
  if (count == 0) return;
  if (cast.IsMove()) {
    std::memcpy(dst, src, count * std::max(Bits(cast.to) / 8, 1));
  } else {
    HWY_DYNAMIC_DISPATCH(CastAll)(cast, src, count, dst);
  }
}

}  // namespace npuref
#endif
