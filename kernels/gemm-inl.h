// Per-target pieces that the GEMM kernels share.

#if defined(NPUREF_KERNELS_GEMM_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef NPUREF_KERNELS_GEMM_INL_H_
#undef NPUREF_KERNELS_GEMM_INL_H_
#else
#define NPUREF_KERNELS_GEMM_INL_H_
#endif

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "hwy/cache_control.h"
#include "hwy/highway.h"
#include "npuref/base/shape.h"
#include "npuref/kernels/gemm.h"
#include "npuref/kernels/targets.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A register tile of sums leaves four registers, or eight, for the operands.
// NEON and SVE have panels of one width, so their kernels can be mixed.
inline constexpr int kTileVectors =
    HWY_MAX_BYTES >= 64 || (HWY_ARCH_ARM_A64 && HWY_MAX_BYTES == 16) ? 4 : 2;
inline constexpr int64_t kFloatLanes = HWY_MAX_BYTES / 4;
inline constexpr int64_t kPanel = kTileVectors * kFloatLanes;

// Calls visit(rows, row, column) for each register tile, with the number of
// rows as a compile-time constant. A tile's rows of A stay in the L1 cache
// while the panels of B stream past them from L2.
template <int kRows = kGemmRows, typename Visit>
HWY_INLINE void ForEachTile(const GemmBlock& block, const Visit& visit,
                            int64_t row = 0) {
  for (; row + kRows <= block.m; row += kRows) {
    // One or two rows alone have too few sums to hide an addition's latency.
    const int64_t left = block.m - row;
    if (kRows > 4 && (left == kGemmRows + 1 || left == kGemmRows + 2)) break;
    for (int64_t column = 0; column < block.n; column += kPanel) {
      visit(std::integral_constant<int, kRows>(), row, column);
    }
  }
  if constexpr (kRows > 1) ForEachTile<kRows - 1>(block, visit, row);
}

// Which NaN an instruction passes on depends on the order of its operands.
template <typename V>
HWY_INLINE V WithOneNan(V sum) {
  return hn::IfThenElse(hn::IsNaN(sum), hn::Set(hn::DFromV<V>(), NAN), sum);
}

// a * b + sum in float32, rounded once.
#if HWY_NATIVE_FMA
template <typename V>
HWY_INLINE V Fused(V a, V b, V sum) {
  return hn::MulAdd(a, b, sum);
}
#else
// Without the instruction, Highway's MulAdd would round twice. Inlined, these
// calls would be a sixth of the embedded library.
template <typename V>
HWY_NOINLINE V Fused(V a, V b, V sum) {
  const hn::DFromV<V> d;
  float lanes[3][kFloatLanes];
  hn::StoreU(a, d, lanes[0]);
  hn::StoreU(b, d, lanes[1]);
  hn::StoreU(sum, d, lanes[2]);
  for (int i = 0; i < kFloatLanes; ++i)
    lanes[2][i] = std::fma(lanes[0][i], lanes[1][i], lanes[2][i]);
  return hn::LoadU(d, lanes[2]);
}
#endif

// The sums of kRows rows by kTileVectors vectors, in registers.
template <typename T, int kRows>
struct RegisterTile {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr int64_t kLanes = hn::MaxLanes(D());

  // Calls visit(sum, row, column) for each vector.
  template <typename Visit>
  HWY_INLINE void ForEach(const Visit& visit) {
    NPUREF_UNROLL
    for (int row = 0; row < kRows; ++row) {
      NPUREF_UNROLL
      for (int j = 0; j < kTileVectors; ++j) {
#if HWY_TARGET_IS_SVE
        V sum = hn::LoadU(D(), sums[row * kTileVectors + j]);
        visit(sum, row, j * kLanes);
        hn::StoreU(sum, D(), sums[row * kTileVectors + j]);
#else
        visit(sums[row][j], row, j * kLanes);
#endif
      }
    }
  }

  HWY_INLINE void Load(const T* start, int64_t pitch) {
    ForEach([=](V& sum, int row, int64_t column) HWY_ATTR {
      const T* from = start + row * pitch + column;
      sum = hn::LoadU(D(), from);
      hwy::Prefetch(from + kTileVectors * kLanes);
    });
  }

  static HWY_INLINE V Broadcast(const T& value) {
#if HWY_TARGET == HWY_AVX2
    if constexpr (std::is_integral_v<T>) {
      // On Zen the integer broadcast takes a vector port, and the float one
      // none.
      V lanes;
      asm("vbroadcastss %1, %0" : "=x"(lanes.raw) : "m"(value));
      return lanes;
    }
#endif
    return hn::Set(D(), value);
  }

#if HWY_TARGET_IS_SVE
  // SVE has no arrays of vectors. The sums wait in memory, and are a pack of
  // arguments while the loop runs.
  template <typename Step, int... kIndex, typename... Sum>
  HWY_INLINE void AccumulatePack(const T* a, int64_t a_pitch, const T* b,
                                 int64_t depth, const Step& step,
                                 std::integer_sequence<int, kIndex...>,
                                 Sum... sum) {
    for (int64_t k = 0; k < depth; ++k, b += kPanel) {
      ((sum = step(Broadcast(a[kIndex / kTileVectors * a_pitch + k]),
                   hn::LoadU(D(), b + kIndex % kTileVectors * kLanes), sum)),
       ...);
    }
    (hn::StoreU(sum, D(), sums[kIndex]), ...);
  }

