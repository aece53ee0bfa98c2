// One product of the vendor's operators, with what they fuse around it: alpha
// and beta, a sum over the batch, or a third operand that is added or
// multiplied. Each becomes a contraction, and so is run, judged and diagnosed
// as a MatMul.

#ifndef NPUREF_OPS_FUSED_PRODUCT_H_
#define NPUREF_OPS_FUSED_PRODUCT_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/derivation.h"
#include "npuref/ops/gemm/contraction.h"
#include "npuref/ops/matmul.h"
#include "npuref/ops/matmul_problem.h"

namespace npuref {

// Its tensors may lack data (ops/gemm/held_tensor.h), which only checks them.
struct FusedProduct {
  enum class LastStep : uint8_t { kNone, kAdd, kMultiply };

  // Of the matrices. A vector counts as a row of A, or as a column of B.
  MatMulShapes Shapes() const;
  // Of the output, which as in numpy has no axis for a vector.
  absl::StatusOr<Shape> ResultShape() const;

  // Its box has the elements of the output in their order, and an axis for each
  // vector.
  absl::StatusOr<Contraction> Sums() const;
  absl::StatusOr<Derivation> Derive() const;

  TensorRef a;
  TensorRef b;
  // It has the output's type, and no strategy.
  MatMulOptions options;
  ProductDetails details;
  // Whether float32 operands are cast to float16 first.
  bool narrows_to_float16 = false;
  // Whether the products of a batch are all summed into one matrix.
  bool sums_batches = false;

  // y = alpha * sum + beta * c. A term whose factor is 0 is left out.
  float alpha = 1;
  float beta = 1;
  std::optional<TensorRef> c;

  // The result is cast to `middle_type`, and then combined with `third`.
  LastStep last_step = LastStep::kNone;
  DataType middle_type = DataType::kFloat32;
  std::optional<TensorRef> third;
};

// Under the vendor's hf32, some devices keep 10 fraction bits and others 11.
// Gives the options with the other number, if they have one of them.
std::optional<MatMulOptions> WithOtherHf32(MatMulOptions options);

}  // namespace npuref

#endif  // NPUREF_OPS_FUSED_PRODUCT_H_
