#include "npuref/verdict/residual/output_ranges.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "npuref/base/data_type.h"
#include "npuref/kernels/widest.h"
#include "npuref/ops/gemm/epilogue.h"

namespace npuref {
namespace {

// A float32 step rounds once here and once on the device, by 2^-24 each. Twice
// that also covers converting the sum, and multiplying two scales first.
constexpr float kStepRounding = 0x1p-22F;

// `share` of a size, and never infinite, so that an infinity keeps its value.
float SlackOf(float size, float share) {
  const float slack = size * share;
  return slack < FLT_MAX ? slack : FLT_MAX;
}

float ReductionFloor(const Contraction& contraction) {
  const CutsOfK& cuts = contraction.cuts;
  if (!cuts.reduction_type || !contraction.SumsFloats()) return 0;
  return static_cast<float>(2 * cuts.ranks) *
         TypeRounding::Of(*cuts.reduction_type).absolute;
}

}  // namespace

OutputRanges::OutputRanges(const Contraction& contraction)
    : contraction_(contraction),
      out_rounding_(
          TypeRounding::Of(contraction.out_type, contraction.out_cast)),
      reduction_floor_(ReductionFloor(contraction)) {}

void OutputRanges::Multiply(float cut_share) {
  const float share = kStepRounding + cut_share;
  const float floor = reduction_floor_;
  WithWidestVectors([&, count = count_]() NPUREF_INLINED {
    NPUREF_VECTORIZE
    for (int64_t i = 0; i < count; ++i) {
      const float scale = operands_[i];
      const float first = low[i] * scale;
      const float second = high[i] * scale;
      const float slack =
          SlackOf(std::max(std::fabs(first), std::fabs(second)), share) + floor;
      low[i] = (scale < 0 ? second : first) - slack;
      high[i] = (scale < 0 ? first : second) + slack;
      value[i] *= scale;
      gain[i] *= scale;
      rounding[i] = rounding[i] * std::fabs(scale) + slack;
    }
  });
}

void OutputRanges::Add(bool is_exact) {
  const float share = is_exact ? 0 : kStepRounding;
  WithWidestVectors([&, count = count_]() NPUREF_INLINED {
    NPUREF_VECTORIZE
    for (int64_t i = 0; i < count; ++i) {
      const float addend = operands_[i];
      const float slack =
          SlackOf(std::fabs(value[i]) + std::fabs(addend), share);
      low[i] = low[i] + addend - slack;
      high[i] = high[i] + addend + slack;
      value[i] += addend;
      rounding[i] += slack;
    }
  });
}

void OutputRanges::ReadOperands(const BlockwiseValues& values,
                                const Shape& batch, const Rect& rect) {
  for (int64_t i = 0; i < rect.rows; ++i)
    values.Expand(batch, rect.row + i, rect.column, rect.columns,
                  &operands_[i * rect.columns]);
}

void OutputRanges::Widen(const BlockwiseValues& slack, const Shape& batch,
                         const Rect& rect) {
  ReadOperands(slack, batch, rect);
  for (int64_t i = 0; i < count_; ++i) {
    const float finite_slack = SlackOf(operands_[i], 1);
    low[i] -= finite_slack;
    high[i] += finite_slack;
    rounding[i] += finite_slack;
  }
}

void OutputRanges::LeakyRelu(float slope) {
  const auto activated = [slope](float x) {
    const float below_zero = slope == 0 ? 0 : x * slope;
    return x <= 0 ? below_zero : x;
  };
  WithWidestVectors([&, count = count_]() NPUREF_INLINED {
    NPUREF_VECTORIZE
    for (int64_t i = 0; i < count; ++i) {
      const float first = activated(low[i]);
      const float second = activated(high[i]);
      // With a negative slope, the least output is at zero.
      const float at_zero = low[i] < 0 && high[i] > 0 ? 0 : first;
      const float least = std::min(std::min(first, second), at_zero);
      const float most = std::max(first, second);
      // Near zero, the activation would clip a device's noise on one side.
      gain[i] = value[i] + low[i] > 0 ? gain[i] : 0;
      low[i] = least < 0 ? least * (1 + kStepRounding) : least;
      high[i] = most < 0 ? most * (1 - kStepRounding) : most;
      value[i] = activated(value[i]);
    }
  });
}

void OutputRanges::AllowFor(const TypeRounding& type) {
  WithWidestVectors([&, type, count = count_]() NPUREF_INLINED {
    NPUREF_VECTORIZE
    for (int64_t i = 0; i < count; ++i) {
      const float own_gain = gain[i];
      const float lower = value[i] / 2 + low[i] / 2;
      const float upper = value[i] / 2 + high[i] / 2;
      const float margin = std::min(lower - type.lowest, type.largest - upper);
      gain[i] = margin > 0 ? own_gain : 0;
      rounding[i] += type.Error(std::fabs(value[i]));
    }
  });
}

// A fused kernel may skip the cast, so the range holds both outcomes.
void OutputRanges::CastOnTheWay(DataType type, CastOptions cast) {
  AllowFor(TypeRounding::Of(type, cast));
  uncast_low_ = low;
  uncast_high_ = high;
  RoundThrough(type, cast, count_, low.data());
  RoundThrough(type, cast, count_, high.data());
  for (int64_t i = 0; i < count_; ++i) {
    low[i] = std::min(low[i], uncast_low_[i]);
    high[i] = std::max(high[i], uncast_high_[i]);
  }
}

void OutputRanges::RoundTo9Bits() {
  AllowFor({.absolute = 0.5F, .lowest = -256, .largest = 255});
  for (FloatList* values : {&value, &low, &high})
    std::ranges::transform(*values, values->begin(), npuref::RoundTo9Bits);
}

void OutputRanges::Cast(std::span<float> values) const {
  RoundThrough(contraction_.out_type, contraction_.out_cast, std::ssize(values),
               values.data());
}

void OutputRanges::Follow(const Shape& batch, const Rect& rect,
                          std::span<const float> sums,
                          std::span<const float> limits) {
  count_ = rect.rows * rect.columns;
  for (FloatList* list : {&value, &low, &high, &gain, &rounding, &operands_})
    list->resize(count_);
  WithWidestVectors([&, count = count_]() NPUREF_INLINED {
    NPUREF_VECTORIZE
    for (int64_t i = 0; i < count; ++i) {
      value[i] = sums[i];
      low[i] = sums[i] - limits[i];
      high[i] = sums[i] + limits[i];
      gain[i] = 1;
      rounding[i] = 0;
    }
  });
  bool whole_numbers = false;
  for (const EpilogueStep& step : contraction_.epilogue.steps) {
    if (step.values) ReadOperands(*step.values, batch, rect);
    switch (step.kind) {
      case EpilogueStep::kMultiply:
        Multiply(step.cut_share);
        break;
      case EpilogueStep::kAdd:
        Add(/*is_exact=*/whole_numbers);
        if (step.slack) Widen(*step.slack, batch, rect);
        break;
      case EpilogueStep::kLeakyRelu:
        LeakyRelu(step.slope);
        break;
      case EpilogueStep::kCast:
        CastOnTheWay(step.type, step.cast);
        break;
      case EpilogueStep::kRoundTo9Bits:
        RoundTo9Bits();
        break;
    }
    whole_numbers = step.kind == EpilogueStep::kRoundTo9Bits;
  }
  AllowFor(out_rounding_);
  if (IsInteger(contraction_.out_type)) {
    uncast_low_ = low;
    uncast_high_ = high;
  }
  expected = value;
  // A cast keeps the order of values, so it takes the ends to the ends.
  for (FloatList* values : {&expected, &low, &high}) Cast(*values);
}

// Where the cast overflows, an integer wraps and some floats become NaN.
bool OutputRanges::HoldsOverflow(int64_t i, float actual) const {
  if (IsInteger(contraction_.out_type)) {
    if (contraction_.out_cast.saturate) return false;
    const float width = uncast_high_[i] - uncast_low_[i];
    if (width > out_rounding_.largest - out_rounding_.lowest) return true;
    return low[i] > high[i] && (actual >= low[i] || actual <= high[i]);
  }
  const bool open_below = std::isnan(low[i]);
  const bool open_above = std::isnan(high[i]);
  if (std::isnan(actual)) return open_below || open_above;
  if (open_below && open_above) return !std::isnan(expected[i]);
  return (open_below && actual <= high[i]) || (open_above && actual >= low[i]);
}

}  // namespace npuref
