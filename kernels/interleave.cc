// Transposes in which one side is a dense run of 3 or 9 channels: images, and
// 3x3 filters. Squares would waste most of their work on these.
//
// With an odd number K of channels, the K blocks that hold L elements of each
// have every channel in every lane exactly once. So a barrel shifter of blends,
// which moves lane l across l vectors, collects each channel in one vector, and
// one table lookup puts its lanes in order. Interleaving is the same backwards.

#include <algorithm>

#include "npuref/kernels/targets.h"
#include "npuref/kernels/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/interleave.cc"
#include "hwy/foreach_target.h"  // Must precede highway.h.

#include "hwy/highway.h"
#include "npuref/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace {

template <int kWidth, int kChannels, int kBytes>
class Interleaver {
 public:
  // The source has the channels next to each other.
  static HWY_NOINLINE void Split(const Tile& tile, const uint8_t* src,
                                 uint8_t* dst) {
    const int64_t pitch = tile.loops[1].dst;
    const int64_t ahead =
        std::min<int64_t>(tile.loops[0].extent * tile.loops[0].src, 2048);
    ForEachVector(tile, tile.loops[0], src, dst,
                  [=](const uint8_t* from, uint8_t* to) HWY_ATTR {
                    Prefetch<kChannels * kBytes>(from, ahead);
                    V v[kChannels];
                    NPUREF_UNROLL
                    for (int j = 0; j < kChannels; ++j)
                      v[kSide * j % kChannels] = LoadBlocks(from + 16 * j);
                    Skew<-1>(v);
                    Ladder out(to, pitch);
                    NPUREF_UNROLL
                    for (int channel = 0; channel < kChannels; ++channel) {
                      hn::StoreU(Reorder<false>(v[channel], channel), D(),
                                 out.Rung(channel));
                    }
                  });
  }

  // The destination has the channels next to each other.
  static HWY_NOINLINE void Join(const Tile& tile, const uint8_t* src,
                                uint8_t* dst) {
    const int64_t pitch = tile.loops[0].src;
    ForEachVector(
        tile, tile.loops[1], src, dst,
        [=](const uint8_t* from, uint8_t* to) HWY_ATTR {
          V v[kChannels];
          Ladder in(from, pitch);
          NPUREF_UNROLL
          for (int channel = 0; channel < kChannels; ++channel) {
            v[channel] =
                Reorder<true>(hn::LoadU(D(), in.Rung(channel)), channel);
          }
          Skew<1>(v);
          Store([&](int j) HWY_ATTR { return v[kSide * j % kChannels]; }, to);
        });
  }

 private:
  using D = hn::FixedTag<uint8_t, kBytes>;
  using Block = hn::FixedTag<uint8_t, 16>;
  using V = hn::Vec<D>;
  static constexpr int kSide = 16 / kWidth;
  static constexpr int kLanes = kBytes / kWidth;

  template <typename Move>
  static HWY_INLINE void ForEachVector(const Tile& tile, const Loop along,
                                       const uint8_t* src, uint8_t* dst,
                                       const Move& move) {
    if (along.extent == kLanes) return ForEachPlane(tile, src, dst, move);
    ForEachPlane(tile, src, dst,
                 [&](const uint8_t* from, uint8_t* to) HWY_ATTR {
                   for (int64_t next = 0; next < along.extent; next += kLanes) {
                     const int64_t i = std::min(next, along.extent - kLanes);
                     move(from + i * along.src, to + i * along.dst);
                   }
                 });
  }

  // Each block of a vector works on its own run of kChannels blocks.
  static HWY_INLINE V LoadBlocks(const uint8_t* from) {
    if constexpr (kBytes == 16) {
      return hn::LoadU(D(), from);
    } else {
      return hn::Combine(D(), hn::LoadU(Block(), from + 16 * kChannels),
                         hn::LoadU(Block(), from));
    }
  }

  template <typename Get>
  static HWY_INLINE void Store(const Get& v, uint8_t* to) {
    NPUREF_UNROLL
    for (int i = 0; i < kChannels; ++i) {
      if constexpr (kBytes == 16) {
        hn::StoreU(v(i), D(), to + 16 * i);
      } else {
        const V low = v(2 * i % kChannels);
        const V high = v((2 * i + 1) % kChannels);
        hn::StoreU(2 * i + 1 < kChannels ? hn::ConcatLowerLower(D(), high, low)
                   : 2 * i + 1 == kChannels
                       ? hn::ConcatUpperLower(D(), high, low)
                       : hn::ConcatUpperUpper(D(), high, low),
                   D(), to + 32 * i);
      }
    }
  }

