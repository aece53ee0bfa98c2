#include "npuref/ops/gemm/operand_steps.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "npuref/ops/gemm/epilogue.h"

namespace npuref {
namespace {

template <typename Op>
void Combine(const BlockwiseValues& operands, const Shape& batch,
             const Rect& rect, int64_t panel, float* values, float* row,
             Op op) {
  for (int64_t r = 0; r < rect.rows; ++r) {
    if (r == 0 || (rect.row + r) % operands.rows_per_value() == 0) {
      operands.Expand(batch, rect.row + r, rect.column, rect.columns, row);
    }
    for (int64_t first = 0; first < rect.columns; first += panel) {
      float* run = values + first * rect.rows + r * panel;
      const int64_t count = std::min(panel, rect.columns - first);
      for (int64_t i = 0; i < count; ++i) run[i] = op(run[i], row[first + i]);
    }
  }
}

void KeepFractionBits(int bits, Rounding rounding, int64_t count,
                      float* values) {
  const int dropped = 23 - bits;
  const uint32_t half = rounding == Rounding::kTrunc ? 0 : 1U << (dropped - 1);
  const uint32_t to_even = rounding == Rounding::kRint ? 1 : 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto word = std::bit_cast<uint32_t>(values[i]);
    const uint32_t rounded =
        (word + half - (~word >> dropped & to_even)) >> dropped << dropped;
    const bool is_nan = word << 1 > 0xFF000000;
    values[i] = std::bit_cast<float>(is_nan ? word : rounded);
  }
}

}  // namespace

void OperandSteps::Apply(const Shape& batch, const Rect& rect, int64_t panel,
                         float* values, float* row) const {
  const int64_t count = rect.rows * RoundUp(rect.columns, panel);
  if (offset) {
    Combine(*offset, batch, rect, panel, values, row, std::plus());
    RoundThrough(rounded_to, {}, count, values);
  }
  if (scale) {
    Combine(*scale, batch, rect, panel, values, row, std::multiplies());
    RoundThrough(rounded_to, {}, count, values);
  }
  if (fraction_bits < 23)
    KeepFractionBits(fraction_bits, fraction_rounding, count, values);
  if (last_step) last_step({values, static_cast<size_t>(count)});
}

}  // namespace npuref
