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
#include "npuref/kernels/tile.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Moving data is bound by memory, and the shortest run of a storage format is
// 32 bytes, so wider vectors would gain nothing.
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
