#include <algorithm>
#include <cstring>
#include <utility>

#include "npuref/base/shape.h"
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

// Only the shortest copies are worth the code of unrolling.
template <int kUnroll = 1, typename CopyRun>
HWY_INLINE void ForEachRun(const Tile& tile, const uint8_t* src, uint8_t* dst,
                           const CopyRun& copy) {
  const Loop runs = tile.loops[1];
  ForEachPlane(tile, src, dst, [&](const uint8_t* from, uint8_t* to) {
#pragma clang loop unroll_count(kUnroll)
    for (int64_t i = 0; i < runs.extent; ++i) {
      copy(from + i * runs.src, to + i * runs.dst);
    }
  });
}

// `dst` is aligned to a vector, and `size` is whole vectors.
HWY_INLINE void StreamVectors(const uint8_t* src, int64_t size, uint8_t* dst) {
  for (int64_t i = 0; i < size; i += kMoveBytes) {
    hn::Stream(hn::LoadU(D(), src + i), D(), dst + i);
  }
}

template <int kSize>
HWY_NOINLINE void CopyFixed(const Tile& tile, const uint8_t* src,
                            uint8_t* dst) {
  ForEachRun<2>(tile, src, dst, [](const uint8_t* from, uint8_t* to) {
    std::memcpy(to, from, kSize);
  });
}

