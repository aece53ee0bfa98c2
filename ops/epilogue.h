#ifndef NPUREF_OPS_EPILOGUE_H_
#define NPUREF_OPS_EPILOGUE_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "npuref/ops/grid.h"
#include "npuref/ops/matmul.h"

namespace npuref {

// The steps between a finished sum and the output cast, in the order of the
// fields. Each rounds to float32.
struct Epilogue {
  // Takes `scale`, `offset`, `token_scale` and `relu` from the options.
  // `late_bias` is the bias if the sum does not start from it.
  static absl::StatusOr<Epilogue> Make(
      const MatMulOptions& options, const Shape& shape, bool integer_sums,
      DataType out_type, const std::optional<TensorRef>& late_bias);

  bool NeedsFloat32() const { return scale || token_scale || bias; }
  bool empty() const { return !NeedsFloat32() && !relu; }

  // The type of what Apply leaves in place of sums of `type`.
  DataType ResultType(DataType type) const {
    return NeedsFloat32() ? DataType::kFloat32 : type;
  }

  // Changes `count` sums of one row. `type` is int32 or float32, or float64
  // unless NeedsFloat32(). `scratch` holds `count` values.
  void Apply(const Shape& batch, int64_t row, int64_t column, int64_t count,
             DataType type, std::byte* sums, float* scratch) const;

  std::optional<Grid> scale;
  std::optional<Grid> token_scale;
  std::optional<Grid> bias;
  bool relu = false;
  // Integer sums on their way to int8: the value and the offset are each
  // rounded and clamped to 9 bits before they are added.
  bool requantize = false;
  std::optional<Grid> offset;
};

}  // namespace npuref

#endif  // NPUREF_OPS_EPILOGUE_H_
