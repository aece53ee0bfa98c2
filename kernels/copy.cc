#include <cstring>

#include "npuref/kernels/targets.h"
#include "npuref/kernels/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/copy.cc"
#include "hwy/foreach_target.h"  // Must precede highway.h.

#include "hwy/cache_control.h"
#include "hwy/highway.h"
#include "npuref/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace {

using D = hn::FixedTag<uint8_t, kMoveBytes>;
constexpr int64_t kLine = 64;

template <typename CopyRun>
HWY_INLINE void ForEachRun(const Tile& tile, const uint8_t* src, uint8_t* dst,
                           const CopyRun& copy) {
  const Loop runs = tile.loops[1];
  ForEachPlane(tile, src, dst, [&](const uint8_t* from, uint8_t* to) {
#pragma clang loop unroll_count(2)
    for (int64_t i = 0; i < runs.extent; ++i) {
      copy(from + i * runs.src, to + i * runs.dst);
    }
  });
}

template <int kSize>
void CopyFixed(const Tile& tile, const uint8_t* src, uint8_t* dst) {
  ForEachRun(tile, src, dst, [](const uint8_t* from, uint8_t* to) {
    std::memcpy(to, from, kSize);
  });
}

// `dst` is aligned to a vector, and `size` is whole vectors.
HWY_INLINE void StreamVectors(const uint8_t* src, int64_t size, uint8_t* dst) {
  for (int64_t i = 0; i < size; i += kMoveBytes) {
    hn::Stream(hn::LoadU(D(), src + i), D(), dst + i);
  }
}

template <int kSize>
void StreamFixed(const Tile& tile, const uint8_t* src, uint8_t* dst) {
  ForEachRun(tile, src, dst, [](const uint8_t* from, uint8_t* to) {
    StreamVectors(from, kSize, to);
  });
}

// A part of a cache line is slow to stream, so the two ends are stored.
HWY_INLINE void StreamLong(const uint8_t* src, int64_t size, uint8_t* dst) {
  const int64_t head = -reinterpret_cast<intptr_t>(dst) & (kLine - 1);
  const int64_t tail = head + ((size - head) & -kLine);
  CopyShort(src, head, dst);
  StreamVectors(src + head, tail - head, dst + head);
  CopyShort(src + tail, size - tail, dst + tail);
}

// Whether short runs follow each other closely enough to fill cache lines.
bool FillsLines(const Tile& tile, int64_t size, const uint8_t* dst) {
  const int64_t strides = tile.loops[2].dst | tile.loops[3].dst;
  return tile.loops[1].dst == size &&
         (reinterpret_cast<intptr_t>(dst) | strides) % kMoveBytes == 0;
}

HWY_INLINE void CopyAny(const uint8_t* src, int64_t size, uint8_t* dst) {
  if (size <= 64) return CopyShort(src, size, dst);
  for (int64_t i = 0; i < size - 64; i += 64) std::memcpy(dst + i, src + i, 64);
  std::memcpy(dst + size - 64, src + size - 64, 64);
}

HWY_INLINE void Zero(int64_t size, uint8_t* dst) {
  if (size <= 64) return CopyShort(kZeros, size, dst);
  std::memset(dst, 0, size);
}

void CopyTile(const Tile& tile, const uint8_t* src, uint8_t* dst, bool stream) {
  const int64_t size = tile.loops[0].extent * tile.width;
  const int64_t pad = tile.pad * tile.width;
  if (pad != 0) {
    return ForEachRun(tile, src, dst, [=](const uint8_t* from, uint8_t* to) {
      Zero(pad, to + size);
      CopyAny(from, size, to);
    });
  }
  if (stream && size >= 4 * kLine) {
    return ForEachRun(tile, src, dst, [=](const uint8_t* from, uint8_t* to) {
      StreamLong(from, size, to);
    });
  }
  if (stream && FillsLines(tile, size, dst)) {
    if (size == 32) return StreamFixed<32>(tile, src, dst);
    if (size == 64) return StreamFixed<64>(tile, src, dst);
  }
  if (size == 16) return CopyFixed<16>(tile, src, dst);
  if (size == 32) return CopyFixed<32>(tile, src, dst);
  if (size == 64) return CopyFixed<64>(tile, src, dst);
  ForEachRun(tile, src, dst, [=](const uint8_t* from, uint8_t* to) {
    CopyAny(from, size, to);
  });
}

