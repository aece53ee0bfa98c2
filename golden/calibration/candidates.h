// The units that a calibration tries. They come in shapes: all units of one
// shape take the same k in the same steps, and differ in how many bits they
// keep.

#ifndef NPUREF_GOLDEN_CALIBRATION_CANDIDATES_H_
#define NPUREF_GOLDEN_CALIBRATION_CANDIDATES_H_

#include <cstdint>
#include <vector>

#include "npuref/kernels/gemm.h"

namespace npuref {

// Rising blocks of every size up to `depth`. A longer block would be the same.
std::vector<Unit> PlainShapes(int64_t depth);

// Blocks with an order, a span or a float16 sum. Blocks and spans are powers of
// two up to 256.
std::vector<Unit> KeyedShapes();

// The fp32 unit with an order, a span up to 256, or flushing.
std::vector<Unit> Fp32Variants();

// The units of a shape that keep `result` fraction bits: with either rounding,
// and each `align` up to `most_align`, or an exact one.
std::vector<Unit> UnitsOfShape(const Unit& shape, int result, int most_align);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CALIBRATION_CANDIDATES_H_
