// The int32 unit. A wrapping sum is the same in any order, so one instruction
// takes several k. The operands are prepared as 32-bit words, each with four
// bytes where the processor has a dot product for those, and otherwise with a
// pair of int16.

#define NPUREF_WITH_SVE

#include <algorithm>
#include <cstring>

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

#if HWY_TARGET <= HWY_AVX3_DL

// The instruction wants one unsigned operand, so B's bytes are raised by 128.
// Each row of A therefore starts with a word that takes 128 times its sum away
// again.
constexpr int kWordDepth = 4;
constexpr int kRowHeader = 1;

int64_t Words(const GemmBlock& block) { return CeilDiv(block.k, kWordDepth); }

void PrepareA(const Arithmetic& /*arithmetic*/, const GemmBlock& block) {
  const int64_t depth = block.k;
  const int64_t pitch = kRowHeader + Words(block);
  for (int64_t row = 0; row < block.m; ++row) {
    const int8_t* from =
        reinterpret_cast<const int8_t*>(block.a) + row * block.a_pitch;
    uint32_t* to = reinterpret_cast<uint32_t*>(block.a_prepared) + row * pitch;
    to[pitch - 1] = 0;
    std::memcpy(to + kRowHeader, from, depth);
    uint32_t sum = 0;
    for (int64_t k = 0; k < depth; ++k) sum += from[k];
    to[0] = 0 - 128 * sum;
  }
}

void PrepareB(const Arithmetic& /*arithmetic*/, const GemmBlock& block) {
  const hn::FixedTag<uint8_t, kPanel> bytes;
  const int64_t depth = block.k;
  auto* to = reinterpret_cast<uint8_t*>(block.b_prepared);
  for (int64_t column = 0; column < block.n; column += kPanel) {
    const uint8_t* panel =
        reinterpret_cast<const uint8_t*>(block.b) + column * depth;
    // A's padding is zero, so past the last k any row will do.
    const auto row = [&](int64_t k) HWY_ATTR {
      return hn::Xor(hn::LoadU(bytes, panel + std::min(k, depth - 1) * kPanel),
                     hn::Set(bytes, 128));
    };
    for (int64_t k = 0; k < depth; k += kWordDepth, to += kWordDepth * kPanel)
      hn::StoreInterleaved4(row(k), row(k + 1), row(k + 2), row(k + 3), bytes,
                            to);
  }
}

HWY_INLINE V AddProducts(V a, V b, V sum) {
  return hn::SumOfMulQuadAccumulate(
      D(), hn::BitCast(hn::Repartition<uint8_t, D>(), b),
      hn::BitCast(hn::Repartition<int8_t, D>(), a), sum);
}

#else

using Halves = hn::Repartition<int16_t, D>;

constexpr int kRowHeader = 0;

int64_t Words(const GemmBlock& block) { return CeilDiv(block.k, 2); }

void PrepareA(const Arithmetic& /*arithmetic*/, const GemmBlock& block) {
  const hn::Rebind<int8_t, Halves> bytes;
  constexpr int64_t kLanes = hn::MaxLanes(Halves());
  for (int64_t row = 0; row < block.m; ++row) {
    const int8_t* from =
        reinterpret_cast<const int8_t*>(block.a) + row * block.a_pitch;
    int16_t* to =
        reinterpret_cast<int16_t*>(block.a_prepared) + row * 2 * Words(block);
    int64_t k = 0;
    for (; k + kLanes <= block.k; k += kLanes) {
      hn::StoreU(hn::PromoteTo(Halves(), hn::LoadU(bytes, from + k)), Halves(),
                 to + k);
    }
    if (k == block.k) continue;
    hn::StoreN(hn::PromoteTo(Halves(), hn::LoadN(bytes, from + k, block.k - k)),
               Halves(), to + k, 2 * Words(block) - k);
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

HWY_INLINE V AddProducts(V a, V b, V sum) {
#if HWY_TARGET == HWY_AVX2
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

#endif

template <int kRows>
HWY_NOINLINE void MultiplyTile(const GemmBlock& block, int64_t row,
                               int64_t column) {
  const int64_t words = Words(block);
  const int64_t a_pitch = kRowHeader + words;
  const int32_t* a =
      reinterpret_cast<const int32_t*>(block.a_prepared) + row * a_pitch;
  RegisterTile<int32_t, kRows> tile;
  tile.Load(reinterpret_cast<const int32_t*>(block.start) +
                row * block.start_pitch + column,
            block.start_pitch);
  tile.Accumulate(
      a + kRowHeader, a_pitch,
      reinterpret_cast<const int32_t*>(block.b_prepared) + column * words,
      words, AddProducts);
  const int64_t pitch = block.sums_pitch;
  int32_t* sums = reinterpret_cast<int32_t*>(block.sums) + row * pitch + column;
  tile.ForEach([=](V sum, int i, int64_t j) {
    if constexpr (kRowHeader != 0)
      sum = hn::Add(sum, hn::Set(D(), a[i * a_pitch]));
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
  return {.prepare_a = HWY_DYNAMIC_POINTER(PrepareA),
          .prepare_b = HWY_DYNAMIC_POINTER(PrepareB),
          .multiply = HWY_DYNAMIC_POINTER(Multiply),
          .prepared_width = 2};
}

}  // namespace npuref
#endif
