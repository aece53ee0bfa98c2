// The loops of the quantisers, on a run of elements from one row. Each element
// is read as float32, goes through a few steps, and is measured or stored.
//
// A row is cut into blocks of equal length, and each block has one scale,
// offset or maximum. A block of 1 gives each column its own. Each step rounds
// once, to float32, so every target gives the same bits. The caller holds a
// DefaultFloatMode.

#ifndef NPUREF_KERNELS_QUANTIZE_H_
#define NPUREF_KERNELS_QUANTIZE_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "npuref/base/data_type.h"

namespace npuref {

enum class RowOp : uint8_t { kMultiply, kDivide, kAdd };

struct BlockStep {
  RowOp op;
  int64_t block;
  // One for each block of the whole row.
  const float* operands;
};

struct RowRun {
  static constexpr int kMaxSteps = 5;

  void Append(const BlockStep& step) { steps[step_count++] = step; }

  // Any type of numbers that has a byte or more for each.
  DataType type;
  const std::byte* values;
  int64_t count;
  // The column of the first value.
  int64_t first;
  std::array<BlockStep, kMaxSteps> steps = {};
  int step_count = 0;
};

// What a block's largest value is taken of. kFiniteSize counts an infinity and
// a NaN as 0. A zero counts as +0.
enum class Measure : uint8_t { kSize, kFiniteSize, kValue, kNegatedValue };

// Raises `largest`, which has one value for each block of the whole row. A NaN
// is larger than any number, and stays.
void RaiseToLargest(Measure measure, const RowRun& run, int64_t block,
                    float* largest);

// The vendor's cast to an integer or to an 8- or 4-bit float: it saturates, and
// NaN gives +0. Any wider float is rounded to nearest, and its NaN is the
// positive quiet one. A 4-bit element takes a byte.
void StoreQuantized(const RowRun& run, DataType type, Rounding rounding,
                    std::byte* out);

}  // namespace npuref

#endif  // NPUREF_KERNELS_QUANTIZE_H_
