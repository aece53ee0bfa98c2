#include "npuref/verdict/sum_error.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/verdict/element.h"
#include "npuref/verdict/residual/error_model.h"

namespace npuref {
namespace {

// (1 + step)^count - 1, or a little more, and the same on every machine.
double Growth(double step, int64_t count) {
  double power = 1;
  for (double factor = 1 + step; count > 0; count /= 2, factor *= factor) {
    if (count % 2 != 0) power *= factor;
  }
  return (power - 1) * (1 + 0x1p-16);
}

}  // namespace

SumError SumError::Of(const Contraction& contraction) {
  const int64_t depth = contraction.ProductCount();
  SumError error = {.depth = depth, .step = AccumulatorStep(contraction)};
  // The operands' scales round too.
  const bool has_scales =
      contraction.b.steps.scale || contraction.b.block_scale;
  const int64_t roundings = 2 * depth + 2 + (has_scales ? 8 : 0);
  error.floor = static_cast<double>(roundings) * 0x1p-126;
  const CutsOfK& cuts = contraction.cuts;
  if (const std::optional<DataType> type = cuts.reduction_type;
      type && IsFloat(*type) && Bits(*type) < 32) {
    const int64_t steps = 2 * cuts.ranks * cuts.repeats;
    error.reduction = Growth(Spacing(*type, 1) / 2, steps);
    error.floor += static_cast<double>(steps) * Spacing(*type, 0);
  }
  const double own = Growth(error.step, roundings);
  // The weights were themselves summed in float32.
  error.growth =
      (own + (1 + own) * error.reduction) * (1 + Growth(0x1p-23, depth + 2));
  error.floor *= 1 + error.growth;
  return error;
}

double SumError::Likely(double weights, double squares, double sum) const {
  const auto count = static_cast<double>(depth);
  // The second keeps it right where the squares underflow.
  const double spread =
      std::max(std::sqrt(squares), weights / std::sqrt(count + 1));
  const double partial = std::fabs(sum) + 3 * spread;
  const double lean = weights > 0 ? std::fabs(sum) / weights : 0;
  const double steps = count * (1.0 / 16 + lean) + 4 * std::sqrt(count) + 4;
  const double likely = partial * (step * steps + reduction) + floor;
  return likely < Worst(weights) ? likely : Worst(weights);
}

}  // namespace npuref
