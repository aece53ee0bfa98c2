// One element at a time, for reports. The index counts stored elements.

#ifndef NPUREF_VERDICT_ELEMENT_H_
#define NPUREF_VERDICT_ELEMENT_H_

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

// As a number, or for an opaque type 0. Here and below, the caller holds a
// DefaultFloatMode.
double ElementNumber(DataType type, Bytes data, int64_t index);
inline constexpr int64_t kNumberChunk = 512;
// The same for up to kNumberChunk elements.
void ElementNumbers(DataType type, Bytes data, int64_t first, int64_t count,
                    double* numbers);

// What a cast to the type makes of a number.
double RoundedTo(DataType type, double number, CastOptions options = {});

// The distance from a number to the next larger one of the type, or more.
double Spacing(DataType type, double number);

}  // namespace npuref

#endif  // NPUREF_VERDICT_ELEMENT_H_