  // A constant whose byte i of each block is byte_of(i).
  template <typename ByteOf>
  static HWY_INLINE V Table(const ByteOf& byte_of) {
    alignas(16) uint8_t bytes[16];
    NPUREF_UNROLL
    for (int i = 0; i < 16; ++i) bytes[i] = static_cast<uint8_t>(byte_of(i));
    return hn::LoadDup128(D(), bytes);
  }

  // Lane l of v[t] becomes that of v[(t + kSign * l) mod kChannels].
  template <int kSign>
  static HWY_INLINE void Skew(V (&v)[kChannels]) {
    NPUREF_UNROLL
    for (int shift = 1; shift < std::min(kSide, kChannels); shift *= 2) {
      const auto moves = hn::MaskFromVec(Table([=](int i) {
        return (i / kWidth % kChannels & shift) != 0 ? 0xFF : 0;
      }));
      V next[kChannels];
      NPUREF_UNROLL
      for (int t = 0; t < kChannels; ++t) {
        next[t] = hn::IfThenElse(
            moves, v[(t + kChannels + kSign * shift) % kChannels], v[t]);
      }
      NPUREF_UNROLL
      for (int t = 0; t < kChannels; ++t) v[t] = next[t];
    }
  }

  // Element e of a channel lies in lane (e * kChannels + channel) mod kSide.
  template <bool kToLanes>
  static HWY_INLINE V Reorder(V v, int channel) {
    constexpr int kInverse =
        kChannels * kChannels * kChannels % kSide;  // Mod 16, x^4 = 1.
    return hn::TableLookupBytes(
        v, Table([=](int i) {
          const int lane = kToLanes ? (i / kWidth + 16 - channel) * kInverse
                                    : i / kWidth * kChannels + channel;
          return lane % kSide * kWidth + i % kWidth;
        }));
  }
};

template <int kWidth, int kChannels, int kBytes = kMoveBytes>
bool TryChannels(const Tile& tile, const uint8_t* src, uint8_t* dst) {
  const Loop& rows = tile.loops[0];
  const Loop& columns = tile.loops[1];
  constexpr int64_t kPitch = int64_t{kChannels} * kWidth;
  if (columns.extent == kChannels && rows.src == kPitch &&
      rows.extent >= kBytes / kWidth) {
    Interleaver<kWidth, kChannels, kBytes>::Split(tile, src, dst);
  } else if (rows.extent == kChannels && columns.dst == kPitch &&
             columns.extent >= kBytes / kWidth) {
    Interleaver<kWidth, kChannels, kBytes>::Join(tile, src, dst);
  } else if constexpr (kBytes > 16) {
    return TryChannels<kWidth, kChannels, 16>(tile, src, dst);
  } else {
    return false;
  }
  return true;
}

template <int kWidth>
bool TryWidth(const Tile& tile, const uint8_t* src, uint8_t* dst) {
  return tile.width == kWidth && (TryChannels<kWidth, 3>(tile, src, dst) ||
                                  TryChannels<kWidth, 9>(tile, src, dst));
}

bool TryInterleave(const Tile& tile, const uint8_t* src, uint8_t* dst) {
  // SSE2 has neither blends nor table lookups.
  if constexpr (HWY_TARGET == HWY_SSE2) {
    return false;
  } else {
    return tile.pad == 0 &&
           (TryWidth<1>(tile, src, dst) || TryWidth<2>(tile, src, dst) ||
            TryWidth<4>(tile, src, dst));
  }
}

}  // namespace
}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace npuref {

HWY_EXPORT(TryInterleave);

bool TransposeChannels(const Tile& tile, const std::byte* src, std::byte* dst) {
  return HWY_DYNAMIC_DISPATCH(TryInterleave)(
      tile, reinterpret_cast<const uint8_t*>(src),
      reinterpret_cast<uint8_t*>(dst));
}

}  // namespace npuref
#endif
