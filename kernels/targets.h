// The SIMD targets that the kernels are compiled for. Include this before any
// Highway header.

#ifndef NPUREF_KERNELS_TARGETS_H_
#define NPUREF_KERNELS_TARGETS_H_

#include <cstdint>

// Each target costs build time and code size, so only those stay that differ
// for us: the baseline, AVX2, AVX-512, and AVX-512 with integer dot products;
// on Arm, the baseline and SVE at 256 bits. SVE's vectors can be neither
// members nor items of arrays, so a file gets that target only if it first
// defines NPUREF_WITH_SVE. The others run their NEON code there.
#ifdef NPUREF_WITH_SVE
#define NPUREF_DISABLED_SVE (HWY_SVE | HWY_SVE2 | HWY_SVE2_128)
#else
#define NPUREF_DISABLED_SVE HWY_ALL_SVE
#endif
#define HWY_DISABLED_TARGETS                                           \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | \
   HWY_NEON | HWY_NEON_BF16 | NPUREF_DISABLED_SVE)

#define NPUREF_UNROLL _Pragma("clang loop unroll(full)")
// For lambdas in hot loops.
#define NPUREF_INLINED __attribute__((always_inline))

namespace npuref {

// Highway's bits for the compiled targets that this CPU runs. Lower is better.
int64_t RunnableTargets();

// Makes every kernel of the process use one of those, or the best again for 0.
// No kernel may be running.
void ForceTarget(int64_t target);

int64_t CurrentTarget();

const char* TargetName(int64_t target);

}  // namespace npuref

#endif  // NPUREF_KERNELS_TARGETS_H_
