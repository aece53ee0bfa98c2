// Functions that give the same bits on every machine, which the C library's do
// not promise. They are accurate to about 1e-15.

#ifndef NPUREF_GOLDEN_VALUES_PORTABLE_MATH_H_
#define NPUREF_GOLDEN_VALUES_PORTABLE_MATH_H_

#include <algorithm>
#include <cmath>
#include <numbers>

namespace npuref {

inline double PortableLog(double x) {
  int exponent = 0;
  const double fraction =
      std::frexp(x * std::numbers::sqrt2, &exponent) * std::numbers::sqrt2;
  const double z = (fraction - 1) / (fraction + 1);
  double series = 0;
  for (int n = 21; n > 0; n -= 2) series = series * (z * z) + 1.0 / n;
  return (exponent - 1) * std::numbers::ln2 + 2 * z * series;
}

inline double PortableExp(double x) {
  x = std::clamp(x, -800.0, 800.0);
  const double whole = std::floor(x / std::numbers::ln2 + 0.5);
  const double rest = x - whole * std::numbers::ln2;
  double series = 1;
  for (int n = 13; n > 0; --n) series = 1 + series * rest * (1.0 / n);
  return std::ldexp(series, static_cast<int>(whole));
}

}  // namespace npuref

#endif  // NPUREF_GOLDEN_VALUES_PORTABLE_MATH_H_
