// The factors of exact sums: whole numbers that are as large and as dense as a
// limit on the partial sums allows.
//
// Where the limit is small they are sparse, in a pattern that keeps every k in
// every 16 x 16 tile of the output: each k is used by one row in every few, and
// by one column in every few.

#ifndef NPUREF_GOLDEN_CASES_EXACT_FACTORS_H_
#define NPUREF_GOLDEN_CASES_EXACT_FACTORS_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "npuref/base/progress.h"
#include "npuref/catalog/problem.h"
#include "npuref/golden/cases/exact_budget.h"
#include "npuref/layout/layout.h"
#include "npuref/ops/gemm/conv_geometry.h"
#include "npuref/ops/matmul_plan.h"

namespace npuref {

struct ExactMatMul {
  // A backward pass sums over M and over N as well.
  struct Backward {
    ExactInput dy;
    SumLimit da;
    SumLimit db;
  };

  // Gives the inputs their formulas.
  absl::Status Draw(uint64_t seed, Warnings& warnings) const;

  ExactInput a;
  ExactInput b;
  MatMulShapes shapes;
  SumLimit limit;
  std::optional<Backward> backward;
  // Of integer weights, with the elements that share one of its values.
  std::optional<ExactInput> b_offset;
  int64_t group_size = 1;
  // Whether B and its offsets both have a first axis of experts or of ranks.
  bool is_stacked = false;
};

struct ExactConvolution {
  absl::Status Draw(Warnings& warnings) const;

  ExactInput x;
  ExactInput filter;
  ConvAxes axes;
  ConvGeometry geometry;
  SumLimit limit;
};

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASES_EXACT_FACTORS_H_
