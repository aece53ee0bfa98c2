#include "npuref/diagnosis/inference/k_weights.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <set>
#include <utility>

#include "npuref/base/job.h"
#include "npuref/diagnosis/inference/least_squares.h"

namespace npuref {
namespace {

// The k from `begin` up to `end`.
struct Stretch {
  int64_t begin = 0;
  int64_t end = 0;
  // The squares of the errors that a weight of its own would take away.
  double gain = 0;
};

class WeightFitter {
 public:
  explicit WeightFitter(std::vector<ProductsAndError> outputs)
      : depth_(std::ssize(outputs[0].products)), energy_(depth_ + 1) {
    for (ProductsAndError& output : outputs) {
      // Every output counts alike, whatever its scale.
      std::vector<double>& sums = output.products;
      const double unit = 1 / (std::sqrt(InnerProduct(sums, sums)) +
                               std::fabs(output.start) + 1e-300);
      sums.insert(sums.begin(), 0);
      for (int64_t k = 1; k <= depth_; ++k) {
        const double product = sums[k] * unit;
        energy_[k] += product * product;
        sums[k] = sums[k - 1] + product;
      }
      sums_.push_back(std::move(sums));
      starts_.push_back(output.start * unit);
      errors_.push_back(output.error * unit);
    }
    for (int64_t k = 1; k <= depth_; ++k) energy_[k] += energy_[k - 1];
  }

  KWeights Fit() {
    constexpr double kExplained = 1e-3;
    // A weight that so many deviations set apart is no chance.
    constexpr double kSignificant = 3.5;
    KWeights best = FitStretches();
    // Weights that repeat leave the whole of K with one that is neither 0
    // nor 1.
    const std::vector<double> whole = SumsOver(0, depth_);
    const double size = InnerProduct(whole, whole);
    const LeastSquares::Solution mean = LeastSquares({whole}).Solve(errors_);
    const double margin = kSignificant * std::sqrt(mean.variance / size);
    if (std::fabs(mean.unknowns[0]) < margin ||
        std::fabs(mean.unknowns[0] + 1) < margin)
      return best;
    for (const int64_t longest : {16, 64, 96, 256}) {
      const int64_t period = std::min(longest, depth_);
      if (best.left_over < kExplained || 2 * period > count()) break;
      KWeights repeating = FitPeriod(period);
      if (4 * repeating.left_over < best.left_over) best = std::move(repeating);
    }
    return best;
  }

 private:
  int64_t count() const { return std::ssize(errors_); }

  std::vector<double> SumsOver(int64_t begin, int64_t end) const {
    std::vector<double> values;
    values.reserve(sums_.size());
    for (const std::vector<double>& sums : sums_)
      values.push_back(sums[end] - sums[begin]);
    return values;
  }

  // The start, if there is one, is the last unknown.
  LeastSquares::Solution Solve(
      std::vector<std::vector<double>> regressors) const {
    if (InnerProduct(starts_, starts_) > 0 &&
        count() > std::ssize(regressors) + 4)
      regressors.push_back(starts_);
    return LeastSquares(std::move(regressors)).Solve(errors_);
  }

  // For each k, the inner product of the residuals with the sums of the
  // products before it.
  std::vector<double> Correlations(const std::vector<double>& residuals) const {
    std::vector<double> correlations(depth_ + 1);
    for (size_t i = 0; i < sums_.size(); ++i) {
      for (int64_t k = 0; k <= depth_; ++k)
        correlations[k] += residuals[i] * sums_[i][k];
    }
    return correlations;
  }

  Stretch BestStretch(const std::vector<double>& correlations) const {
    Stretch best;
    const auto consider = [&](int64_t begin, int64_t end) {
      const double along = correlations[end] - correlations[begin];
      const double energy = energy_[end] - energy_[begin];
      if (energy > 1e-12 * energy_.back() && along * along > best.gain * energy)
        best = {.begin = begin, .end = end, .gain = along * along / energy};
    };
    for (int64_t length = 1; length <= depth_; length *= 2) {
      for (int64_t begin = 0; begin + length <= depth_; ++begin)
        consider(begin, begin + length);
    }
    for (int round = 0; round < 2; ++round) {
      for (int64_t end = best.begin + 1; end <= depth_; ++end)
        consider(best.begin, end);
      for (int64_t begin = 0; begin < best.end; ++begin)
        consider(begin, best.end);
    }
    return best;
  }

