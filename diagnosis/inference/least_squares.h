// Linear least squares, for the small fits of a diagnosis. One design serves
// any number of right-hand sides.

#ifndef NPUREF_DIAGNOSIS_INFERENCE_LEAST_SQUARES_H_
#define NPUREF_DIAGNOSIS_INFERENCE_LEAST_SQUARES_H_

#include <cstdint>
#include <span>
#include <vector>

namespace npuref {

double InnerProduct(std::span<const double> a, std::span<const double> b);

class LeastSquares {
 public:
  struct Solution {
    std::vector<double> unknowns;
    // What the fit leaves of each observation.
    std::vector<double> residuals;
    // Of one observation, as the spare equations show it.
    double variance = 0;
  };

  // Each regressor has a value for each equation, and there are more equations
  // than regressors.
  explicit LeastSquares(std::vector<std::vector<double>> regressors);

  Solution Solve(std::span<const double> observations) const;

  // For each unknown, its deviation if the observations' is 1. It is huge for
  // one that the design does not determine.
  std::vector<double> Deviations() const;

 private:
  // Divides by the Cholesky factor in place. The values before `first` are
  // zero.
  void SolveLower(std::vector<double>& values, int64_t first) const;

  std::vector<std::vector<double>> regressors_;
  // The rows of the Cholesky factor of the regressors' inner products, each up
  // to the diagonal.
  std::vector<std::vector<double>> lower_;
};

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_INFERENCE_LEAST_SQUARES_H_
