// The rounding mode of a cast that names none.

#ifndef NPUREF_KERNELS_NEAREST_ROUNDING_H_
#define NPUREF_KERNELS_NEAREST_ROUNDING_H_

#include "npuref/base/data_type.h"

namespace npuref {

// Ties go to even, but to hifloat8 away from zero, as its makers define it.
constexpr Rounding NearestRounding(DataType to) {
  return to == DataType::kHiFloat8 ? Rounding::kRound : Rounding::kRint;
}

}  // namespace npuref

#endif  // NPUREF_KERNELS_NEAREST_ROUNDING_H_
