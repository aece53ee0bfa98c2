// Transposes are built from squares of 16 by 16 bytes' worth of elements,
// because x86 interleaves within 16-byte blocks only. A 32-byte vector does two
// squares at once, stacked (Tall) or side by side (Wide). Ragged edges redo a
// part of the square before them rather than fall to a scalar loop.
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
#include "npuref/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace {

template <typename T>
class Transposer {
 public:
  static void Run(const Tile& tile, const uint8_t* src, const uint8_t* src_end,
                  uint8_t* dst) {
    const Transposer self(tile, src_end);
    const auto each = [&](const auto& plane)
                          HWY_ATTR { ForEachPlane(tile, src, dst, plane); };
    if (self.height_ < kSide || self.columns_ < kSide) {
      each([&](auto* from, auto* to) HWY_ATTR { self.Narrow(from, to); });
    } else if (tile.pad != 0) {
      each([&](auto* from, auto* to) HWY_ATTR { self.Padded(from, to); });
    } else {
      each([&](auto* from, auto* to) HWY_ATTR { self.Dense(from, to); });
    }
  }

 private:
  static constexpr int64_t kWidth = sizeof(T);
  static constexpr int kSide = 16 / kWidth;
  static constexpr int kLanes = kMoveBytes / kWidth;
  using Block = hn::FixedTag<T, kSide>;
  using Full = hn::FixedTag<T, kLanes>;

  Transposer(const Tile& tile, const uint8_t* src_end)
      : rows_(tile.loops[0].extent),
        height_(rows_ + tile.pad),
        columns_(tile.loops[1].extent),
        row_pitch_(tile.loops[0].src),
        column_pitch_(tile.loops[1].dst),
        src_end_(src_end) {}

  template <class D>
  static HWY_INLINE auto Load(D d, const uint8_t* from) {
    return hn::BitCast(d, hn::LoadU(hn::Repartition<uint8_t, D>(), from));
  }

  template <class V>
  static HWY_INLINE void Store(V v, uint8_t* to) {
    const hn::Repartition<uint8_t, hn::DFromV<V>> bytes;
    hn::StoreU(hn::BitCast(bytes, v), bytes, to);
  }

  // Transposes each 16-byte block of the vectors. The compiler drops the steps
  // that lead only to vectors that the caller does not use.
  template <class D>
  static HWY_INLINE void Shuffle(D d, hn::Vec<D> (&v)[kSide]) {
    NPUREF_UNROLL
    for (int round = 1; round < kSide; round *= 2) {
      hn::Vec<D> next[kSide];
      NPUREF_UNROLL
      for (int i = 0; i < kSide / 2; ++i) {
        next[2 * i] = hn::InterleaveLower(d, v[i], v[i + kSide / 2]);
        next[2 * i + 1] = hn::InterleaveUpper(d, v[i], v[i + kSide / 2]);
      }
      NPUREF_UNROLL
      for (int i = 0; i < kSide; ++i) v[i] = next[i];
    }
  }

  // Moves as many rows as `d` has lanes, of which load(i) gives one block each,
  // and stores columns [first, last) of them.
  template <class D, typename LoadRow>
  HWY_INLINE void Tall(D d, const LoadRow& load, uint8_t* to, int64_t first = 0,
                       int64_t last = kSide) const {
    hn::Vec<D> v[kSide];
    NPUREF_UNROLL
    for (int i = 0; i < kSide; ++i) {
      if constexpr (hn::MaxLanes(D()) == kSide) {
        v[i] = load(i);
      } else {
        v[i] = hn::Combine(d, load(i + kSide), load(i));
      }
    }
    Shuffle(d, v);
    NPUREF_UNROLL
    for (int i = 0; i < kSide; ++i) {
      if (i >= first && i < last) Store(v[i], to + i * column_pitch_);
    }
  }

