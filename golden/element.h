// One element at a time, for reports. The index counts stored elements.

#ifndef NPUREF_GOLDEN_ELEMENT_H_
#define NPUREF_GOLDEN_ELEMENT_H_

#include <cstdint>
#include <string>

#include "npuref/base/tensor_view.h"

namespace npuref {

// The element's bytes; for 4 bits, one byte with them in its low nibble.
std::string ElementBytes(DataType type, Bytes data, int64_t index);

// "0x3e00".
std::string ElementBits(DataType type, Bytes data, int64_t index);

// Enough digits to tell it from its neighbours, or for an opaque type,
// its bits.
std::string ElementValue(DataType type, Bytes data, int64_t index);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_ELEMENT_H_
