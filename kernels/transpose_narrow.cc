// Transposes of planes with fewer rows or columns than a square. Rows are still
// loaded as whole blocks, wherever the source's end allows.

#include <algorithm>

#include "npuref/kernels/targets.h"
#include "npuref/kernels/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/transpose_narrow.cc"
#include "hwy/foreach_target.h"  // Must precede highway.h.

#include "hwy/highway.h"
#include "npuref/kernels/square-inl.h"
#include "npuref/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace {

template <int kWidth>
class NarrowTransposer {
 public:
  static HWY_NOINLINE void Run(const Tile& tile, const uint8_t* src,
                               const uint8_t* src_end, uint8_t* dst) {
    const NarrowTransposer self(tile, src_end);
    ForEachPlane(tile, src, dst,
                 [&](const uint8_t* from, uint8_t* to) HWY_ATTR {
                   if (self.height_ < kSide) return self.FewRows(from, to);
                   self.FewColumns(from, to);
                 });
  }

 private:
  static constexpr int kSide = 16 / kWidth;
  static constexpr int kLanes = kMoveBytes / kWidth;

  NarrowTransposer(const Tile& tile, const uint8_t* src_end)
      : rows_(tile.loops[0].extent),
        height_(rows_ + tile.pad),
        columns_(tile.loops[1].extent),
        row_pitch_(tile.loops[0].src),
        column_pitch_(tile.loops[1].dst),
        src_end_(src_end) {}

  // A block from a row that may be shorter than one.
  HWY_INLINE auto LoadShort(const uint8_t* from) const {
    if (HWY_LIKELY(src_end_ - from >= 16)) return hn::LoadU(Block(), from);
    uint8_t copy[16] = {};
    CopyShort(from, src_end_ - from, copy);
    return hn::LoadU(Block(), copy);
  }

  // The columns of one square, which may reach past the plane's edges.
  HWY_INLINE auto EdgeSquare(const uint8_t* from, int64_t row,
                             int64_t column) const {
    return Columns<kWidth>(Block(), [&](int i) HWY_ATTR NPUREF_INLINED {
      return row + i < rows_
                 ? LoadShort(from + (row + i) * row_pitch_ + column * kWidth)
                 : hn::Zero(Block());
    });
  }

  HWY_INLINE void FewColumns(const uint8_t* from, uint8_t* to) const {
    const uint8_t* last_row = from + (rows_ - 1) * row_pitch_;
    // Up to kSide rows at the end may be too close to it to load a block.
    const int64_t safe = src_end_ - last_row >= 16 ? rows_ : rows_ - kSide;
    int64_t row = 0;
    const auto bands = [&](int64_t columns) HWY_ATTR NPUREF_INLINED {
      for (; row + kLanes <= safe; row += kLanes) {
        StoreColumns(
            Full(),
            TallColumns<kWidth>(Full(), from + row * row_pitch_, row_pitch_),
            to + row * kWidth, column_pitch_, 0, columns);
      }
    };
    if (columns_ <= kFewChannels) {
      bands(std::min(columns_, kFewChannels));
    } else {
      bands(columns_);
    }
    for (; row < height_; row += kSide) {
      const int64_t first = std::min(row, height_ - kSide);
      StoreColumns(Block(), EdgeSquare(from, first, 0), to + first * kWidth,
                   column_pitch_, 0, columns_);
    }
  }

  HWY_INLINE void FewRows(const uint8_t* from, uint8_t* to) const {
    const int64_t size = height_ * kWidth;
    // Where columns follow each other, a whole block may be stored: what spills
    // over is overwritten by the next columns.
    const int64_t spilling = column_pitch_ == size ? columns_ - 16 / size : 0;
    for (int64_t column = 0; column < columns_; column += kSide) {
      const auto columns = EdgeSquare(from, 0, column);
      uint8_t* out = to + column * column_pitch_;
      if (column + kSide <= spilling) {
        StoreColumns(Block(), columns, out, size);
        continue;
      }
      uint8_t square[kSide * 16];
      StoreColumns(Block(), columns, square, 16);
      for (int64_t i = 0; i < kSide && column + i < columns_; ++i) {
        CopyShort(square + 16 * i, size, out + i * column_pitch_);
      }
    }
  }

  const int64_t rows_;
  const int64_t height_;  // Rows, padding included.
  const int64_t columns_;
  const int64_t row_pitch_;
  const int64_t column_pitch_;
  const uint8_t* const src_end_;
};

void NarrowTile(const Tile& tile, const uint8_t* src, const uint8_t* src_end,
                uint8_t* dst) {
  WithWidth(tile.width, [&](auto width) HWY_ATTR {
    NarrowTransposer<width>::Run(tile, src, src_end, dst);
  });
}

}  // namespace
}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace npuref {

HWY_EXPORT(NarrowTile);

void TransposeNarrow(const Tile& tile, const std::byte* src,
                     const std::byte* src_end, std::byte* dst) {
  HWY_DYNAMIC_DISPATCH(NarrowTile)(tile, reinterpret_cast<const uint8_t*>(src),
                                   reinterpret_cast<const uint8_t*>(src_end),
                                   reinterpret_cast<uint8_t*>(dst));
}

}  // namespace npuref
#endif