// For runs of kSize that follow each other in the destination, from a multiple
// of 16 bytes on. It goes by the destination's cache lines, since it is slow to
// stream a part of one now and the rest later. A place counts bytes of the
// destination, from a plane's first on.
template <int kSize>
HWY_NOINLINE void StreamFixed(const Tile& tile, const uint8_t* src,
                              uint8_t* dst) {
  constexpr int kBlock = 16;
  constexpr int kBlocksPerLine = kLine / kBlock;
  const hn::FixedTag<uint8_t, kBlock> block;
  const int64_t pitch = tile.loops[1].src;
  const int64_t size = tile.loops[1].extent * kSize;
  const bool has_earlier_part = tile.has_earlier_part;
  const bool has_later_part = tile.has_later_part;
  const auto source_of = [=](int64_t place) {
    return (place & -kSize) / kSize * pitch + (place & (kSize - 1));
  };
  uintptr_t upcoming = tile.upcoming;
  // The next tile goes on where each row of this one ends.
  const int64_t to_next_tile = tile.cold && tile.loops[2].src == kSize
                                   ? tile.loops[2].extent * kSize
                                   : 0;
  ForEachPlane(
      tile, src, dst,
      [&](const uint8_t* from, uint8_t* to) HWY_ATTR NPUREF_INLINED {
        const auto stream_until = [&](int64_t place, int64_t end) HWY_ATTR {
#pragma clang loop unroll(disable)
          for (; place < end; place += kBlock)
            hn::Stream(hn::LoadU(block, from + source_of(place)), block,
                       to + place);
        };
        int64_t place = -(reinterpret_cast<intptr_t>(to) % kLine);
        if (place < 0 && !has_earlier_part) {
          place += kLine;
          stream_until(0, std::min(place, size));
        }
        // Where the first line's blocks lie in the source. Each later line's
        // lie `shift` further on.
        int64_t sources[kBlocksPerLine];
        for (int i = 0; i < kBlocksPerLine; ++i)
          sources[i] = source_of(place + kBlock * i);
#pragma clang loop unroll(disable)
        for (int64_t shift = 0; place + kLine <= size;
             place += kLine, shift += kLine / kSize * pitch) {
          if (upcoming != 0)
            FetchLine(std::exchange(upcoming, upcoming + kLine));
          NPUREF_UNROLL
          for (int i = 0; i < kBlocksPerLine; ++i) {
            const uint8_t* piece = from + (shift + sources[i]);
            if (upcoming == 0 && kBlock * i % kSize == 0)
              Prefetch<1>(piece, to_next_tile);
            hn::Stream(hn::LoadU(block, piece), block, to + place + kBlock * i);
          }
        }
        if (!has_later_part) stream_until(place, size);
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

HWY_INLINE void CopyAny(const uint8_t* src, int64_t size, uint8_t* dst) {
  if (size <= 64) return CopyShort(src, size, dst);
  for (int64_t i = 0; i < size - 64; i += 64) std::memcpy(dst + i, src + i, 64);
  std::memcpy(dst + size - 64, src + size - 64, 64);
}

HWY_INLINE void Zero(int64_t size, uint8_t* dst) {
  if (size <= 64) return CopyShort(kZeros, size, dst);
  std::memset(dst, 0, size);
}

// A store to a line that is not in the cache would hold up the streaming ones.
HWY_NOINLINE void StreamLongRuns(const Tile& tile, const uint8_t* src,
                                 uint8_t* dst) {
  const int64_t size = tile.loops[0].extent * tile.width;
  if (!StartsAligned(tile, dst, kLine) ||
      (size | tile.loops[1].dst) % kLine != 0) {
    ForEachRun(tile, src, dst, [=](const uint8_t* /*from*/, uint8_t* to) {
      if (reinterpret_cast<intptr_t>(to) % kLine != 0) hwy::Prefetch(to);
      if (reinterpret_cast<intptr_t>(to + size) % kLine != 0)
        hwy::Prefetch(to + size);
    });
  }
  ForEachRun(tile, src, dst, [=](const uint8_t* from, uint8_t* to) {
    StreamLong(from, size, to);
  });
}

HWY_NOINLINE void CopyPadded(const Tile& tile, const uint8_t* src,
                             uint8_t* dst) {
  const int64_t size = tile.loops[0].extent * tile.width;
  const int64_t pad = tile.pad * tile.width;
  ForEachRun(tile, src, dst, [=](const uint8_t* from, uint8_t* to) {
    Zero(pad, to + size);
    CopyAny(from, size, to);
  });
}

// Runs that their padding makes kSize long are loaded at that length and
// masked, but for the last few of a plane: nothing is read past its end.
template <int kSize, bool kStream>
HWY_NOINLINE void CopyMasked(const Tile& tile, const uint8_t* src,
                             uint8_t* dst) {
  const Loop runs = tile.loops[1];
  const int64_t size = tile.loops[0].extent * tile.width;
  const int64_t whole = runs.extent - CeilDiv(kSize - size, runs.src);
  hn::Vec<D> keep[kSize / kMoveBytes];
  for (int i = 0; i < kSize; i += kMoveBytes) {
    keep[i / kMoveBytes] =
        hn::VecFromMask(D(), hn::FirstN(D(), std::max<int64_t>(size - i, 0)));
  }
  const auto copy = [&](const uint8_t* from, uint8_t* to) HWY_ATTR {
    NPUREF_UNROLL
    for (int i = 0; i < kSize; i += kMoveBytes) {
      const auto kept = hn::And(hn::LoadU(D(), from + i), keep[i / kMoveBytes]);
      kStream ? StreamBlocks(kept, to + i) : hn::StoreU(kept, D(), to + i);
    }
  };
  ForEachPlane(tile, src, dst, [&](const uint8_t* from, uint8_t* to) HWY_ATTR {
    int64_t i = 0;
    for (; i < whole; ++i) copy(from + i * runs.src, to + i * runs.dst);
    for (; i < runs.extent; ++i) {
      uint8_t run[kSize] = {};
      CopyShort(from + i * runs.src, size, run);
      copy(run, to + i * runs.dst);
    }
  });
}

template <int kSize>
void CopyBlocks(const Tile& tile, const uint8_t* src, uint8_t* dst,
                bool stream) {
  // Short runs are streamed only if they follow each other, and so fill lines.
  stream = stream && tile.loops[1].dst == kSize;
  if (tile.pad == 0) {
    if (stream && StartsAligned(tile, dst, 16))
      return StreamFixed<kSize>(tile, src, dst);
    return CopyFixed<kSize>(tile, src, dst);
  }
  if (tile.loops[0].extent == 0 || tile.loops[1].src <= 0)
    return CopyPadded(tile, src, dst);
  if (stream && StartsAligned(tile, dst, 16))
    return CopyMasked<kSize, true>(tile, src, dst);
  CopyMasked<kSize, false>(tile, src, dst);
}

HWY_NOINLINE void CopyAnyRuns(const Tile& tile, const uint8_t* src,
                              uint8_t* dst) {
  const int64_t size = tile.loops[0].extent * tile.width;
  ForEachRun(tile, src, dst, [=](const uint8_t* from, uint8_t* to) {
    CopyAny(from, size, to);
  });
}

// A run of a few channels is copied as this many bytes, since the next run
// overwrites the surplus. As many runs at the end of each plane are copied
// exactly, which keeps the surplus within the plane even for runs of one byte.
constexpr int kWideCopy = 16;

// Whether short runs, such as an image's three channels, go from wider blocks
// to follow each other in the destination.
HWY_INLINE bool HasFewChannels(const Tile& tile) {
  const int64_t size = tile.loops[0].extent * tile.width;
  const Loop& runs = tile.loops[1];
  return size < kWideCopy && runs.dst == size && runs.src >= kWideCopy &&
         runs.extent > kWideCopy;
}

HWY_INLINE void CopyFewChannels(const Tile& tile, const uint8_t* src,
                                uint8_t* dst) {
  Tile part = tile;
  Loop& runs = part.loops[1];
  const int64_t wide_runs = runs.extent - kWideCopy;
  runs.extent = wide_runs;
  CopyFixed<kWideCopy>(part, src, dst);
  runs.extent = kWideCopy;
  CopyAnyRuns(part, src + wide_runs * runs.src, dst + wide_runs * runs.dst);
}

void CopyTile(const Tile& tile, const uint8_t* src, uint8_t* dst, bool stream) {
  const int64_t size = (tile.loops[0].extent + tile.pad) * tile.width;
  if (size == 32) return CopyBlocks<32>(tile, src, dst, stream);
  if (size == 64) return CopyBlocks<64>(tile, src, dst, stream);
  if (tile.pad != 0) return CopyPadded(tile, src, dst);
  if (size == 16) return CopyFixed<16>(tile, src, dst);
  if (stream && size >= 4 * kLine) return StreamLongRuns(tile, src, dst);
  if (HasFewChannels(tile)) return CopyFewChannels(tile, src, dst);
  CopyAnyRuns(tile, src, dst);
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
