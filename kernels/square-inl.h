// Transposes in registers. They are built from squares of 16 by 16 bytes' worth
// of elements, because x86 interleaves within 16-byte blocks only. A 32-byte
// vector does two squares at once.

#if defined(NPUREF_KERNELS_SQUARE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef NPUREF_KERNELS_SQUARE_INL_H_
#undef NPUREF_KERNELS_SQUARE_INL_H_
#else
#define NPUREF_KERNELS_SQUARE_INL_H_
#endif

#include <array>
#include <cstdint>
#include <type_traits>

#include "hwy/highway.h"
#include "npuref/kernels/targets.h"
#include "npuref/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {

using Block = hn::FixedTag<uint8_t, 16>;
using Full = hn::FixedTag<uint8_t, kMoveBytes>;

// The most that an image has. Loops know this case at compile time, since most
// of its shuffles fall away.
inline constexpr int64_t kFewChannels = 4;

// Calls visit with an element width of up to 8 bytes as a constant.
template <typename Visit>
HWY_INLINE void WithWidth(int width, const Visit& visit) {
  if (width == 1) return visit(std::integral_constant<int, 1>());
  if (width == 2) return visit(std::integral_constant<int, 2>());
  if (width == 4) return visit(std::integral_constant<int, 4>());
  visit(std::integral_constant<int, 8>());
}

// Returns the columns of kRows rows of kWidth-byte elements, within each block
// of the vectors. It calls load(row) for each row in turn. The compiler drops
// the steps that lead only to columns that the caller does not use.
template <int kWidth, int kRows = 16 / kWidth, class D, typename LoadRow>
HWY_INLINE std::array<hn::Vec<D>, kRows> Columns(D d, const LoadRow& load,
                                                 int first = 0) {
  if constexpr (kRows == 1) {
    return {load(first)};
  } else {
    constexpr int kHalf = kRows / 2;
    const hn::Repartition<hwy::UnsignedFromSize<kWidth * kHalf>, D> pieces;
    const auto upper = Columns<kWidth, kHalf>(d, load, first);
    const auto lower = Columns<kWidth, kHalf>(d, load, first + kHalf);
    std::array<hn::Vec<D>, kRows> columns;
    NPUREF_UNROLL
    for (int i = 0; i < kHalf; ++i) {
      const auto a = hn::BitCast(pieces, upper[i]);
      const auto b = hn::BitCast(pieces, lower[i]);
      columns[2 * i] = hn::BitCast(d, hn::InterleaveLower(pieces, a, b));
      columns[2 * i + 1] = hn::BitCast(d, hn::InterleaveUpper(pieces, a, b));
    }
    return columns;
  }
}

// The same for as many rows as a vector has elements, of which only the first
// `rows` are read, and the rest are zeros. Each column is then one vector.
template <int kWidth, class D>
HWY_INLINE auto TallColumns(D d, const uint8_t* from, int64_t pitch,
                            int64_t rows = hn::MaxLanes(D()) / kWidth) {
  constexpr int kSide = 16 / kWidth;
  Ladder top(from, pitch);
  Ladder bottom(rows > kSide ? from + kSide * pitch : from, pitch);
  return Columns<kWidth>(d, [&](int i) HWY_ATTR NPUREF_INLINED {
    if (i >= rows) return hn::Zero(d);
    const auto block = hn::LoadU(Block(), top.Rung(i));
    if constexpr (hn::MaxLanes(D()) == 16) {
      return block;
    } else {
      if (i + kSide >= rows) return hn::ZeroExtendVector(d, block);
      return hn::Combine(d, hn::LoadU(Block(), bottom.Rung(i)), block);
    }
  });
}

// Stores columns [first, last).
template <class D, typename Vectors>
HWY_INLINE void StoreColumns(D d, const Vectors& columns, uint8_t* to,
                             int64_t pitch, int64_t first = 0,
                             int64_t last = 16) {
  Ladder out(to, pitch);
  NPUREF_UNROLL
  for (int i = 0; i < std::ssize(columns); ++i) {
    if (i >= last) continue;
    uint8_t* column = out.Rung(i);
    if (i >= first) hn::StoreU(columns[i], d, column);
  }
}

}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // NPUREF_KERNELS_SQUARE_INL_H_
