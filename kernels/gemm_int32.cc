// The int32 unit. A wrapping sum is the same in any order, so the operands are
// prepared as pairs of int16, and each instruction takes two k.

#define NPUREF_WITH_SVE

#include "npuref/kernels/gemm.h"
#include "npuref/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm_int32.cc"
#include "hwy/foreach_target.h"  // Must precede highway.h.

#include "hwy/highway.h"
#include "npuref/kernels/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<int32_t>;
using V = hn::Vec<D>;
using Halves = hn::Repartition<int16_t, D>;

int64_t Pairs(const GemmBlock& block) { return CeilDiv(block.k, 2); }

void PrepareA(const Arithmetic& /*arithmetic*/, const GemmBlock& block) {
  const hn::Rebind<int8_t, Halves> bytes;
  constexpr int64_t kLanes = hn::MaxLanes(Halves());
  for (int64_t row = 0; row < block.m; ++row) {
    const int8_t* from =
        reinterpret_cast<const int8_t*>(block.a) + row * block.a_pitch;
    int16_t* to =
        reinterpret_cast<int16_t*>(block.a_prepared) + row * 2 * Pairs(block);
    int64_t k = 0;
    for (; k + kLanes <= block.k; k += kLanes) {
      hn::StoreU(hn::PromoteTo(Halves(), hn::LoadU(bytes, from + k)), Halves(),
                 to + k);
    }
    if (k == block.k) continue;
    hn::StoreN(hn::PromoteTo(Halves(), hn::LoadN(bytes, from + k, block.k - k)),
               Halves(), to + k, 2 * Pairs(block) - k);
  }
}

void PrepareB(const Arithmetic& /*arithmetic*/, const GemmBlock& block) {
  const hn::Rebind<int8_t, D> bytes;
  auto* to = reinterpret_cast<int32_t*>(block.b_prepared);
  for (int64_t column = 0; column < block.n; column += kPanel) {
    const int8_t* panel =
        reinterpret_cast<const int8_t*>(block.b) + column * block.k;
    for (int64_t k = 0; k < block.k; k += 2, to += kPanel) {
      // A's padding is zero, so after an odd k any row will do.
      const int8_t* second = panel + std::min(k + 1, block.k - 1) * kPanel;
      for (int64_t j = 0; j < kPanel; j += kFloatLanes) {
        const V low =
            hn::PromoteTo(D(), hn::LoadU(bytes, panel + k * kPanel + j));
        const V high = hn::PromoteTo(D(), hn::LoadU(bytes, second + j));
        hn::StoreU(
            hn::OrAnd(hn::ShiftLeft<16>(high), low, hn::Set(D(), 0xFFFF)), D(),
            to + j);
      }
    }
  }
}

HWY_INLINE V AddPairs(V a, V b, V sum) {
#if HWY_TARGET <= HWY_AVX3_DL
  V unused = hn::Zero(D());  // One instruction here, which adds both to `sum`.
  return hn::ReorderWidenMulAccumulate(D(), hn::BitCast(Halves(), a),
                                       hn::BitCast(Halves(), b), sum, unused);
#elif HWY_TARGET == HWY_AVX2
  // The tile needs all 16 registers. Left to reorder these, the compiler
  // spills.
  V products;
  asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
      : "+x"(sum.raw), "=&x"(products.raw)
      : "x"(a.raw), "x"(b.raw));
  return sum;
#else
  return hn::Add(sum, hn::WidenMulPairwiseAdd(D(), hn::BitCast(Halves(), a),
                                              hn::BitCast(Halves(), b)));
#endif
}

template <int kRows>
HWY_NOINLINE void MultiplyTile(const GemmBlock& block, int64_t row,
                               int64_t column) {
  const int64_t pairs = Pairs(block);
  RegisterTile<int32_t, kRows> tile;
  tile.Load(reinterpret_cast<const int32_t*>(block.start) +
                row * block.start_pitch + column,
            block.start_pitch);
  tile.Accumulate(
      reinterpret_cast<const int32_t*>(block.a_prepared) + row * pairs, pairs,
      reinterpret_cast<const int32_t*>(block.b_prepared) + column * pairs,
      pairs, AddPairs);
  const int64_t pitch = block.sums_pitch;
  int32_t* sums = reinterpret_cast<int32_t*>(block.sums) + row * pitch + column;
  tile.ForEach([=](V sum, int i, int64_t j) {
    hn::StoreU(sum, D(), sums + i * pitch + j);
  });
}

void Multiply(const Arithmetic& /*arithmetic*/, const GemmBlock& block) {
  ForEachTile(block, [&](auto rows, int64_t row, int64_t column) {
    MultiplyTile<rows>(block, row, column);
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

GemmKernel Int32Kernel() {
  return {HWY_DYNAMIC_POINTER(PrepareA), HWY_DYNAMIC_POINTER(PrepareB),
          HWY_DYNAMIC_POINTER(Multiply), 2};
}

}  // namespace npuref
#endif
