#ifndef NPUREF_OPS_OPERAND_STEPS_H_
#define NPUREF_OPS_OPERAND_STEPS_H_

#include <cstdint>
#include <optional>

#include "npuref/ops/grid.h"

namespace npuref {

// What happens to an operand's float32 values once they are packed, in the
// order of the fields.
struct OperandSteps {
  // `values` is `rect` as panels of `panel` columns. `row` is scratch for a
  // row.
  void Apply(const Shape& batch, const Rect& rect, int64_t panel, float* values,
             float* row) const;

  std::optional<Grid> offset;
  std::optional<Grid> scale;
  // The sum and the product are each rounded to this type.
  DataType rounded_to = DataType::kFloat32;
  // For tf32 and hf32.
  int fraction_bits = 23;
  Rounding fraction_rounding = Rounding::kRint;
};

}  // namespace npuref

#endif  // NPUREF_OPS_OPERAND_STEPS_H_
