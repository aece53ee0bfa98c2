// The loops of the quantisers, on a run of float32 values from one row.
//
// A row is cut into blocks of equal length, and each block has one scale,
// offset or maximum. A block of 1 gives each column its own. Each step rounds
// once, to float32, so every target gives the same bits. The caller holds a
// DefaultFloatMode.

#ifndef NPUREF_KERNELS_QUANTIZE_H_
#define NPUREF_KERNELS_QUANTIZE_H_

#include <cstddef>
#include <cstdint>

#include "npuref/base/data_type.h"

namespace npuref {

struct RowRun {
  float* values;
  int64_t count;
  // The column of values[0].
  int64_t first;
};

enum class RowOp : uint8_t { kMultiply, kDivide, kAdd };

// `operands` has one value for each block of the whole row.
void CombineBlocks(RowOp op, const RowRun& run, int64_t block,
                   const float* operands);

// What a block's largest value is taken of. kFiniteSize counts an infinity and
// a NaN as 0.
enum class Measure : uint8_t { kSize, kFiniteSize, kValue, kNegatedValue };

// Raises `largest`, which has one value for each block of the whole row. A NaN
// is larger than any number, and stays.
void RaiseToLargest(Measure measure, const RowRun& run, int64_t block,
                    float* largest);

// The vendor's cast to an integer or to an 8- or 4-bit float: it saturates, and
// NaN gives +0. Any wider float is rounded to nearest, and its NaN is the
// positive quiet one. A 4-bit element takes a byte. It may change `values`.
void StoreQuantized(float* values, int64_t count, DataType type,
                    Rounding rounding, std::byte* out);

}  // namespace npuref

#endif  // NPUREF_KERNELS_QUANTIZE_H_