  // Moves kSide rows by kLanes columns.
  HWY_INLINE void Wide(const uint8_t* from, uint8_t* to) const {
    hn::Vec<Full> v[kSide];
    NPUREF_UNROLL
    for (int i = 0; i < kSide; ++i) v[i] = Load(Full(), from + i * row_pitch_);
    Shuffle(Full(), v);
    NPUREF_UNROLL
    for (int i = 0; i < kSide; ++i) {
      if constexpr (kLanes == kSide) {
        Store(v[i], to + i * column_pitch_);
      } else {
        Store(hn::LowerHalf(Block(), v[i]), to + i * column_pitch_);
        Store(hn::UpperHalf(Block(), v[i]), to + (i + kSide) * column_pitch_);
      }
    }
  }

  // Moves every column of a band of as many rows as `d` has lanes.
  // load(i, offset) gives the block at that byte offset in the band's row i.
  template <class D, typename LoadRow>
  HWY_INLINE void Band(D d, const LoadRow& load, uint8_t* to) const {
    const auto square = [&](int64_t column, int first) HWY_ATTR
        __attribute__((always_inline)) {
          Tall(
              d, [&](int i) HWY_ATTR { return load(i, column * kWidth); },
              to + column * column_pitch_, first);
        };
    // 5x5 filters and 7x7 planes leave one column over.
    const int64_t single = columns_ % kSide == 1 ? 1 : 0;
    const int64_t end = columns_ - single;
    for (int64_t column = 0; column < end; column += kSide) {
      square(std::min(column, end - kSide), 0);
    }
    if (single != 0) square(columns_ - kSide, kSide - 1);
  }

  template <class D>
  HWY_INLINE void DenseBand(D d, const uint8_t* from, uint8_t* to) const {
    const int64_t pitch = row_pitch_;
    Band(
        d,
        [=](int i, int64_t offset)
            HWY_ATTR { return Load(Block(), from + offset + i * pitch); },
        to);
  }

  // Moves every column of kSide rows.
  HWY_INLINE void HalfBand(const uint8_t* from, uint8_t* to) const {
    if (columns_ < kLanes) return DenseBand(Block(), from, to);
    for (int64_t next = 0; next < columns_; next += kLanes) {
      const int64_t column = std::min(next, columns_ - kLanes);
      Wide(from + column * kWidth, to + column * column_pitch_);
    }
  }

  HWY_INLINE void Dense(const uint8_t* from, uint8_t* to) const {
    int64_t row = 0;
    for (; row + kLanes <= rows_; row += kLanes) {
      DenseBand(Full(), from + row * row_pitch_, to + row * kWidth);
    }
    for (; row + 1 < rows_; row += kSide) {
      const int64_t first = std::min(row, rows_ - kSide);
      HalfBand(from + first * row_pitch_, to + first * kWidth);
    }
    if (row + 1 == rows_) SingleRow(from + row * row_pitch_, to + row * kWidth);
  }

  HWY_INLINE void SingleRow(const uint8_t* from, uint8_t* to) const {
#pragma clang loop vectorize(disable) unroll_count(8)
    for (int64_t column = 0; column < columns_; ++column) {
      std::memcpy(to + column * column_pitch_, from + column * kWidth, kWidth);
    }
  }

  // A band in which only the first `rows` rows, at most kRows, are not padding.
  template <int kRows, class D>
  HWY_INLINE void PaddedBand(D d, const uint8_t* from, int64_t rows,
                             uint8_t* to) const {
    const int64_t pitch = row_pitch_;
    Band(
        d,
        [=](int i, int64_t offset) HWY_ATTR {
          return i < kRows && i < rows
                     ? Load(Block(), from + offset + i * pitch)
                     : hn::Zero(Block());
        },
        to);
  }

  HWY_INLINE void Padded(const uint8_t* from, uint8_t* to) const {
    const int64_t step = height_ >= kLanes ? kLanes : kSide;
    for (int64_t next = 0; next < height_; next += step) {
      const int64_t row = std::min(next, height_ - step);
      const uint8_t* band = from + std::min(row, rows_ - 1) * row_pitch_;
      if (step != kLanes) {
        PaddedBand<kSide>(Block(), band, rows_ - row, to + row * kWidth);
      } else if (rows_ - row <= 4) {  // Images: most shuffles fall away.
        PaddedBand<4>(Full(), band, rows_ - row, to + row * kWidth);
      } else {
        PaddedBand<kLanes>(Full(), band, rows_ - row, to + row * kWidth);
      }
    }
  }

