// Matrix units as users write them, and what a type of factors means to a unit.
// A unit says how products are summed: see docs/matmul.md.

#ifndef NPUREF_OPS_GEMM_UNIT_H_
#define NPUREF_OPS_GEMM_UNIT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/kernels/gemm.h"

namespace npuref {

// Takes "fp32", "int32", "exact", a preset such as "h100", or parameters such
// as "block=16,align=25" and "fp32,order=swapped". An empty text is the default
// for `inputs`, the type of the factors. Fails with InvalidArgument if a
// parameter is out of range, or the unit is not for that type.
absl::StatusOr<Unit> ParseUnit(std::string_view text, DataType inputs);

// The text that states a block-fused unit's four parameters, and those other
// keys that are not at their defaults.
std::string ToString(const Unit& unit);

// Whether the text names a preset. These read float32 inputs as tf32.
bool NamesPreset(std::string_view text);

// Whether a unit multiplies floats of this type.
bool IsFloatFactor(DataType type);

// The type of the partial sums of such factors.
constexpr DataType SumTypeOf(DataType type) {
  return IsInteger(type) ? DataType::kInt32 : DataType::kFloat32;
}

Precision PrecisionOf(DataType type);

}  // namespace npuref

#endif  // NPUREF_OPS_GEMM_UNIT_H_
