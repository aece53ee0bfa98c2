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
#include "npuref/kernels/common_casts-inl.h"
#include "npuref/kernels/lanes-inl.h"
#include "npuref/kernels/rounding-inl.h"
#include "npuref/kernels/widening-inl.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace {

constexpr int64_t kChunk = 256;

template <typename T>
void Load(DataType type, const void* src, int64_t count, T* lanes) {
  const int width = ItemSize(type);
  if (width == 1) return Resize<uint8_t, T>(src, count, lanes);
  if (width == 2) return Resize<uint16_t, T>(src, count, lanes);
  if (width == 4) return Resize<uint32_t, T>(src, count, lanes);
  Resize<T, T>(src, count, lanes);
}

template <typename T>
void Store(DataType type, T* lanes, int64_t count, void* dst) {
  if (Bits(type) == 4) {
    const T bias = type == DataType::kUint4B8 ? 8 : 0;
    Update(lanes, count, [=](auto d, auto v) {
      return hn::And(hn::Add(v, hn::Set(d, bias)), hn::Set(d, 0xF));
    });
  }
  const int width = ItemSize(type);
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
  } else if (type == DataType::kUint4B8) {
    Update(lanes, count,
           [](auto d, auto v) { return hn::Sub(v, hn::Set(d, 8)); });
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

void CastAll(const Cast& cast, const std::byte* src, int64_t count,
             std::byte* dst) {
  const int64_t from = ItemSize(cast.from);
  const int64_t to = ItemSize(cast.to);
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
    std::memcpy(dst, src, count * ItemSize(cast.to));
  } else {
    HWY_DYNAMIC_DISPATCH(CastAll)(cast, src, count, dst);
  }
}

}  // namespace npuref
#endif