  // A block from a row that may be shorter than one.
  HWY_INLINE auto LoadShort(const uint8_t* from) const {
    if (HWY_LIKELY(src_end_ - from >= 16)) return Load(Block(), from);
    uint8_t copy[16] = {};
    CopyShort(from, src_end_ - from, copy);
    return Load(Block(), copy);
  }

  // Moves a plane with fewer than kSide rows or columns.
  HWY_INLINE void Narrow(const uint8_t* from, uint8_t* to) const {
    if (height_ < kSide) return FewRows(from, to);
    int64_t row = 0;
    const uint8_t* last_row = from + (rows_ - 1) * row_pitch_;
    // Up to kSide rows at the end may be too close to it to load a block.
    const int64_t safe = src_end_ - last_row >= 16 ? rows_ : rows_ - kSide;
    for (; row + kLanes <= safe; row += kLanes) {
      const uint8_t* band = from + row * row_pitch_;
      const auto load = [&](int i) HWY_ATTR {
        return Load(Block(), band + i * row_pitch_);
      };
      if (columns_ <= 4) {
        Tall(Full(), load, to + row * kWidth, 0,
             std::min<int64_t>(columns_, 4));
      } else {
        Tall(Full(), load, to + row * kWidth, 0, columns_);
      }
    }
    for (; row < height_; row += kSide) {
      const int64_t first = std::min(row, height_ - kSide);
      Tall(
          Block(),
          [&](int i) HWY_ATTR {
            return first + i < rows_
                       ? LoadShort(from + (first + i) * row_pitch_)
                       : hn::Zero(Block());
          },
          to + first * kWidth, 0, columns_);
    }
  }

  HWY_INLINE void FewRows(const uint8_t* from, uint8_t* to) const {
    const int64_t size = height_ * kWidth;
    // Where columns follow each other, a whole block may be stored: what spills
    // over is overwritten by the next columns.
    const int64_t spilling = column_pitch_ == size ? columns_ - 16 / size : 0;
    for (int64_t column = 0; column < columns_; column += kSide) {
      hn::Vec<Block> v[kSide];
      NPUREF_UNROLL
      for (int i = 0; i < kSide; ++i) {
        v[i] = i < rows_ ? LoadShort(from + i * row_pitch_ + column * kWidth)
                         : hn::Zero(Block());
      }
      Shuffle(Block(), v);
      uint8_t* out = to + column * column_pitch_;
      if (column + kSide <= spilling) {
        NPUREF_UNROLL
        for (int i = 0; i < kSide; ++i) Store(v[i], out + i * size);
        continue;
      }
      uint8_t square[kSide][16];
      NPUREF_UNROLL
      for (int i = 0; i < kSide; ++i) Store(v[i], square[i]);
      for (int64_t i = 0; i < kSide && column + i < columns_; ++i) {
        CopyShort(square[i], size, out + i * column_pitch_);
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

void TransposeTile(const Tile& tile, const uint8_t* src, const uint8_t* src_end,
                   uint8_t* dst) {
  switch (tile.width) {
    case 1:
      return Transposer<uint8_t>::Run(tile, src, src_end, dst);
    case 2:
      return Transposer<uint16_t>::Run(tile, src, src_end, dst);
    case 4:
      return Transposer<uint32_t>::Run(tile, src, src_end, dst);
    default:
      return Transposer<uint64_t>::Run(tile, src, src_end, dst);
  }
}

}  // namespace
}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace npuref {

HWY_EXPORT(TransposeTile);

void Transpose(const Tile& tile, const std::byte* src, const std::byte* src_end,
               std::byte* dst) {
  if (tile.width == 16) return Gather(tile, src, dst);
  if (TransposeChannels(tile, src, dst)) return;
  HWY_DYNAMIC_DISPATCH(TransposeTile)(tile,
                                      reinterpret_cast<const uint8_t*>(src),
                                      reinterpret_cast<const uint8_t*>(src_end),
                                      reinterpret_cast<uint8_t*>(dst));
}

}  // namespace npuref
#endif
