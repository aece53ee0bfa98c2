// Single outputs of a computation, as the sums that they are.

#ifndef NPUREF_VERDICT_TERMS_H_
#define NPUREF_VERDICT_TERMS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/matmul_problem.h"
#include "npuref/verdict/computation.h"

namespace npuref {

// start + the sum of a[k] * b[k], in the order of k.
struct Terms {
  int64_t size() const { return std::ssize(a); }
  // Of the products from `begin` to `end`, without the start.
  double Products(int64_t begin, int64_t end) const;
  double Sum() const { return start + Products(0, size()); }

  std::vector<double> a;
  std::vector<double> b;
  double start = 0;
};

// A MatMul's operand as float32 values that the unit multiplies: dequantised,
// scaled and narrowed. Only `box` of it, as a plain tensor. With
// `weights_from`, the exponent of subnormals, each value is replaced by its
// weight: see WeightOf.
absl::StatusOr<Tensor> Factors(const MatMulProblem::Operand& operand,
                               const Slice& box,
                               std::optional<int> weights_from = {});

// Reads the terms of outputs. It keeps the rows and columns that it has read.
// The caller holds a DefaultFloatMode.
class TermReader {
 public:
  static absl::StatusOr<TermReader> Make(const Computation& computation);

  const Computation& computation() const { return computation_; }

  // The coordinate is one of the whole result. Terms before `first` are left
  // out, for a MatMul only.
  Terms At(const Shape& coordinate, int64_t first = 0) const;

  // What the steps after the sum make of it, up to the cast, and with the cast.
  double Scaled(const Shape& coordinate, double sum) const;
  double Output(const Shape& coordinate, double sum, DataType type,
                CastOptions cast) const;

  // The likely or the worst error of a device's sum. 0 where it has no choice.
  double Error(const Terms& terms, bool worst = false) const;

 private:
  explicit TermReader(Computation computation)
      : computation_(std::move(computation)) {}

  const std::vector<double>& Line(int side, const Shape& coordinate) const;
  Terms ConvTerms(const Shape& coordinate) const;

  Computation computation_;
  std::optional<MatMulProblem> problem_;
  mutable std::map<std::vector<int64_t>, std::vector<double>> lines_[2];
};

}  // namespace npuref

#endif  // NPUREF_VERDICT_TERMS_H_
