// Per-target pieces that the tile kernels share.

#if defined(NPUREF_KERNELS_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef NPUREF_KERNELS_TILE_INL_H_
#undef NPUREF_KERNELS_TILE_INL_H_
#else
#define NPUREF_KERNELS_TILE_INL_H_
#endif

#include <cstdint>
#include <cstring>

#include "hwy/highway.h"
#include "npuref/kernels/cache.h"
#include "npuref/kernels/targets.h"
#include "npuref/kernels/tile.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The shortest run of a storage format is 32 bytes, and wider vectors gain a
// few percent at most.
inline constexpr int kMoveBytes = HWY_MIN(HWY_MAX_BYTES, 32);

// Calls visit(src, dst) for each step of the tile's outer two loops.
template <typename Visit>
HWY_INLINE void ForEachPlane(const Tile& tile, const uint8_t* src, uint8_t* dst,
                             const Visit& visit) {
  const Loop inner = tile.loops[2];
  const Loop outer = tile.loops[3];
  for (int64_t j = 0; j < outer.extent; ++j) {
    const uint8_t* from = src + j * outer.src;
    uint8_t* to = dst + j * outer.dst;
    for (int64_t i = 0; i < inner.extent; ++i) {
      visit(from + i * inner.src, to + i * inner.dst);
    }
  }
}

// Addresses at a constant pitch. Left alone, the compiler keeps each multiple
// of the pitch, runs out of registers, and loses a third of the speed.
template <typename Byte>
class Ladder {
 public:
  HWY_INLINE Ladder(Byte* first, int64_t pitch)
      : base_(first), pitch_(pitch), triple_(Opaque(3 * pitch)) {}

  // For i = 0, 1, 2 and so on, in turn.
  HWY_INLINE Byte* Rung(int i) {
    if (i % 4 == 0) base_ = Opaque(i == 0 ? base_ : base_ + 4 * pitch_);
    return base_ + (i % 4 == 3 ? triple_ : i % 4 * pitch_);
  }

 private:
  template <typename T>
  static HWY_INLINE T Opaque(T value) {
    asm("" : "+r"(value));
    return value;
  }

  Byte* base_;
  const int64_t pitch_;
  const int64_t triple_;
};

// Asks for kBytes that lie `ahead` of a place, perhaps outside its buffer.
template <int kBytes>
HWY_INLINE void Prefetch(const uint8_t* place, int64_t ahead) {
  const uintptr_t first = reinterpret_cast<uintptr_t>(place) + ahead;
  NPUREF_UNROLL
  for (int i = 0; i < kBytes; i += kLine) FetchLine(first + i);
}

// Fetches, piece by piece, what a transpose needs next: the tile's `upcoming`
// bytes, or else what follows a small dense plane. The processor's own
// prefetcher loses track of many rows within a page.
class NextPlane {
 public:
  HWY_INLINE explicit NextPlane(const Tile& tile)
      : size_(tile.loops[0].extent * tile.loops[0].src),
        follows_(tile.upcoming == 0 && size_ <= 8192 &&
                 tile.loops[0].src == tile.loops[1].extent * tile.width),
        next_(tile.upcoming) {}

  HWY_INLINE void Follow(const uint8_t* plane) {
    if (follows_) next_ = reinterpret_cast<uintptr_t>(plane) + size_;
  }

  template <int kBytes>
  HWY_INLINE void Fetch() {
    if (next_ == 0) return;
    NPUREF_UNROLL
    for (int i = 0; i < kBytes; i += kLine) FetchLine(next_ + i);
    next_ += kBytes;
  }

 private:
  const int64_t size_;
  const bool follows_;
  uintptr_t next_;
};

// Whether each plane of the destination starts at a multiple of `bytes`.
HWY_INLINE bool StartsAligned(const Tile& tile, const uint8_t* dst, int bytes) {
  const int64_t strides = tile.loops[2].dst | tile.loops[3].dst;
  return (reinterpret_cast<intptr_t>(dst) | strides) % bytes == 0;
}

// Stores past the cache. `to` needs only the 16-byte alignment of malloc.
template <class V>
HWY_INLINE void StreamBlocks(V v, uint8_t* to) {
  const hn::FixedTag<uint8_t, 16> block;
  hn::Stream(hn::ResizeBitCast(block, v), block, to);
  if constexpr (hn::MaxLanes(hn::DFromV<V>()) == 32)
    hn::Stream(hn::UpperHalf(block, v), block, to + 16);
}

// Copies kSize to 2 * kSize bytes as two pieces that may overlap.
template <int kSize>
HWY_INLINE void CopyEnds(const uint8_t* src, int64_t size, uint8_t* dst) {
  std::memcpy(dst, src, kSize);
  std::memcpy(dst + size - kSize, src + size - kSize, kSize);
}

// Copies up to 64 bytes without a call.
HWY_INLINE void CopyShort(const uint8_t* src, int64_t size, uint8_t* dst) {
  if (size >= 32) {
    CopyEnds<32>(src, size, dst);
  } else if (size >= 16) {
    CopyEnds<16>(src, size, dst);
  } else if (size >= 8) {
    CopyEnds<8>(src, size, dst);
  } else if (size >= 4) {
    CopyEnds<4>(src, size, dst);
  } else if (size >= 2) {
    CopyEnds<2>(src, size, dst);
  } else if (size == 1) {
    *dst = *src;
  }
}

alignas(64) inline constexpr uint8_t kZeros[64] = {};

}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // NPUREF_KERNELS_TILE_INL_H_
