// Which k each step of a float unit takes. The vector kernels and the scalar
// one share this.

#ifndef NPUREF_KERNELS_GEMM_STEPS_H_
#define NPUREF_KERNELS_GEMM_STEPS_H_

#include <algorithm>
#include <cstdint>

#include "npuref/kernels/gemm.h"

namespace npuref {

// The largest float16, and the encoded exponent of that type's subnormals.
inline constexpr float kLargestFloat16 = 65504;
inline constexpr int kFloat16MinExponent = -14;

// The products that a block-fused unit adds at once.
struct FusedStep {
  // The k of product `i`.
  int64_t At(int64_t i) const { return first + i + (interleaved ? i & ~1 : 0); }

  int64_t first;
  int64_t count;
  bool interleaved;
};

// Calls visit(step) for each step over the k from `begin`, where a group
// starts, up to `end`. A step that would have no product is left out.
template <typename Visit>
[[gnu::always_inline]] inline void ForEachFusedStep(const Unit& unit,
                                                    int64_t begin, int64_t end,
                                                    const Visit& visit) {
  const bool interleaved = unit.order == Unit::kInterleaved;
  bool is_second = false;
  for (int64_t first = begin; first < end;) {
    const int64_t left = end - first;
    // An interleaved step has the first two of each four.
    const int64_t present =
        interleaved ? left / 4 * 2 + std::min<int64_t>(left % 4, 2) : left;
    visit(FusedStep{.first = first,
                    .count = std::min<int64_t>(present, unit.block),
                    .interleaved = interleaved});
    if (!interleaved) {
      first += unit.block;
    } else {
      first += is_second ? 2 * unit.block - 2 : 2;
      is_second = !is_second;
    }
  }
}

// The k of an fp32 unit's step `i`, in a sum that ends at `end`.
inline int64_t KOfFp32Step(const Unit& unit, int64_t i, int64_t end) {
  return unit.order == Unit::kSwapped ? std::min(i ^ 1, end - 1) : i;
}

// The fp32 kernel's `multiply` for a unit with an order, a span or flushing.
void MultiplyFp32Variant(const Arithmetic& arithmetic, const GemmBlock& block);

// Sums some rows of one panel, which is `panel` columns wide, by Evaluate. It
// is for values that a vector kernel cannot take.
void EvaluateTile(const Arithmetic& arithmetic, const GemmBlock& block,
                  int64_t row, int64_t rows, int64_t column, int64_t panel);

}  // namespace npuref

#endif  // NPUREF_KERNELS_GEMM_STEPS_H_
