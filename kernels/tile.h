// Kernels that move one cache-sized tile. They know element widths, not types.
// Source and destination must not overlap, and need no alignment.

#ifndef NPUREF_KERNELS_TILE_H_
#define NPUREF_KERNELS_TILE_H_

#include <cstddef>
#include <cstdint>

namespace npuref {

// `extent` steps, each of which moves on by these strides.
struct Loop {
  int64_t extent;
  int64_t src;
  int64_t dst;
};

inline constexpr int kTileLoops = 4;

// A nest of loops, innermost first, with strides in bytes.
struct Tile {
  Loop loops[kTileLoops];
  // Zero elements to write after each run of loops[0].
  int64_t pad;
  // Bytes in an element: 1, 2, 4, 8 or 16.
  int width;
  // The source is too large for the cache, so what follows each of its rows is
  // worth fetching.
  bool cold = false;
  // If not 0, the address of bytes that later tiles need. A kernel may fetch as
  // many as it moves, in order. They need not lie within any buffer.
  uintptr_t upcoming = 0;
  // Whether loops[1] goes on before this tile, and after it, in tiles that are
  // streamed too. A cache line that two of them share is then written whole by
  // the later one, which reads the end of the earlier one's source for it.
  bool has_earlier_part = false;
  bool has_later_part = false;
};

// A tile of `count` contiguous bytes or nibbles.
constexpr Tile OneRun(int64_t count) {
  return {{{count, 1, 1}, {1, 0, 0}, {1, 0, 0}, {1, 0, 0}}, 0, 1};
}

// Calls visit(src, dst) with the offsets of each run of loops[0].
template <typename Visit>
[[gnu::always_inline]] inline void ForEachRunOffset(const Tile& tile,
                                                    const Visit& visit) {
  const Loop a = tile.loops[1];
  const Loop b = tile.loops[2];
  const Loop c = tile.loops[3];
  for (int64_t k = 0; k < c.extent; ++k) {
    for (int64_t j = 0; j < b.extent; ++j) {
      for (int64_t i = 0; i < a.extent; ++i) {
        visit(k * c.src + j * b.src + i * a.src,
              k * c.dst + j * b.dst + i * a.dst);
      }
    }
  }
}

// Copies a tile whose loops[0] is contiguous on both sides. With `stream`, long
// or aligned runs bypass the cache; call FinishStreaming after the last tile.
void CopyRuns(const Tile& tile, const std::byte* src, std::byte* dst,
              bool stream);
void FinishStreaming();

// Copies a tile whose loops[0] is contiguous in the destination and whose
// loops[1] is contiguous in the source. It may read, and ignore, other bytes
// from `src` up to `src_end`. `stream` is as for CopyRuns, and holds for the
// columns that AreStreamedColumns accepts.
void Transpose(const Tile& tile, const std::byte* src, const std::byte* src_end,
               std::byte* dst, bool stream);

// Whether columns of `height` elements, `pitch` bytes apart, follow each other
// and are as long as those of the storage formats.
constexpr bool AreStreamedColumns(int64_t height, int width, int64_t pitch) {
  return width <= 4 && pitch == height * width &&
         (pitch == 32 || (pitch == 64 && width == 4));
}

// The part of Transpose for a side of less than 16 bytes.
void TransposeNarrow(const Tile& tile, const std::byte* src,
                     const std::byte* src_end, std::byte* dst);

// The part of Transpose that serves 3 or 9 interleaved channels. Returns false,
// having done nothing, for any other tile.
bool TransposeChannels(const Tile& tile, const std::byte* src, std::byte* dst);

// Writes each run of loops[0], contiguous in the source, as the diagonal of a
// dense square of zeros. A run must have DiagonalLength(tile.width) elements.
constexpr int DiagonalLength(int width) {
  return width == 1 ? 32 : width <= 4 ? 16 : 0;
}
void WriteDiagonals(const Tile& tile, const std::byte* src, std::byte* dst);

// Copies a tile with any strides, an element at a time.
void Gather(const Tile& tile, const std::byte* src, std::byte* dst);

}  // namespace npuref

#endif  // NPUREF_KERNELS_TILE_H_