template <int kWidth, int kSize>
void DiagonalsOf(const Tile& tile, const uint8_t* src, uint8_t* dst) {
  ForEachRun(tile, src, dst, [](const uint8_t* from, uint8_t* to) {
    NPUREF_UNROLL
    for (int first = 0; first < kSize; first += kMoveBytes) {
      const auto values = hn::LoadU(D(), from + first);
      const auto element =
          hn::And(hn::Iota(D(), first), hn::Set(D(), 256 - kWidth));
      NPUREF_UNROLL
      for (int row = 0; row < kSize / kWidth; ++row) {
        const auto on_diagonal = hn::Eq(element, hn::Set(D(), row * kWidth));
        hn::StoreU(hn::IfThenElseZero(on_diagonal, values), D(),
                   to + row * kSize + first);
      }
    }
  });
}

void DiagonalTile(const Tile& tile, const uint8_t* src, uint8_t* dst) {
  if (tile.width == 1) return DiagonalsOf<1, 32>(tile, src, dst);
  if (tile.width == 2) return DiagonalsOf<2, 32>(tile, src, dst);
  DiagonalsOf<4, 64>(tile, src, dst);
}

template <int kWidth>
void GatherOf(const Tile& tile, const uint8_t* src, uint8_t* dst) {
  const Loop run = tile.loops[0];
  const int64_t pad = tile.pad * kWidth;
  ForEachRun(tile, src, dst, [=](const uint8_t* from, uint8_t* to) {
#pragma clang loop vectorize(disable) unroll_count(4)
    for (int64_t i = 0; i < run.extent; ++i) {
      std::memcpy(to + i * run.dst, from + i * run.src, kWidth);
    }
    if (pad != 0) Zero(pad, to + run.extent * kWidth);
  });
}

void GatherTile(const Tile& tile, const uint8_t* src, uint8_t* dst) {
  switch (tile.width) {
    case 1:
      return GatherOf<1>(tile, src, dst);
    case 2:
      return GatherOf<2>(tile, src, dst);
    case 4:
      return GatherOf<4>(tile, src, dst);
    case 8:
      return GatherOf<8>(tile, src, dst);
    default:
      return GatherOf<16>(tile, src, dst);
  }
}

}  // namespace
}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace npuref {

HWY_EXPORT(CopyTile);
HWY_EXPORT(DiagonalTile);
HWY_EXPORT(GatherTile);

void CopyRuns(const Tile& tile, const std::byte* src, std::byte* dst,
              bool stream) {
  HWY_DYNAMIC_DISPATCH(CopyTile)(tile, reinterpret_cast<const uint8_t*>(src),
                                 reinterpret_cast<uint8_t*>(dst), stream);
}

void FinishStreaming() { hwy::FlushStream(); }

void WriteDiagonals(const Tile& tile, const std::byte* src, std::byte* dst) {
  HWY_DYNAMIC_DISPATCH(DiagonalTile)(tile,
                                     reinterpret_cast<const uint8_t*>(src),
                                     reinterpret_cast<uint8_t*>(dst));
}

void Gather(const Tile& tile, const std::byte* src, std::byte* dst) {
  HWY_DYNAMIC_DISPATCH(GatherTile)(tile, reinterpret_cast<const uint8_t*>(src),
                                   reinterpret_cast<uint8_t*>(dst));
}

}  // namespace npuref
#endif
