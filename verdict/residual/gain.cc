#include "npuref/verdict/residual/gain.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>

#include "npuref/ops/gemm/epilogue.h"
#include "npuref/verdict/residual/error_model.h"
#include "npuref/verdict/residual/type_rounding.h"

namespace npuref {
namespace {

// What the epilogue may add to every sum alike: a scale's own rounding, and a
// cast that one kernel makes and another skips.
double EpilogueSlope(const Epilogue& epilogue) {
  double slope = 0x1p-22;
  for (const EpilogueStep& step : epilogue.steps) {
    slope += 0x1p-22 + step.cut_share;
    if (step.kind == EpilogueStep::kCast)
      slope += TypeRounding::Of(step.type, step.cast).relative;
  }
  return slope;
}

}  // namespace

GainTest::GainTest(const ResidualSample& sample, const LostKTest& products)
    : sample_(sample),
      sums_(sample.OfEachSum([](const SumFacts& facts) { return facts.sum; })) {
  const ErrorModel& model = sample.model();
  double either_way = EpilogueSlope(sample.contraction().epilogue) +
                      2 * SlopeOf(sample.LateRoundings()) * products.LateBias();
  if (model.members > 1) {
    const SampleValues reduced = sample.OfEachSum(
        [&](const SumFacts& facts) { return model.ReductionLimit(facts, 0); });
    either_way += SlopeOf(reduced) * products.ReductionBias();
  }
  const double growth = SlopeOf(sample.OfEachSum(
      [&](const SumFacts& facts) { return model.Growth(facts); }));
  const double shrinkage = SlopeOf(sample.OfEachSum(
      [&](const SumFacts& facts) { return model.Shrinkage(facts); }));
  most_growth_ = either_way + growth;
  most_shrinkage_ = either_way + growth + shrinkage;
}

double GainTest::SlopeOf(const SampleValues& sizes) const {
  double match = 0;
  double energy = DBL_MIN;
  for (int64_t n = 0; n < sample_.size(); ++n) {
    match += std::fabs(double{sums_[n]}) * sizes[n];
    energy += double{sums_[n]} * sums_[n];
  }
  return match / energy;
}

std::optional<double> GainTest::GainIn(const SampleValues& outputs) const {
  const PatternFit fit =
      sample_.Fit(sample_.Residual(outputs), sums_, -most_shrinkage_,
                  most_growth_, std::log(2 / kChanceOfEachTest));
  if (fit.is_significant) return fit.share;
  return std::nullopt;
}

}  // namespace npuref
