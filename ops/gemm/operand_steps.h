// What happens to an operand's values before they are multiplied: weights are
// dequantised, MX scales applied, and float32 narrowed to tf32 or hf32.

#ifndef NPUREF_OPS_GEMM_OPERAND_STEPS_H_
#define NPUREF_OPS_GEMM_OPERAND_STEPS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/ops/gemm/blockwise_values.h"

namespace npuref {

// The steps run on packed float32 values, in the order of the fields.
struct OperandSteps {
  // `values` is `rect` as panels of `panel` columns. `row` is scratch for a
  // row.
  void Apply(const Shape& batch, const Rect& rect, int64_t panel, float* values,
             float* row) const;

  std::optional<BlockwiseValues> offset;
  std::optional<BlockwiseValues> scale;
  // The sum and the product are each rounded to this type.
  DataType rounded_to = DataType::kFloat32;
  // For tf32 and hf32.
  int fraction_bits = 23;
  Rounding fraction_rounding = Rounding::kRint;
  // Any further change, such as taking each value's size to derive a bound.
  std::function<void(std::span<float>)> last_step;
};

}  // namespace npuref

#endif  // NPUREF_OPS_GEMM_OPERAND_STEPS_H_
