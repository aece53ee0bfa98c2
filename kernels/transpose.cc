// Transposes of planes that hold at least one square. Ragged edges redo a part
// of the square before them rather than fall to a scalar loop.
//
// A "row" is contiguous in the source, and a "column" in the destination.

#include <algorithm>
#include <cstring>

#include "npuref/kernels/targets.h"
#include "npuref/kernels/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/transpose.cc"
#include "hwy/foreach_target.h"  // Must precede highway.h.

#include "hwy/highway.h"
#include "npuref/kernels/square-inl.h"
#include "npuref/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace {

template <int kWidth>
class Transposer {
 public:
  static void Run(const Tile& tile, const uint8_t* src, uint8_t* dst,
                  bool stream) {
    if constexpr (kMoveBytes == 32 && kWidth <= 4) {
      const int64_t pitch = tile.loops[1].dst;
      if (stream && StartsAligned(tile, dst, 16) &&
          AreStreamedColumns(tile.loops[0].extent + tile.pad, kWidth, pitch)) {
        if constexpr (kWidth == 4) {
          if (pitch == 64)
            return Each<&Transposer::Streamed<2>>(tile, src, dst);
        }
        return Each<&Transposer::Streamed<1>>(tile, src, dst);
      }
    }
    if (tile.pad != 0) return Each<&Transposer::Padded>(tile, src, dst);
    Each<&Transposer::Dense>(tile, src, dst);
  }

 private:
  static constexpr int kSide = 16 / kWidth;
  static constexpr int kLanes = kMoveBytes / kWidth;

  // Inlined into one function, the loops would spill each other's registers.
  template <auto kMovePlane>
  static HWY_NOINLINE void Each(const Tile& tile, const uint8_t* src,
                                uint8_t* dst) {
    Transposer self(tile);
    ForEachPlane(tile, src, dst,
                 [&](const uint8_t* from, uint8_t* to) HWY_ATTR NPUREF_INLINED {
                   self.next_plane_.Follow(from);
                   (self.*kMovePlane)(from, to);
                 });
  }

  HWY_INLINE explicit Transposer(const Tile& tile)
      : rows_(tile.loops[0].extent),
        height_(rows_ + tile.pad),
        columns_(tile.loops[1].extent),
        row_pitch_(tile.loops[0].src),
        column_pitch_(tile.loops[1].dst),
        next_plane_(tile) {}

  // Calls move(column, first) for squares that cover the columns. Those of a
  // square before `first` are done already.
  template <typename Move>
  HWY_INLINE void ForEachSquare(const Move& move) const {
    int64_t column = 0;
    for (; column + kSide <= columns_; column += kSide) move(column, 0);
    // 5x5 filters and 7x7 planes leave one column over.
    if (column + 1 == columns_) {
      move(columns_ - kSide, kSide - 1);
    } else if (column != columns_) {
      move(columns_ - kSide, column + kSide - columns_);
    }
  }

  // Moves every column of as many rows as a vector has elements.
  template <class D>
  HWY_INLINE void Band(D d, const uint8_t* from, uint8_t* to,
                       int64_t rows = hn::MaxLanes(D()) / kWidth) {
    ForEachSquare([&](int64_t column, int64_t first) HWY_ATTR NPUREF_INLINED {
      next_plane_.Fetch<kSide * hn::MaxLanes(D())>();
      StoreColumns(
          d, TallColumns<kWidth>(d, from + column * kWidth, row_pitch_, rows),
          to + column * column_pitch_, column_pitch_, first);
    });
  }

  // Moves every column of kSide rows, with two squares side by side if it can.
  HWY_INLINE void HalfBand(const uint8_t* from, uint8_t* to) {
    if (kLanes == kSide || columns_ < kLanes) return Band(Block(), from, to);
    for (int64_t next = 0; next < columns_; next += kLanes) {
      const int64_t column = std::min(next, columns_ - kLanes);
      TwoSquares(from + column * kWidth, to + column * column_pitch_);
    }
  }

  HWY_INLINE void TwoSquares(const uint8_t* from, uint8_t* to) const {
    if constexpr (kLanes != kSide) {
      Ladder in(from, row_pitch_);
      const auto both =
          Columns<kWidth>(Full(), [&](int i) HWY_ATTR NPUREF_INLINED {
            return hn::LoadU(Full(), in.Rung(i));
          });
      Ladder left(to, column_pitch_);
      Ladder right(to + kSide * column_pitch_, column_pitch_);
      NPUREF_UNROLL
      for (int i = 0; i < kSide; ++i) {
        hn::StoreU(hn::LowerHalf(Block(), both[i]), Block(), left.Rung(i));
        hn::StoreU(hn::UpperHalf(Block(), both[i]), Block(), right.Rung(i));
      }
    }
  }