  template <typename Step>
  HWY_INLINE void Accumulate(const T* a, int64_t a_pitch, const T* b,
                             int64_t depth, const Step& step) {
    [&]<int... kIndex>(std::integer_sequence<int, kIndex...> all) HWY_ATTR {
      AccumulatePack(a, a_pitch, b, depth, step, all,
                     hn::LoadU(D(), sums[kIndex])...);
    }(std::make_integer_sequence<int, kRows * kTileVectors>());
  }

  T sums[kRows * kTileVectors][kLanes] = {};
#else
  // For k rising, sum = step(a[row][k], b[k][column], sum).
  template <typename Step>
  HWY_INLINE void Accumulate(const T* a, int64_t a_pitch, const T* b,
                             int64_t depth, const Step& step) {
#pragma clang loop unroll_count(4)
    for (int64_t k = 0; k < depth; ++k) {
      V columns[kTileVectors];
      NPUREF_UNROLL
      for (int j = 0; j < kTileVectors; ++j)
        columns[j] = hn::LoadU(D(), b + k * kPanel + j * kLanes);
      NPUREF_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const V factor = Broadcast(a[row * a_pitch + k]);
        NPUREF_UNROLL
        for (int j = 0; j < kTileVectors; ++j)
          sums[row][j] = step(factor, columns[j], sums[row][j]);
      }
    }
  }

  V sums[kRows][kTileVectors];
#endif
};

// The smallest and the largest binary exponent among nonzero floats. Subnormals
// count as -127, and infinities and NaN as 128. Empty if all are zero.
struct ExponentRange {
  static HWY_INLINE ExponentRange Of(const float* values, int64_t count) {
    const hn::ScalableTag<uint32_t> d;
    auto largest = hn::Zero(d);
    auto smallest = hn::Set(d, ~0U);  // Less 1, which sends zero to the top.
    const auto see = [&](auto bits) HWY_ATTR {
      const auto size = hn::ShiftLeft<1>(hn::BitCast(d, bits));
      largest = hn::Max(largest, size);
      smallest = hn::Min(smallest, hn::Sub(size, hn::Set(d, 1)));
    };
    const hn::ScalableTag<float> f;
    int64_t i = 0;
    for (; i + kFloatLanes <= count; i += kFloatLanes)
      see(hn::LoadU(f, values + i));
    if (i < count) see(hn::LoadN(f, values + i, count - i));
    const uint32_t top = hn::ReduceMax(d, largest);
    if (top == 0) return {};
    return {static_cast<int>((hn::ReduceMin(d, smallest) + 1) >> 24) - 127,
            static_cast<int>(top >> 24) - 127};
  }

  static HWY_INLINE ExponentRange Union(const ExponentRange* ranges,
                                        int count) {
    ExponentRange all;
    for (int i = 0; i < count; ++i) {
      all = {std::min(all.lowest, ranges[i].lowest),
             std::max(all.highest, ranges[i].highest)};
    }
    return all;
  }

  int lowest = 128;
  int highest = -127;
};

// Prepared scratch that starts with a range for each of `lines` rows or
// columns. Of B's, only the first of each panel is used.
template <typename T>
struct Prepared {
  Prepared(std::byte* scratch, int64_t lines)
      : ranges(reinterpret_cast<ExponentRange*>(scratch)),
        values(reinterpret_cast<T*>(scratch + RoundUp(lines * 8, 64))) {}

  ExponentRange* ranges;
  T* values;
};

// Fills prepared scratch from packed floats: derive(from, count, to) gets each
// row of A, or each panel of B.
template <typename T, typename Derive>
HWY_INLINE void PrepareRows(const GemmBlock& block, const Derive& derive) {
  const Prepared<T> out(block.a_prepared, block.m);
  for (int64_t row = 0; row < block.m; ++row) {
    const float* values =
        reinterpret_cast<const float*>(block.a) + row * block.a_pitch;
    out.ranges[row] = ExponentRange::Of(values, block.k);
    derive(values, block.k, out.values + row * block.k);
  }
}

template <typename T, typename Derive>
HWY_INLINE void PreparePanels(const GemmBlock& block, const Derive& derive) {
  const Prepared<T> out(block.b_prepared, block.n);
  for (int64_t column = 0; column < block.n; column += kPanel) {
    const float* values =
        reinterpret_cast<const float*>(block.b) + column * block.k;
    out.ranges[column] = ExponentRange::Of(values, block.k * kPanel);
    derive(values, block.k * kPanel, out.values + column * block.k);
  }
}

}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // NPUREF_KERNELS_GEMM_INL_H_
