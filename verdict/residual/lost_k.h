// Looks for products that are missing from the sums, or are in them twice.
//
// One lost product may be smaller than the honest noise of its sum. But it is
// lost from thousands of sums at once, in the pattern of a column of A times a
// row of B, and rounding noise has no such pattern.

#ifndef NPUREF_VERDICT_RESIDUAL_LOST_K_H_
#define NPUREF_VERDICT_RESIDUAL_LOST_K_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/verdict/residual/sample.h"

namespace npuref {

// Neighbouring k, counted from the contraction's first.
struct RunOfK {
  int64_t first;
  int64_t count;
};

// The sample must outlive it.
class LostKTest {
 public:
  // Runs of these lengths are tested, each from a multiple of its length.
  static constexpr int64_t kRunLengths[] = {1, 4, 16, 64, 256};

  explicit LostKTest(const ResidualSample& sample);

  // Describes a run that the device has lost or doubled, if there is one.
  absl::StatusOr<std::optional<std::string>> Find() const;

  // The share of the run's products in the error of `outputs`, if no correct
  // device would have it. A lost run has -1.
  absl::StatusOr<std::optional<double>> ShareIn(const SampleValues& outputs,
                                                const RunOfK& run) const;

  // The runs of this length whose products are not all zero, weakest first.
  std::vector<RunOfK> RunsByStrength(int64_t length) const;

  // The share of its largest error by which the reduction may be biased, and
  // the same for the roundings after it.
  double ReductionBias() const;
  double LateBias() const;

 private:
  RunOfK RunAt(int64_t first, int64_t length) const;
  // The sum of a list that has a value for each k.
  static double Total(const std::vector<double>& list, const RunOfK& run);
  // Whether the reduction and the later roundings keep its products on average.
  bool SurvivesRounding(const RunOfK& run) const;
  // For each k, the sum of its centred products times the centred residual.
  absl::StatusOr<std::vector<double>> Matches(
      const SampleValues& residual) const;

  const ResidualSample& sample_;
  const int64_t depth_;
  // For each k, the mean square of its centred products.
  std::vector<double> energies_;
  // The root mean square of the sums, less what their rows and columns share,
  // and the same of each rank's partial sums.
  double spread_ = 0;
  std::vector<double> rank_spreads_;
  // The last places of the accumulator, the reduction and the later roundings.
  double unit_step_;
  double reduction_step_;
  double late_step_;
  // The most that truncation takes from each sum, with the sum's sign.
  SampleValues shrinkage_;
  double log_odds_;
};

}  // namespace npuref

#endif  // NPUREF_VERDICT_RESIDUAL_LOST_K_H_
