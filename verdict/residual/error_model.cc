#include "npuref/verdict/residual/error_model.h"

#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"

namespace npuref {
namespace {

// How much further a sum strays on its way than random signs would take it.
float Detour(const SumFacts& facts) {
  return std::max(facts.peak - std::fabs(facts.sum) - 2 * facts.spread, 0.0F);
}

}  // namespace

float AccumulatorStep(const Contraction& contraction) {
  if (!contraction.SumsFloats()) return 0;
  return Bits(contraction.a.type()) <= 8 ? 0x1p-13F : 0x1p-23F;
}

ErrorModel ErrorModel::Of(const Contraction& contraction) {
  const auto sums = static_cast<double>(
      std::max<int64_t>(ElementCount(contraction.box.shape), 1));
  // By Hoeffding's inequality, for both signs of each sum's error.
  const double sigmas = std::sqrt(2 * std::log(2 * sums / kChanceOfEachTest));
  ErrorModel model = {.step = AccumulatorStep(contraction),
                      .sigmas = static_cast<float>(sigmas)};
  const CutsOfK& cuts = contraction.cuts;
  if (cuts.ranks * cuts.repeats > 1) {
    const auto repeats = static_cast<float>(cuts.repeats);
    model.members = static_cast<float>(cuts.ranks) * repeats;
    // Ranks may scale integer sums first, and then reduce them as float32.
    const bool in_own_type = contraction.SumsFloats() && cuts.reduction_type;
    model.reduction = TypeRounding::Of(in_own_type ? *cuts.reduction_type
                                                   : DataType::kFloat32);
    // Repeats of a partial sum round alike.
    model.reduction_deviations = std::sqrt((model.members + 1) / 3 * repeats);
  }
  if (const DataType type = contraction.b.steps.rounded_to; Bits(type) < 32)
    model.dequantising = TypeRounding::Of(type).relative;
  return model;
}

bool ErrorModel::MayOverflowUnit(const SumFacts& facts) const {
  // A device may sum integer weights first, and scale them down afterwards.
  const float largest = dequantising > 0 ? 0x1p100F : FLT_MAX;
  const float size =
      std::isfinite(facts.sum) ? Reach(facts) : facts.weight + facts.start;
  return size >= largest;
}

bool ErrorModel::MayOverflowReduction(const SumFacts& facts) const {
  const float size = std::isfinite(facts.sum)
                         ? ReductionReach(facts) + Limit(facts)
                         : facts.weight + facts.start;
  return members > 1 && size >= reduction.largest;
}

// Truncation shrinks a partial sum, so it grows the result only where that has
// the other sign. Rounding to nearest is biased only where it repeats itself.
float ErrorModel::Growth(const SumFacts& facts) const {
  const float all_steps = step * facts.count;
  const float balance = facts.a_balance * facts.b_balance;
  const float opposed = std::max(facts.sum < 0 ? balance : -balance, 0.0F);
  const float detour = Detour(facts) + facts.start;
  const float underflow = step > 0 ? facts.count * FLT_MIN : 0;
  return detour * Drift(facts) + Reach(facts) * all_steps * opposed +
         (std::fabs(facts.sum) + detour) * all_steps * Lean(facts) / 4 +
         2 * dequantising * (std::fabs(facts.sum) + facts.start) + underflow;
}

float ErrorModel::Shrinkage(const SumFacts& facts) const {
  const float size = std::fabs(facts.sum) + Detour(facts) + facts.start;
  return size * (Drift(facts) + 2 * dequantising);
}

}  // namespace npuref
