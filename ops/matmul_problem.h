// Checks a MatMul's operands and options, and turns them into a contraction.
// docs/matmul.md has the forms that are allowed.

#ifndef NPUREF_OPS_MATMUL_PROBLEM_H_
#define NPUREF_OPS_MATMUL_PROBLEM_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "npuref/base/shape.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/gemm/contraction.h"
#include "npuref/ops/matmul.h"
#include "npuref/ops/matmul_plan.h"

namespace npuref {

// A MatMul with every default filled in. It refers to the operands' memory.
struct MatMulProblem {
  static absl::StatusOr<MatMulProblem> Make(const TensorRef& a,
                                            const TensorRef& b,
                                            const MatMulOptions& options);

  // Of the whole result.
  const Shape& shape() const { return contraction.box.shape; }

  Contraction contraction;
  // Only with a strategy.
  std::optional<MatMulPlan> plan;
  // The elements that share one of an operand's scales.
  int64_t group_size = 1;
};

// Where one of the vendor's operators differs from MatMul, whose options are
// public.
struct ProductDetails {
  // The rows of A, the columns of B and the k that share one scale of a block.
  // Each is the group size unless it is stated.
  std::optional<int64_t> block_rows;
  std::optional<int64_t> block_columns;
  // Whether MX scales come in pairs even where their rank leaves a doubt.
  bool pairs_mx_scales = false;
  // Convolutions keep all bits of a lone scale.
  bool cuts_lone_scale = true;
};

// The product of factors whose shapes are known to fit, by the options' unit,
// precision, bias, scales and output. It leaves their strategy aside. `shape`
// is [batch..., M, N].
absl::StatusOr<Contraction> ContractionOf(Factors a, Factors b,
                                          const Shape& shape, int64_t depth,
                                          const MatMulOptions& options,
                                          const ProductDetails& details = {});

// By default 32 for MX, 128 for scales per block, and otherwise 1.
int64_t GroupSizeOf(const Scales& scales);

// The tensor with its last two axes exchanged, if `transposed`.
TensorRef Oriented(const TensorRef& tensor, bool transposed);

}  // namespace npuref

#endif  // NPUREF_OPS_MATMUL_PROBLEM_H_
