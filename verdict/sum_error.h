#ifndef NPUREF_VERDICT_SUM_ERROR_H_
#define NPUREF_VERDICT_SUM_ERROR_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "npuref/verdict/computation.h"

namespace npuref {

// A factor's weight is its size, where a subnormal counts as `least`, the
// smallest normal value: a unit aligns by encoded exponents.
template <typename T>
T WeightOf(T factor, T least) {
  return factor == 0 ? 0 : std::max(std::fabs(factor), least);
}

// How far a device's sum of products may lie from the true one.
// docs/verdicts.md has the proof of the worst case, and the assumptions of the
// likely one.
struct SumError {
  // For a computation that SumsFloats(), whose sums have `depth` products.
  static SumError Of(const Computation& computation, int64_t depth);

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
