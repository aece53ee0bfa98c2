// The fp32 unit: one fused multiply-add for each k.

#define NPUREF_WITH_SVE

#include <cmath>

#include "npuref/kernels/gemm.h"
#include "npuref/kernels/gemm_steps.h"
#include "npuref/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm_fp32.cc"
#include "hwy/foreach_target.h"  // Must precede highway.h.

#include "hwy/highway.h"
#include "npuref/kernels/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

template <int kRows>
HWY_NOINLINE void MultiplyTile(const GemmBlock& block, int64_t row,
                               int64_t column) {
  RegisterTile<float, kRows> tile;
  tile.Load(reinterpret_cast<const float*>(block.start) +
                row * block.start_pitch + column,
            block.start_pitch);
  tile.Accumulate(reinterpret_cast<const float*>(block.a) + row * block.a_pitch,
                  block.a_pitch,
                  reinterpret_cast<const float*>(block.b) + column * block.k,
                  block.k, Fused<V>);
  const int64_t pitch = block.sums_pitch;
  float* sums = reinterpret_cast<float*>(block.sums) + row * pitch + column;
  tile.ForEach([=](V sum, int i, int64_t j) {
    hn::StoreU(WithOneNan(sum), D(), sums + i * pitch + j);
  });
}

void Multiply(const Arithmetic& arithmetic, const GemmBlock& block) {
  const Unit& unit = arithmetic.unit;
  if (unit.order != Unit::kRising || unit.span != 0 || unit.flushes)
    return MultiplyFp32Variant(arithmetic, block);
  ForEachTile(block, [&](auto rows, int64_t row, int64_t column) {
    MultiplyTile<rows>(block, row, column);
  });
}

int64_t PanelWidth() { return kPanel; }

}  // namespace
}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace npuref {

HWY_EXPORT(Multiply);
HWY_EXPORT(PanelWidth);

int64_t GemmPanelWidth() { return HWY_DYNAMIC_DISPATCH(PanelWidth)(); }

GemmKernel Fp32Kernel() { return {.multiply = HWY_DYNAMIC_POINTER(Multiply)}; }

}  // namespace npuref
#endif
