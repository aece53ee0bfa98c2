// numpy has no names for bfloat16 and the 8-bit floats, so files often hold
// their bits as unsigned integers. Those must not be taken for values.

#ifndef NPUREF_GOLDEN_CASES_STORED_BITS_H_
#define NPUREF_GOLDEN_CASES_STORED_BITS_H_

#include "npuref/base/data_type.h"

namespace npuref {

// Whether an array of type `given` may be the bits of `type`.
constexpr bool MayBeBitsOf(DataType given, DataType type) {
  if (given == DataType::kUint16) return type == DataType::kBFloat16;
  return given == DataType::kUint8 && IsFloat(type) && Bits(type) == 8;
}

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASES_STORED_BITS_H_
