// Runs plain loops with the widest vectors of the current SIMD target.
//
// It is for arithmetic that is element by element, and reads best as a formula.
// The compiler neither fuses nor reorders floating-point operations here, so
// every target gives the same bits.
//
//   WithWidestVectors([&]() NPUREF_INLINED {
//     NPUREF_VECTORIZE
//     for (int64_t i = 0; i < count; ++i) out[i] = a[i] * b[i];
//   });

#ifndef NPUREF_KERNELS_WIDEST_H_
#define NPUREF_KERNELS_WIDEST_H_

#include <cstdint>

#include "npuref/kernels/gemm.h"
#include "npuref/kernels/targets.h"

// Before a loop in which no step reads what another step writes.
#define NPUREF_VECTORIZE _Pragma("clang loop vectorize(assume_safety)")

namespace npuref {

#if defined(__x86_64__)

template <typename Loops>
[[gnu::target("avx2")]] void WithAvx2(const Loops& loops) {
  loops();
}

template <typename Loops>
[[gnu::target("avx512f,avx512vl,avx512dq,avx512bw")]] void WithAvx512(
    const Loops& loops) {
  loops();
}

template <typename Loops>
void WithWidestVectors(const Loops& loops) {
  // The GEMM's panel is the quickest thing to ask that tells targets apart.
  constexpr int64_t kAvx512Panel = 64;
  constexpr int64_t kAvx2Panel = 16;
  const int64_t panel = GemmPanelWidth();
  if (panel == kAvx512Panel) return WithAvx512(loops);
  if (panel == kAvx2Panel) return WithAvx2(loops);
  loops();
}

#else

template <typename Loops>
void WithWidestVectors(const Loops& loops) {
  loops();
}

#endif

}  // namespace npuref

#endif  // NPUREF_KERNELS_WIDEST_H_
