#include "npuref/verdict/residual/lost_k.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "npuref/base/status.h"
#include "npuref/kernels/widest.h"

namespace npuref {
namespace {

// For each k, the sum over the lines of `left` times `right`.
FloatList ColumnProducts(const FloatMatrix& left, const FloatMatrix& right) {
  const int64_t depth = left.columns();
  FloatList sums(depth);
  WithWidestVectors([&]() NPUREF_INLINED {
    for (int64_t i = 0; i < left.rows(); ++i) {
      const float* first = left.Row(i);
      const float* second = right.Row(i);
      NPUREF_VECTORIZE
      for (int64_t k = 0; k < depth; ++k) sums[k] += first[k] * second[k];
    }
  });
  return sums;
}

// The bias of a rounding to nearest falls at least as the square of its step
// over the spread of its inputs.
double BiasedShare(double step, double spread) {
  return step >= spread ? 1 : step * step / (spread * spread);
}

std::string DescribeRun(const RunOfK& run, int64_t k_begin, double share) {
  const int64_t first = k_begin + run.first;
  const std::string which =
      run.count == 1
          ? absl::StrCat("k = ", first)
          : absl::StrCat("k = ", first, " to ", first + run.count - 1);
  return absl::StrFormat(
      "the whole output, whose errors hold %+.2f times the products of %s",
      share, which);
}

}  // namespace

LostKTest::LostKTest(const ResidualSample& sample)
    : sample_(sample), depth_(sample.contraction().depth()), energies_(depth_) {
  const auto outputs = static_cast<double>(sample.size());
  for (const ResidualSample::Patch& patch : sample.patches()) {
    const Lines& lines = patch.lines;
    const FloatList of_a = ColumnProducts(lines.of_a, lines.of_a);
    const FloatList of_b = ColumnProducts(lines.of_b, lines.of_b);
    for (int64_t k = 0; k < depth_; ++k)
      energies_[k] += double{of_a[k]} * of_b[k] / outputs;
  }
  spread_ = std::sqrt(Total(energies_, {.first = 0, .count = depth_}));
  const int64_t ranks = sample.contraction().cuts.ranks;
  for (int64_t rank = 0; rank < ranks; ++rank) {
    const RunOfK part = {.first = rank * (depth_ / ranks),
                         .count = depth_ / ranks};
    rank_spreads_.push_back(std::sqrt(Total(energies_, part)));
  }

  const ErrorModel& model = sample.model();
  unit_step_ = sample.RootMeanSquare(sample.OfEachSum(
      [&](const SumFacts& facts) { return model.UnitStep(facts); }));
  reduction_step_ = sample.RootMeanSquare(sample.OfEachSum(
      [&](const SumFacts& facts) { return model.ReductionStep(facts); }));
  late_step_ = 2 * sample.RootMeanSquare(sample.LateRoundings());
  shrinkage_ = sample.OfEachSum([&](const SumFacts& facts) {
    return std::copysign(model.Shrinkage(facts), facts.sum);
  });
  // There are fewer than 2 K runs, and each may err either way.
  log_odds_ = std::log(4 * static_cast<double>(depth_ + 1) / kChanceOfEachTest);
}

double LostKTest::Total(const std::vector<double>& list, const RunOfK& run) {
  const auto first = list.begin() + run.first;
  return std::accumulate(first, first + run.count, 0.0);
}

RunOfK LostKTest::RunAt(int64_t first, int64_t length) const {
  return {.first = first, .count = std::min(length, depth_ - first)};
}

double LostKTest::ReductionBias() const {
  return BiasedShare(reduction_step_, std::ranges::min(rank_spreads_));
}

double LostKTest::LateBias() const {
  const bool is_even =
      sample_.contraction().out_cast.rounding == Rounding::kRint;
  return is_even ? BiasedShare(late_step_, spread_) : 1;
}

// A rounding to nearest keeps a small product on average, if the rest of what
// it rounds varies by more than its step.
bool LostKTest::SurvivesRounding(const RunOfK& run) const {
  const int64_t rank_depth = depth_ / std::ssize(rank_spreads_);
  for (int64_t rank = run.first / rank_depth;
       rank * rank_depth < run.first + run.count; ++rank) {
    if (rank_spreads_[rank] < reduction_step_) return false;
  }
  return spread_ >= late_step_;
}

absl::StatusOr<std::optional<double>> LostKTest::ShareIn(
    const SampleValues& outputs, const RunOfK& run) const {
  SampleValues residual = sample_.Residual(outputs);
  NPUREF_ASSIGN_OR_RETURN(
      SampleValues products,
      sample_.PartOfSums(run.first, run.count, /*centred=*/true));
  // A truncating unit's bias is common to a row or a column.
  sample_.Centre(residual);
  sample_.Centre(products);
  const PatternFit fit =
      sample_.Fit(residual, products, /*least=*/0, /*most=*/0, log_odds_);
  if (!fit.is_significant || !SurvivesRounding(run)) return std::nullopt;
  // A unit may cut up to its last place off each product.
  const double cut_share = unit_step_ * std::sqrt(run.count) / fit.size;
  // And the sums that it shrinks may resemble the run's own.
  const double shrunk_share =
      sample_.Fit(shrinkage_, products, -INFINITY, INFINITY, log_odds_).share;
  const double honest_share =
      std::max(cut_share, 0.5 + std::fabs(shrunk_share));
  if (std::fabs(fit.share) >= honest_share) return fit.share;
  return std::nullopt;
}

// They are the diagonal of A' R B', so one GEMM gives them all.
absl::StatusOr<std::vector<double>> LostKTest::Matches(
    const SampleValues& residual) const {
  std::vector<double> matches(depth_);
  const Shape shape = {sample_.patch_rows(), sample_.patch_columns()};
  const float* errors = residual.data();
  for (const ResidualSample::Patch& patch : sample_.patches()) {
    NPUREF_ASSIGN_OR_RETURN(
        const TensorRef matrix,
        TensorRef::Of({.type = DataType::kFloat32,
                       .shape = shape,
                       .data = reinterpret_cast<const std::byte*>(errors)}));
    NPUREF_ASSIGN_OR_RETURN(const FloatMatrix through_b,
                            ProductOf(matrix, patch.lines.of_b.ref()));
    const FloatList own = ColumnProducts(patch.lines.of_a, through_b);
    std::ranges::transform(matches, own, matches.begin(), std::plus<>());
    errors += ElementCount(shape);
  }
  return matches;
}

absl::StatusOr<std::optional<std::string>> LostKTest::Find() const {
  SampleValues residual = sample_.Residual(sample_.actual());
  sample_.Centre(residual);
  const double noise = sample_.RootMeanSquare(residual);
  if (noise == 0) return std::nullopt;
  NPUREF_ASSIGN_OR_RETURN(const std::vector<double> matches, Matches(residual));

  // These rough figures only choose the runs that ShareIn looks at.
  constexpr double kLeastRoughShare = 0.25;
  constexpr double kLeastRoughSigmas = 3;
  constexpr size_t kRunsOfEachLength = 4;
  const double telling =
      sample_.telling_share() * static_cast<double>(sample_.size());
  std::vector<std::pair<double, RunOfK>> suspects;
  const auto by_strength = [](const auto& suspect) { return -suspect.first; };
  for (const int64_t length : kRunLengths) {
    std::vector<std::pair<double, RunOfK>> runs;
    for (int64_t first = 0; first < depth_; first += length) {
      const RunOfK run = RunAt(first, length);
      const double energy = Total(energies_, run) * telling;
      const double match = std::fabs(Total(matches, run));
      const double sigmas = match / (noise * std::sqrt(energy));
      if (match > kLeastRoughShare * energy && sigmas > kLeastRoughSigmas &&
          SurvivesRounding(run))
        runs.emplace_back(sigmas, run);
    }
    std::ranges::stable_sort(runs, {}, by_strength);
    runs.resize(std::min(runs.size(), kRunsOfEachLength));
    suspects.insert(suspects.end(), runs.begin(), runs.end());
  }
  // The run that explains most of the residual is the one to report.
  std::ranges::stable_sort(suspects, {}, by_strength);
  for (const auto& [sigmas, run] : suspects) {
    NPUREF_ASSIGN_OR_RETURN(const std::optional<double> share,
                            ShareIn(sample_.actual(), run));
    if (share) return DescribeRun(run, sample_.contraction().k_begin, *share);
  }
  return std::nullopt;
}

std::vector<RunOfK> LostKTest::RunsByStrength(int64_t length) const {
  std::vector<std::pair<double, int64_t>> strengths;
  for (int64_t first = 0; first < depth_; first += length) {
    const RunOfK run = RunAt(first, length);
    if (sample_.HasProducts(run.first, run.count))
      strengths.emplace_back(Total(energies_, run), first);
  }
  std::ranges::sort(strengths);
  std::vector<RunOfK> runs;
  for (const auto& [energy, first] : strengths)
    runs.push_back(RunAt(first, length));
  return runs;
}

}  // namespace npuref
