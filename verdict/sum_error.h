// How far a device's sum of products may lie from the true one, by the rules
// "bound" and "statistical". docs/verdicts.md has the proof of the worst case,
// and the assumptions of the likely one.

#ifndef NPUREF_VERDICT_SUM_ERROR_H_
#define NPUREF_VERDICT_SUM_ERROR_H_

#include <cstdint>

#include "npuref/ops/gemm/contraction.h"

namespace npuref {

struct SumError {
  // For a contraction that SumsFloats().
  static SumError Of(const Contraction& contraction);

  // `weights` sums the products of the factors' weights, and the bias's size.
  // `squares` sums the squares of the same.
  double Worst(double weights) const { return growth * weights + floor; }
  double Likely(double weights, double squares, double sum) const;

  int64_t depth = 0;
  // 2^-w, for the least width w of a unit.
  double step = 0;
  // What a reduction in a narrow type adds, relative to its partial sums.
  double reduction = 0;
  double growth = 0;
  double floor = 0;
};

}  // namespace npuref

#endif  // NPUREF_VERDICT_SUM_ERROR_H_
