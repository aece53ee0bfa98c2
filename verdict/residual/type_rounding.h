// How far a cast to a type can move a value, and which values the type holds.

#ifndef NPUREF_VERDICT_RESIDUAL_TYPE_ROUNDING_H_
#define NPUREF_VERDICT_RESIDUAL_TYPE_ROUNDING_H_

#include "npuref/base/data_type.h"

namespace npuref {

struct TypeRounding {
  static TypeRounding Of(DataType type, CastOptions cast = {});

  // The most that the cast changes a value of this size, within the range.
  float Error(float size) const { return relative * size + absolute; }

  float relative = 0;
  // For subnormals, and for integers.
  float absolute = 0;
  float lowest = 0;
  float largest = 0;
};

}  // namespace npuref

#endif  // NPUREF_VERDICT_RESIDUAL_TYPE_ROUNDING_H_
