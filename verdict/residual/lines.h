// Some rows of A or columns of B, read whole: what the tests of the residual
// need to know of the factors themselves.

#ifndef NPUREF_VERDICT_RESIDUAL_LINES_H_
#define NPUREF_VERDICT_RESIDUAL_LINES_H_

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "npuref/base/buffer.h"
#include "npuref/base/shape.h"
#include "npuref/ops/gemm/contraction.h"

namespace npuref {

// A row-major matrix of float32.
class FloatMatrix {
 public:
  static absl::StatusOr<FloatMatrix> Allocate(int64_t rows, int64_t columns);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  float* Row(int64_t i) { return memory_.as<float>() + i * columns_; }
  const float* Row(int64_t i) const {
    return memory_.as<float>() + i * columns_;
  }

  // So many columns from `first` on, as a tensor that refers to this matrix.
  TensorRef Columns(int64_t first, int64_t count) const;
  TensorRef ref() const { return Columns(0, columns_); }

 private:
  Buffer memory_;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
};

// By the fp32 unit. Both are float32 matrices.
absl::StatusOr<FloatMatrix> ProductOf(const TensorRef& a, const TensorRef& b);
TensorRef Transposed(const TensorRef& matrix);

// A rectangle of one of an operand's matrices, with its block scales applied.
// The caller holds a DefaultFloatMode.
absl::StatusOr<FloatMatrix> ScaledFactors(const Factors& factors,
                                          const Shape& batch, const Rect& rect);

// The factors of a rectangle of sums. Each line is a row of its matrix, with a
// column for each k, scaled as it enters the sum.
struct Lines {
  // `batch` and `rect` count as the contraction's box does. A factor that is
  // not finite is read as 0. The caller holds a DefaultFloatMode.
  static absl::StatusOr<Lines> Of(const Contraction& contraction,
                                  const Shape& batch, const Rect& rect);

  FloatMatrix of_a;
  FloatMatrix of_b;
};

// The 2-norm of `count` values.
double NormOf(const float* values, int64_t count);

// The share of the lines that count as independent: near 1 for random ones, and
// 1 / n for n copies of one line, or n constant lines. Lines that are alike
// round alike, and their errors are not separate evidence. Line i of every
// matrix counts as one line. All have one shape.
absl::StatusOr<double> IndependentShare(
    std::span<const FloatMatrix* const> matrices);

}  // namespace npuref

#endif  // NPUREF_VERDICT_RESIDUAL_LINES_H_
