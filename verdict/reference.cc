#include "npuref/verdict/reference.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "npuref/base/float_mode.h"
#include "npuref/base/job.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/views.h"
#include "npuref/ops/gemm/blockwise_values.h"
#include "npuref/ops/gemm/epilogue.h"
#include "npuref/ops/gemm/product.h"
#include "npuref/ops/gemm/unit.h"
#include "npuref/verdict/residual/error_model.h"
#include "npuref/verdict/residual/output_ranges.h"
#include "npuref/verdict/sum_error.h"

namespace npuref {
namespace {

using enum DataType;

template <typename T>
T* ElementsOf(Tensor& tensor) {
  return reinterpret_cast<T*>(tensor.bytes().data());
}

Contraction ByUnit(Contraction contraction, Unit::Kind unit) {
  contraction.arithmetic.unit = {.kind = unit};
  contraction.cuts.split_k = 1;
  return contraction;
}

// The same values as a row-major array of `type`.
absl::StatusOr<Tensor> RowMajor(Tensor tensor, DataType type,
                                ThreadPool* pool) {
  const Layout& layout = tensor.layout();
  if (IsRowMajor(layout) && layout.type() == type) return tensor;
  return ToPlain(tensor.ref(), type, pool);
}

void SetOperandBits(int fraction_bits, Contraction& contraction) {
  contraction.arithmetic.a.fraction_bits = contraction.a.steps.fraction_bits =
      fraction_bits;
  contraction.arithmetic.b.fraction_bits = contraction.b.steps.fraction_bits =
      fraction_bits;
}

// The sums alone, in the contraction's OutputLayout.
absl::StatusOr<Tensor> BareSums(Contraction contraction, DataType type,
                                ThreadPool* pool) {
  contraction.epilogue = {};
  contraction.out_type = type;
  contraction.out_cast = {};
  return RunProduct(contraction, pool);
}

// The sums of the products' weights, or with `squared`, of their squares.
absl::StatusOr<Tensor> WeightSums(const Contraction& source, bool squared,
                                  ThreadPool* pool) {
  Contraction weighted = ByUnit(source, Unit::kFp32);
  const auto powered = [squared](float size) {
    return squared ? size * size : std::fabs(size);
  };
  for (const auto& [factors, precision] :
       {std::pair(&weighted.a, source.arithmetic.a),
        std::pair(&weighted.b, source.arithmetic.b)}) {
    const float least = std::ldexp(1.0F, precision.min_exponent);
    factors->steps.last_step = [=](std::span<float> values) {
      for (float& value : values) value = powered(WeightOf(value, least));
    };
  }
  for (std::optional<BlockwiseValues>* values :
       {&weighted.start, &weighted.a.block_scale, &weighted.b.block_scale}) {
    if (!*values) continue;
    NPUREF_ASSIGN_OR_RETURN(*values, (*values)->Changed(powered));
  }
  return BareSums(std::move(weighted), kFloat32, pool);
}

}  // namespace

absl::StatusOr<Tensor> ResultOf(const Contraction& contraction,
                                ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(Tensor result, RunProduct(contraction, pool));
  return RowMajor(std::move(result), contraction.out_type, pool);
}

absl::StatusOr<Contraction> ByNamedUnit(Contraction contraction,
                                        std::string_view unit) {
  const DataType type = contraction.a.type();
  NPUREF_ASSIGN_OR_RETURN(contraction.arithmetic.unit, ParseUnit(unit, type));
  if (IsFloat(contraction.b.type()))
    NPUREF_RETURN_IF_ERROR(ParseUnit(unit, contraction.b.type()).status());
  constexpr int kTf32FractionBits = 10;
  if (type == kFloat32 && NamesPreset(unit) && !NarrowsOperands(contraction))
    SetOperandBits(kTf32FractionBits, contraction);
  return contraction;
}

absl::StatusOr<Tensor> FullPrecisionResult(const Contraction& contraction,
                                           ThreadPool* pool) {
  Contraction full = contraction;
  if (NarrowsOperands(full)) SetOperandBits(OperandSteps().fraction_bits, full);
  return ExactResult(full, pool);
}

absl::StatusOr<Tensor> ExactResult(const Contraction& contraction,
                                   ThreadPool* pool) {
  Contraction exact = ByUnit(contraction, Unit::kExact);
  std::erase_if(exact.epilogue.steps, [](const EpilogueStep& step) {
    return step.kind == EpilogueStep::kCast;
  });
  exact.out_type = kFloat64;
  return ResultOf(exact, pool);
}

absl::StatusOr<Tensor> Fp32Result(const Contraction& contraction,
                                  ThreadPool* pool) {
  return ResultOf(ByUnit(contraction, Unit::kFp32), pool);
}

absl::StatusOr<OutputBounds> OutputBounds::Of(const Contraction& contraction,
                                              Kind kind, ThreadPool* pool) {
  const DefaultFloatMode float_mode;
  // The two ends take the places of the sums and of the weights, row by row.
  NPUREF_ASSIGN_OR_RETURN(
      Tensor low, BareSums(ByUnit(contraction, Unit::kExact), kFloat32, pool));
  NPUREF_ASSIGN_OR_RETURN(Tensor high,
                          WeightSums(contraction, /*squared=*/false, pool));
  std::optional<Tensor> squares;
  if (kind == kLikely) {
    NPUREF_ASSIGN_OR_RETURN(squares,
                            WeightSums(contraction, /*squared=*/true, pool));
  }
  NPUREF_ASSIGN_OR_RETURN(const Layout matrices,
                          contraction.MatricesLayout(kFloat32));
  const SumError error = SumError::Of(contraction);
  const Slice& box = contraction.box;
  const int64_t columns = box.shape.back();
  OutputRanges ranges(contraction);
  FloatList limits(columns);
  for (int64_t first = 0; first < ElementCount(box.shape); first += columns) {
    LeaveIfStopped();
    Shape place = Unravel(first, box.shape);
    const int64_t offset = *matrices.Offset(place);
    float* sums = ElementsOf<float>(low) + offset;
    float* weights = ElementsOf<float>(high) + offset;
    for (int64_t j = 0; j < columns; ++j) {
      const double limit =
          squares
              ? error.Likely(weights[j],
                             ElementsOf<float>(*squares)[offset + j], sums[j])
              : error.Worst(weights[j]);
      // The exact sum was rounded to float32, and its ends will be.
      limits[j] = static_cast<float>(limit * (1 + 0x1p-20) +
                                     0x1p-23 * std::fabs(sums[j]));
    }
    for (int axis = 0; axis < place.size(); ++axis)
      place[axis] += box.offset[axis];
    ranges.Follow(BatchOf(place),
                  {place[place.size() - 2], place.back(), 1, columns},
                  {sums, limits.size()}, limits);
    std::ranges::copy(ranges.low, sums);
    std::ranges::copy(ranges.high, weights);
  }
  NPUREF_ASSIGN_OR_RETURN(low, RowMajor(std::move(low), kFloat32, pool));
  NPUREF_ASSIGN_OR_RETURN(high, RowMajor(std::move(high), kFloat32, pool));
  return OutputBounds{.low = std::move(low), .high = std::move(high)};
}

}  // namespace npuref
