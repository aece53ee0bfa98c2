// The dynamic quantisers. Each cuts its input into blocks, takes a scale from
// each block's largest values, and divides the block by it. They differ in the
// shape of a block, and in the formula of its scale.

#ifndef NPUREF_OPS_BLOCK_QUANT_H_
#define NPUREF_OPS_BLOCK_QUANT_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/row_pipeline.h"

namespace npuref {

// The largest value that a block is scaled to, if values can be quantised to
// this type.
std::optional<float> QuantisedMaximum(DataType type);

// With MAX as that maximum, and m as a block's largest size.
enum class ScaleFormula : uint8_t {
  // m * (1 / MAX).
  kSymmetric,
  // (max - min) * (1 / the type's span), with the offset MAX - max / scale.
  kAsymmetric,
  // m / MAX, over finite values alone, and at most `largest_scale`.
  kFiniteQuotient,
  // For MX: 2 to the power of floor(log2 m) - floor(log2 MAX), or of
  // ceil(log2(m / MAX)). It is at least 2^-127, and NaN unless m is finite.
  kPowerBelow,
  kPowerAbove,
};

struct BlockQuant {
  struct Result {
    Tensor y;
    // For each block in row-major order. Only kAsymmetric has offsets.
    std::vector<float> scales;
    std::vector<float> offsets;
  };

  // y = Q(x / scale + offset), after the steps of `smoothing`.
  absl::StatusOr<Result> Run(const TensorRef& x, std::vector<RowStep> smoothing,
                             const Layout& y, ThreadPool* pool) const;

  // x is seen as `batches` matrices of this size. Their last blocks may be
  // short.
  int64_t batches = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t block_rows = 1;
  int64_t block_columns = 1;

  ScaleFormula formula = ScaleFormula::kSymmetric;
  float maximum = 1;
  std::optional<float> largest_scale;
  Rounding rounding = Rounding::kRint;
};

}  // namespace npuref

#endif  // NPUREF_OPS_BLOCK_QUANT_H_
