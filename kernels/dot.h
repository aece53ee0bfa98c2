// One output of a MatMul at a time, for any values. The vector kernels fall
// back to these. The caller holds a DefaultFloatMode.

#ifndef NPUREF_KERNELS_DOT_H_
#define NPUREF_KERNELS_DOT_H_

#include <cstdint>

#include "npuref/kernels/gemm.h"

namespace npuref {

// start + the sum over k of a[k] * b[k * b_stride].
struct Dot {
  const float* a;
  const float* b;
  int64_t b_stride;
  int64_t depth;
  float start;
};

// By any unit but kInt32, to float32.
float Evaluate(const Arithmetic& arithmetic, const Dot& dot);

// A sum, without error, of finite products of two float32.
class ExactSum {
 public:
  void Add(double product);

  // After rounding to odd, a cast to a narrower type rounds as if it were the
  // only rounding. Zero is +0.
  double Rounded(Rounding rounding = Rounding::kOdd) const;

 private:
  void Carry();

  // Signed digits of 32 bits, in words that leave room for carries.
  static constexpr int kDigits = 24;
  int64_t digits_[kDigits] = {};
  int additions_ = 0;
};

// The same for the two finite parts of a sum of the exact unit.
double RoundedSum(double high, double low, Rounding rounding);

}  // namespace npuref

#endif  // NPUREF_KERNELS_DOT_H_
