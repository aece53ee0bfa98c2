#include "npuref/verdict/residual/sensitivity.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <iterator>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "npuref/base/status.h"

namespace npuref {
namespace {

constexpr double kGains[] = {1e-6, 2e-6, 5e-6, 1e-5, 2e-5, 5e-5, 1e-4,
                             2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.02,
                             0.05, 0.1,  0.2,  0.5,  1};

using Noise = ResidualSample::Noise;

// The device's noise is known only after its cast. Added to a true output, a
// whole last place could carry it over its limit by itself.
bool PutsAnyOutside(const ResidualSample& sample, const SampleValues& change) {
  return sample.AnyOutside(sample.Changed(change, Noise::kNone));
}

absl::StatusOr<bool> CatchesLoss(const ResidualSample& sample,
                                 const LostKTest& test, const RunOfK& run) {
  NPUREF_ASSIGN_OR_RETURN(
      SampleValues change,
      sample.PartOfSums(run.first, run.count, /*centred=*/false));
  std::ranges::transform(change, change.begin(), std::negate<>());
  if (PutsAnyOutside(sample, change)) return true;
  NPUREF_ASSIGN_OR_RETURN(
      const std::optional<double> share,
      test.ShareIn(sample.Changed(change, Noise::kOfDevice), run));
  return share.has_value();
}

// The smallest loss that would be caught, in words, or else nothing.
absl::StatusOr<std::string> LeastLoss(const ResidualSample& sample,
                                      const LostKTest& test,
                                      bool& misses_lost_k) {
  for (const int64_t length : LostKTest::kRunLengths) {
    const std::vector<RunOfK> runs = test.RunsByStrength(length);
    if (runs.empty()) break;
    if (length == 1) {
      NPUREF_ASSIGN_OR_RETURN(const bool catches_weakest,
                              CatchesLoss(sample, test, runs.front()));
      if (catches_weakest) return "one lost k";
    }
    const RunOfK& typical = runs[runs.size() / 2];
    NPUREF_ASSIGN_OR_RETURN(const bool catches,
                            CatchesLoss(sample, test, typical));
    if (catches && length == 1) return "one lost k of typical size";
    misses_lost_k = true;
    if (catches) return absl::StrCat(typical.count, " lost k in a row");
  }
  return "";
}

bool CatchesOutputs(const ResidualSample& sample, const GainTest& test,
                    const SampleValues& outputs) {
  return sample.AnyOutside(outputs) || test.GainIn(outputs).has_value();
}

// The smallest gain of this sign that would be caught, as "0.1%", or nothing.
std::string LeastGain(const ResidualSample& sample, const GainTest& test,
                      double sign) {
  SampleValues change(sample.size());
  const auto is_missed = [&](double gain) {
    const auto factor = static_cast<float>(sign * gain);
    std::ranges::transform(test.sums(), change.begin(),
                           [factor](float sum) { return sum * factor; });
    return !PutsAnyOutside(sample, change) &&
           !test.GainIn(sample.Changed(change, Noise::kOfDevice));
  };
  const double* least = std::ranges::partition_point(kGains, is_missed);
  return least == std::end(kGains) ? "" : absl::StrFormat("%g%%", 100 * *least);
}

std::string DescribeGains(const std::string& up, const std::string& down) {
  if (up.empty()) return down.empty() ? "" : "a gain of -" + down;
  if (down.empty()) return "a gain of +" + up;
  if (up == down) return "a gain of " + up;
  return absl::StrCat("a gain of +", up, " or -", down);
}

}  // namespace

absl::StatusOr<Sensitivity> Sensitivity::Of(const ResidualSample& sample,
                                            const LostKTest& lost_k,
                                            const GainTest& gain) {
  Sensitivity result;
  NPUREF_ASSIGN_OR_RETURN(const std::string loss,
                          LeastLoss(sample, lost_k, result.misses_lost_k));
  const std::string gains =
      DescribeGains(LeastGain(sample, gain, 1), LeastGain(sample, gain, -1));
  const bool both = !loss.empty() && !gains.empty();
  result.text =
      loss.empty() && gains.empty()
          ? "would catch neither lost k nor a wrong gain"
          : absl::StrCat("would catch ", loss, both ? ", or " : "", gains);

  SampleValues negated = sample.actual();
  std::ranges::transform(negated, negated.begin(), std::negate<>());
  result.sees_gross_faults =
      CatchesOutputs(sample, gain, SampleValues(sample.size(), 0)) &&
      CatchesOutputs(sample, gain, negated);
  return result;
}

}  // namespace npuref