  // Where K would end if the rest was dropped. Even a few outputs show that.
  int64_t LikeliestEnd() const {
    std::vector<double> misfits(depth_);
    for (size_t i = 0; i < sums_.size(); ++i) {
      for (int64_t k = 0; k < depth_; ++k) {
        const double left = errors_[i] + sums_[i].back() - sums_[i][k];
        misfits[k] += left * left;
      }
    }
    return std::ranges::min_element(misfits) - misfits.begin();
  }

  KWeights FitStretches() const {
    constexpr int64_t kMostCuts = 48;
    // The best of K stretches gains about 2 ln K times the variance by chance.
    const double least_gain =
        std::min(2 * std::log(depth_) + 4, static_cast<double>(count()) / 4);
    std::set<int64_t> cuts = {0, LikeliestEnd(), depth_};
    while (true) {
      LeaveIfStopped();
      std::vector<std::vector<double>> regressors;
      std::vector<int64_t> run_of_k(depth_);
      for (auto cut = cuts.begin(); *cut < depth_; ++cut) {
        std::fill(run_of_k.begin() + *cut, run_of_k.begin() + *std::next(cut),
                  std::ssize(regressors));
        regressors.push_back(SumsOver(*cut, *std::next(cut)));
      }
      const LeastSquares::Solution solution = Solve(std::move(regressors));
      const int64_t cuts_before = std::ssize(cuts);
      const bool is_exact =
          solution.variance < 1e-16 * InnerProduct(errors_, errors_);
      if (!is_exact && cuts_before + 2 <= std::min(kMostCuts, count() / 2)) {
        const Stretch stretch = BestStretch(Correlations(solution.residuals));
        if (stretch.gain > least_gain * solution.variance)
          cuts.insert({stretch.begin, stretch.end});
      }
      if (std::ssize(cuts) == cuts_before) return WeightsOf(solution, run_of_k);
    }
  }

  KWeights FitPeriod(int64_t period) const {
    std::vector<std::vector<double>> regressors(period,
                                                std::vector<double>(count()));
    std::vector<int64_t> class_of_k(depth_);
    for (int64_t k = 0; k < depth_; ++k) class_of_k[k] = k % period;
    for (int64_t i = 0; i < count(); ++i) {
      for (int64_t k = 0; k < depth_; ++k)
        regressors[class_of_k[k]][i] += sums_[i][k + 1] - sums_[i][k];
    }
    KWeights weights = WeightsOf(Solve(std::move(regressors)), class_of_k);
    // Any k of a class shows the weight of all.
    for (int64_t k = period; k < depth_; ++k)
      weights.is_visible[k % period] =
          weights.is_visible[k % period] || weights.is_visible[k];
    for (int64_t k = period; k < depth_; ++k)
      weights.is_visible[k] = weights.is_visible[k % period];
    return weights;
  }

  KWeights WeightsOf(const LeastSquares::Solution& solution,
                     const std::vector<int64_t>& unknown_of_k) const {
    // Five deviations of a single k's weight must stay below a half.
    constexpr double kLeastEnergy = 100;
    KWeights weights = {.left_over = solution.variance *
                                     static_cast<double>(count()) /
                                     InnerProduct(errors_, errors_)};
    for (int64_t k = 0; k < depth_; ++k) {
      const double energy = energy_[k + 1] - energy_[k];
      weights.of_k.push_back(1 + solution.unknowns[unknown_of_k[k]]);
      weights.is_visible.push_back(energy > kLeastEnergy * solution.variance +
                                                1e-12 * energy_.back());
    }
    if (std::ssize(solution.unknowns) > std::ranges::max(unknown_of_k) + 1)
      weights.of_start += solution.unknowns.back();
    return weights;
  }

  const int64_t depth_;
  // For each output and each k, the sum of the products before it.
  std::vector<std::vector<double>> sums_;
  // For each k, the squares of all products before it.
  std::vector<double> energy_;
  std::vector<double> starts_;
  std::vector<double> errors_;
};

}  // namespace

KWeights FitKWeights(std::vector<ProductsAndError> outputs) {
  return WeightFitter(std::move(outputs)).Fit();
}

}  // namespace npuref