  HWY_INLINE void SingleRow(const uint8_t* from, uint8_t* to) const {
#pragma clang loop vectorize(disable) unroll_count(8)
    for (int64_t column = 0; column < columns_; ++column) {
      std::memcpy(to + column * column_pitch_, from + column * kWidth, kWidth);
    }
  }

  HWY_INLINE void Dense(const uint8_t* from, uint8_t* to) {
    // The next tile has the next line of each row.
    const bool strip = columns_ * kWidth == kLine && row_pitch_ > kLine;
    int64_t row = 0;
    for (; row + kLanes <= rows_; row += kLanes) {
      const uint8_t* band = from + row * row_pitch_;
      if (strip) {
        for (int i = 0; i < kLanes; ++i)
          Prefetch<1>(band + i * row_pitch_, 2 * kLine - 1);
      }
      Band(Full(), band, to + row * kWidth);
    }
    for (; row + 1 < rows_; row += kSide) {
      const int64_t first = std::min(row, rows_ - kSide);
      HalfBand(from + first * row_pitch_, to + first * kWidth);
    }
    if (row + 1 == rows_) SingleRow(from + row * row_pitch_, to + row * kWidth);
  }

  HWY_INLINE void Padded(const uint8_t* from, uint8_t* to) {
    const int64_t step = height_ >= kLanes ? kLanes : kSide;
    for (int64_t next = 0; next < height_; next += step) {
      const int64_t row = std::min(next, height_ - step);
      const uint8_t* band = from + std::min(row, rows_ - 1) * row_pitch_;
      const int64_t rows = rows_ - row;
      if (step != kLanes) {
        Band(Block(), band, to + row * kWidth, rows);
      } else if (rows <= kFewChannels) {
        Band(Full(), band, to + row * kWidth, std::min(rows, kFewChannels));
      } else {
        Band(Full(), band, to + row * kWidth, rows);
      }
    }
  }

  // Each column is kBands vectors, and follows the one before it.
  template <int kBands>
  HWY_INLINE void Streamed(const uint8_t* from, uint8_t* to) {
    const auto move = [&](int64_t rows) HWY_ATTR NPUREF_INLINED {
      ForEachSquare([&](int64_t column, int64_t first) HWY_ATTR NPUREF_INLINED {
        next_plane_.Fetch<kSide * kBands * kMoveBytes>();
        std::array<hn::Vec<Full>, kSide> bands[kBands];
        NPUREF_UNROLL
        for (int band = 0; band < kBands; ++band) {
          const int64_t row = band * kLanes;
          bands[band] = TallColumns<kWidth>(
              Full(),
              from + column * kWidth + (row < rows ? row : 0) * row_pitch_,
              row_pitch_, rows - row);
        }
        NPUREF_UNROLL
        for (int i = 0; i < kSide * kBands; ++i) {
          if (i / kBands < first) continue;
          StreamBlocks(bands[i % kBands][i / kBands],
                       to + (column * kBands + i) * kMoveBytes);
        }
      });
    };
    if (rows_ == height_) return move(kBands * kLanes);
    if (rows_ <= kFewChannels) return move(std::min(rows_, kFewChannels));
    move(rows_);
  }

  const int64_t rows_;
  const int64_t height_;  // Rows, padding included.
  const int64_t columns_;
  const int64_t row_pitch_;
  const int64_t column_pitch_;
  NextPlane next_plane_;
};

void TransposeTile(const Tile& tile, const uint8_t* src, uint8_t* dst,
                   bool stream) {
  WithWidth(tile.width, [&](auto width) HWY_ATTR {
    Transposer<width>::Run(tile, src, dst, stream);
  });
}

}  // namespace
}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace npuref {

HWY_EXPORT(TransposeTile);

void Transpose(const Tile& tile, const std::byte* src, const std::byte* src_end,
               std::byte* dst, bool stream) {
  if (tile.width == 16) return Gather(tile, src, dst);
  if (TransposeChannels(tile, src, dst)) return;
  const int64_t shorter =
      std::min(tile.loops[0].extent + tile.pad, tile.loops[1].extent);
  if (shorter * tile.width < 16)
    return TransposeNarrow(tile, src, src_end, dst);
  HWY_DYNAMIC_DISPATCH(TransposeTile)(tile,
                                      reinterpret_cast<const uint8_t*>(src),
                                      reinterpret_cast<uint8_t*>(dst), stream);
}

}  // namespace npuref
#endif
