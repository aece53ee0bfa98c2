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

// Takes "fp32", "int32", "exact", "h100" or
// "block=16,align=25,result=23,round=trunc", where `result` and `round` are
// optional. An empty text is the default for `inputs`, the type of the factors.
// Fails with InvalidArgument if a parameter is out of range, or the unit is not
// for that type.
absl::StatusOr<Unit> ParseUnit(std::string_view text, DataType inputs);

// The text with every parameter stated.
std::string ToString(const Unit& unit);

// Whether a unit multiplies floats of this type.
bool IsFloatFactor(DataType type);

// The type of the partial sums of such factors.
constexpr DataType SumTypeOf(DataType type) {
  return IsInteger(type) ? DataType::kInt32 : DataType::kFloat32;
}

Precision PrecisionOf(DataType type);

}  // namespace npuref

#endif  // NPUREF_OPS_GEMM_UNIT_H_
