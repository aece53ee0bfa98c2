// Looks for sums that are all too large or too small by one factor: the slope
// of the residual against the true sums. Truncation may shrink a sum, and
// hardly grows it, so the two directions have different limits.

#ifndef NPUREF_VERDICT_RESIDUAL_GAIN_H_
#define NPUREF_VERDICT_RESIDUAL_GAIN_H_

#include <optional>

#include "npuref/verdict/residual/lost_k.h"
#include "npuref/verdict/residual/sample.h"

namespace npuref {

// The sample must outlive it.
class GainTest {
 public:
  GainTest(const ResidualSample& sample, const LostKTest& products);

  // By what share `outputs` are too large, if no correct device's would be.
  // Zeros have -1.
  std::optional<double> GainIn(const SampleValues& outputs) const;

  // The true sums, in the sample's units.
  const SampleValues& sums() const { return sums_; }

 private:
  // The slope that errors of these sizes have if each has its sum's sign.
  double SlopeOf(const SampleValues& sizes) const;

  const ResidualSample& sample_;
  const SampleValues sums_;
  double most_growth_ = 0;
  double most_shrinkage_ = 0;
};

}  // namespace npuref

#endif  // NPUREF_VERDICT_RESIDUAL_GAIN_H_
