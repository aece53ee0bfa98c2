#define NPUREF_WITH_SVE

#include "npuref/kernels/gemm_float64.h"

#include "npuref/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm_float64.cc"
#include "hwy/foreach_target.h"  // Must precede highway.h.

#include "hwy/highway.h"
#include "npuref/kernels/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<double>;
using V = hn::Vec<D>;
constexpr int64_t kLanes = hn::MaxLanes(D());

// Prepared scratch: the length of each row or column, and then the values.
struct Widened {
  Widened(std::byte* scratch, int64_t lines)
      : lengths(reinterpret_cast<double*>(scratch)),
        values(lengths + RoundUp(lines, 8)) {}

  double* lengths;
  double* values;
};

// Widens one vector, and adds its squares.
HWY_INLINE void Widen(const float* from, double* to, V& squares) {
  const V wide = hn::PromoteTo(D(), hn::LoadU(hn::Rebind<float, D>(), from));
  hn::StoreU(wide, D(), to);
  squares = hn::MulAdd(wide, wide, squares);
}

void PrepareA(const Arithmetic& /*arithmetic*/, const GemmBlock& block) {
  const Widened a(block.a_prepared, block.m);
  for (int64_t row = 0; row < block.m; ++row) {
    const float* from =
        reinterpret_cast<const float*>(block.a) + row * block.a_pitch;
    double* to = a.values + row * block.k;
    V squares = hn::Zero(D());
    int64_t k = 0;
    for (; k + kLanes <= block.k; k += kLanes) Widen(from + k, to + k, squares);
    double total = hn::ReduceSum(D(), squares);
    for (; k < block.k; ++k) {
      to[k] = from[k];
      total += to[k] * to[k];
    }
    a.lengths[row] = hn::GetLane(hn::Sqrt(hn::Set(D(), total)));
  }
}

void PrepareB(const Arithmetic& /*arithmetic*/, const GemmBlock& block) {
  const Widened b(block.b_prepared, block.n);
  const auto* from = reinterpret_cast<const float*>(block.b);
  for (int64_t column = 0; column < block.n; column += kPanel) {
    double squares[kPanel] = {};
    for (int64_t i = column * block.k; i < (column + kPanel) * block.k;
         i += kPanel) {
      NPUREF_UNROLL
      for (int64_t j = 0; j < kPanel; j += kLanes) {
        V own = hn::LoadU(D(), squares + j);
        Widen(from + i + j, b.values + i + j, own);
        hn::StoreU(own, D(), squares + j);
      }
    }
    for (int64_t j = 0; j < kPanel; j += kLanes)
      hn::StoreU(hn::Sqrt(hn::LoadU(D(), squares + j)), D(),
                 b.lengths + column + j);
  }
}

// A vector of float64 is half as wide, so this is half of a panel.
template <int kRows>
HWY_NOINLINE void MultiplyTile(const GemmBlock& block, int64_t row,
                               int64_t column, int64_t half) {
  const Widened a(block.a_prepared, block.m);
  const Widened b(block.b_prepared, block.n);
  RegisterTile<double, kRows> tile;
  tile.ForEach([](V& sum, int, int64_t) { sum = hn::Zero(D()); });
  // The products are exact, so it does not matter whether MulAdd is fused.
  tile.Accumulate(a.values + row * block.k, block.k,
                  b.values + column * block.k + half, block.k,
                  [](V x, V y, V sum) { return hn::MulAdd(x, y, sum); });
  const int64_t pitch = block.sums_pitch;
  const int64_t start_pitch = block.start_pitch;
  const double* start = reinterpret_cast<const double*>(block.start) +
                        row * start_pitch + column + half;
  double* sums =
      reinterpret_cast<double*>(block.sums) + row * pitch + column + half;
  tile.ForEach([=](V sum, int i, int64_t j) {
    const double* before = start + i * start_pitch + j;
    hn::StoreU(hn::Add(hn::LoadU(D(), before), sum), D(), sums + i * pitch + j);
    // By Cauchy and Schwarz.
    hn::StoreU(hn::MulAdd(hn::Set(D(), a.lengths[row + i]),
                          hn::LoadU(D(), b.lengths + column + half + j),
                          hn::LoadU(D(), before + pitch / 2)),
               D(), sums + i * pitch + j + pitch / 2);
  });
}

void Multiply(const Arithmetic& /*arithmetic*/, const GemmBlock& block) {
  ForEachTile(block, [&](auto rows, int64_t row, int64_t column) {
    MultiplyTile<rows>(block, row, column, 0);
    MultiplyTile<rows>(block, row, column, kPanel / 2);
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

GemmKernel Float64Kernel() {
  return {.prepare_a = HWY_DYNAMIC_POINTER(PrepareA),
          .prepare_b = HWY_DYNAMIC_POINTER(PrepareB),
          .multiply = HWY_DYNAMIC_POINTER(Multiply),
          .prepared_width = sizeof(double)};
}

}  // namespace npuref
#endif
