// The float units in wide integer arithmetic, straight from their definitions.
// This shares no code with the kernels.

#ifndef NPUREF_SELFTEST_ORACLE_UNITS_H_
#define NPUREF_SELFTEST_ORACLE_UNITS_H_

#include <span>

#include "npuref/selftest/oracle/numbers.h"

namespace npuref::oracle {

struct Product {
  Real a;
  Real b;
};

struct BlockFused {
  int block;
  int align;  // 0 for exact.
  int result;
  bool rint;
  bool interleaved = false;
  int span = 0;
  // The sum has float16's range. `result` and `rint` must be 10 and true.
  bool float16 = false;
};

struct Fp32Variant {
  bool swapped = false;
  int span = 0;
  bool flush = false;
};

// Each gives bias + the products. NaN is positive.
Real Fp32Sum(Real bias, std::span<const Product> products);
Real Fp32VariantSum(const Fp32Variant& unit, DataType a_type, DataType b_type,
                    Real bias, std::span<const Product> products);
// Rounded to odd at 63 bits, which any later rounding cannot tell from exact.
Real ExactSum(Real bias, std::span<const Product> products);
Real BlockFusedSum(const BlockFused& unit, DataType a_type, DataType b_type,
                   Real bias, std::span<const Product> products);

}  // namespace npuref::oracle

#endif  // NPUREF_SELFTEST_ORACLE_UNITS_H_
