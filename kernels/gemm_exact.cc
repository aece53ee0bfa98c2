// The exact unit. A product of two float32 is exact in float64, and so is a run
// of them whose bits, from the largest to the smallest, span at most 53. Each
// tile sums runs as long as its operands' exponents allow, and adds them to a
// pair of float64 by error-free steps.

#define NPUREF_WITH_SVE

#include <cmath>

#include "npuref/kernels/gemm.h"
#include "npuref/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm_exact.cc"
#include "hwy/foreach_target.h"  // Must precede highway.h.

#include "hwy/highway.h"
#include "npuref/kernels/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<double>;
using V = hn::Vec<D>;

HWY_INLINE void Widen(const float* from, int64_t count, double* to) {
  for (int64_t i = 0; i < count; ++i) to[i] = from[i];
}

void PrepareA(const Arithmetic& /*arithmetic*/, const GemmBlock& block) {
  PrepareRows<double>(block, Widen);
}
void PrepareB(const Arithmetic& /*arithmetic*/, const GemmBlock& block) {
  PreparePanels<double>(block, Widen);
}

// The bits from above the largest value down to the last place of the smallest.
int Span(const ExponentRange& range, const Precision& precision) {
  const int last_place =
      std::max(range.lowest, precision.min_exponent) - precision.fraction_bits;
  return std::max(range.highest, precision.min_exponent) + 1 - last_place;
}

// Knuth's TwoSum: sets sum += x, and returns exactly what that rounded off.
HWY_INLINE V AddExactly(V& sum, V x) {
  const V before = sum;
  sum = hn::Add(before, x);
  const V taken = hn::Sub(sum, before);
  return hn::Add(hn::Sub(before, hn::Sub(sum, taken)), hn::Sub(x, taken));
}

template <int kRows>
HWY_NOINLINE void MultiplyTile(const Arithmetic& arithmetic,
                               const GemmBlock& block, int64_t row,
                               int64_t column) {
  const Prepared<double> a(block.a_prepared, block.m);
  const Prepared<double> b(block.b_prepared, block.n);
  const int spare =
      53 - Span(ExponentRange::Union(a.ranges + row, kRows), arithmetic.a) -
      Span(b.ranges[column], arithmetic.b);
  const int64_t run = int64_t{1} << std::clamp(spare, 0, 30);
  const int64_t pitch = block.sums_pitch;
  // A vector of float64 is half as wide, so a panel takes two tiles.
  for (const int64_t half : {int64_t{0}, kPanel / 2}) {
    const double* start = reinterpret_cast<const double*>(block.start) +
                          row * block.start_pitch + column + half;
    int64_t start_pitch = block.start_pitch;
    double* sums =
        reinterpret_cast<double*>(block.sums) + row * pitch + column + half;
    for (int64_t k = 0; k < block.k; k += run) {
      RegisterTile<double, kRows> tile;
      tile.ForEach([](V& sum, int, int64_t) { sum = hn::Zero(D()); });
      // Nothing rounds here, so it does not matter whether MulAdd is fused.
      tile.Accumulate(a.values + row * block.k + k, block.k,
                      b.values + column * block.k + k * kPanel + half,
                      std::min(run, block.k - k),
                      [](V x, V y, V sum) { return hn::MulAdd(x, y, sum); });
      tile.ForEach([=](V sum, int i, int64_t j) {
        V high = hn::LoadU(D(), start + i * start_pitch + j);
        V low = hn::LoadU(D(), start + i * start_pitch + j + pitch / 2);
        const V lost = AddExactly(low, AddExactly(high, sum));
        hn::StoreU(high, D(), sums + i * pitch + j);
        hn::StoreU(
            hn::IfThenElse(hn::Eq(lost, hn::Zero(D())), low, hn::Set(D(), NAN)),
            D(), sums + i * pitch + j + pitch / 2);
      });
      start = sums;
      start_pitch = pitch;
    }
  }
}

void Multiply(const Arithmetic& arithmetic, const GemmBlock& block) {
  ForEachTile(block, [&](auto rows, int64_t row, int64_t column) {
    MultiplyTile<rows>(arithmetic, block, row, column);
  });
}

}  // namespace
}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace npuref {

HWY_EXPORT(PrepareA);
HWY_EXPORT(PrepareB);
HWY_EXPORT(Multiply);

GemmKernel ExactKernel() {
  return {.prepare_a = HWY_DYNAMIC_POINTER(PrepareA),
          .prepare_b = HWY_DYNAMIC_POINTER(PrepareB),
          .multiply = HWY_DYNAMIC_POINTER(Multiply),
          .prepared_width = 8};
}

}  // namespace npuref
#endif
