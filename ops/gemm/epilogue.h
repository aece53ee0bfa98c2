// The steps between a finished sum and the output's cast: scales, a late bias,
// an activation. They are data, so that the kernel can run them and the verdict
// can follow an error through them.

#ifndef NPUREF_OPS_GEMM_EPILOGUE_H_
#define NPUREF_OPS_GEMM_EPILOGUE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/ops/gemm/blockwise_values.h"

namespace npuref {

// Each step rounds its result to float32.
struct EpilogueStep {
  enum Kind : uint8_t {
    kMultiply,
    kAdd,
    // Multiplies values up to 0 by `slope`. A slope of 0 gives +0.
    kLeakyRelu,
    // A cast to `type` between two operators. A fused kernel may skip it.
    kCast,
    // Rounds to a whole number from -256 to 255, on the way to int8.
    kRoundTo9Bits,
  };

  Kind kind;
  // For kMultiply and kAdd.
  std::optional<BlockwiseValues> values;
  // For kMultiply: the share of a scale that was cut off, as the vendor's
  // scripts do to some. A device may also use the whole scale.
  float cut_share = 0;
  float slope = 0;
  DataType type = DataType::kFloat32;
  CastOptions cast;
  // For kAdd: how much more a correct device may be off, because it adds the
  // values in parts and rounds between them.
  std::optional<BlockwiseValues> slack;
};

struct Epilogue {
  // False if the steps work in the sums' own type, as a plain ReLU does.
  bool NeedsFloat32() const;

  // The type of what Apply leaves in place of sums of `type`.
  DataType ResultType(DataType type) const {
    return NeedsFloat32() ? DataType::kFloat32 : type;
  }

  // Changes `count` sums of one row. `type` is int32 or float32, or float64
  // unless NeedsFloat32(). `scratch` holds `count` values.
  void Apply(const Shape& batch, int64_t row, int64_t column, int64_t count,
             DataType type, std::byte* sums, float* scratch) const;

  std::vector<EpilogueStep> steps;
};

// What kRoundTo9Bits makes of a value. NaN gives 0.
float RoundTo9Bits(float value);

// Replaces each value by what a cast to `type` makes of it.
void RoundThrough(DataType type, CastOptions cast, int64_t count,
                  float* values);

}  // namespace npuref

#endif  // NPUREF_OPS_GEMM_EPILOGUE_H_
