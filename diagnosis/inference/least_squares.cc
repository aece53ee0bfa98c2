#include "npuref/diagnosis/inference/least_squares.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

#include "npuref/base/job.h"

namespace npuref {

double InnerProduct(std::span<const double> a, std::span<const double> b) {
  // Separate sums let the compiler use vectors, in an order that is the same
  // everywhere.
  constexpr size_t kLanes = 8;
  double lanes[kLanes] = {};
  size_t i = 0;
  for (; i + kLanes <= a.size(); i += kLanes) {
    for (size_t lane = 0; lane < kLanes; ++lane)
      lanes[lane] += a[i + lane] * b[i + lane];
  }
  double sum = 0;
  for (; i < a.size(); ++i) sum += a[i] * b[i];
  for (const double lane : lanes) sum += lane;
  return sum;
}

LeastSquares::LeastSquares(std::vector<std::vector<double>> regressors)
    : regressors_(std::move(regressors)) {
  // A regressor that earlier ones already span keeps this share of its size, so
  // that nothing divides by zero.
  constexpr double kLeastPivot = 1e-13;
  for (const std::vector<double>& regressor : regressors_) {
    LeaveIfStopped();
    std::vector<double> row(lower_.size());
    for (size_t i = 0; i < row.size(); ++i)
      row[i] = InnerProduct(regressor, regressors_[i]);
    SolveLower(row, 0);
    const double size = InnerProduct(regressor, regressor);
    const double pivot = size - InnerProduct(row, row);
    row.push_back(std::sqrt(std::max({pivot, kLeastPivot * size, 1e-200})));
    lower_.push_back(std::move(row));
  }
}

void LeastSquares::SolveLower(std::vector<double>& values,
                              int64_t first) const {
  for (int64_t i = first; i < std::ssize(values); ++i) {
    const std::span<const double> row(lower_[i]);
    const double known = InnerProduct(row.subspan(first, i - first),
                                      std::span(values).subspan(first));
    values[i] = (values[i] - known) / row[i];
  }
}

LeastSquares::Solution LeastSquares::Solve(
    std::span<const double> observations) const {
  Solution solution = {.residuals = {observations.begin(), observations.end()}};
  std::vector<double>& unknowns = solution.unknowns;
  for (const std::vector<double>& regressor : regressors_)
    unknowns.push_back(InnerProduct(regressor, observations));
  SolveLower(unknowns, 0);
  for (int64_t i = std::ssize(unknowns) - 1; i >= 0; --i) {
    const double unknown = unknowns[i] /= lower_[i][i];
    for (int64_t j = 0; j < i; ++j) unknowns[j] -= lower_[i][j] * unknown;
    for (size_t j = 0; j < observations.size(); ++j)
      solution.residuals[j] -= regressors_[i][j] * unknown;
  }
  const int64_t spare =
      std::max<int64_t>(std::ssize(observations) - std::ssize(unknowns), 1);
  solution.variance = InnerProduct(solution.residuals, solution.residuals) /
                      static_cast<double>(spare);
  return solution;
}

std::vector<double> LeastSquares::Deviations() const {
  std::vector<double> deviations;
  for (int64_t i = 0; i < std::ssize(lower_); ++i) {
    std::vector<double> unit(lower_.size());
    unit[i] = 1;
    SolveLower(unit, i);
    deviations.push_back(std::sqrt(InnerProduct(unit, unit)));
  }
  return deviations;
}

}  // namespace npuref
