#ifndef NPUREF_OPS_MATMUL_PROBLEM_H_
#define NPUREF_OPS_MATMUL_PROBLEM_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "npuref/kernels/gemm.h"
#include "npuref/ops/epilogue.h"
#include "npuref/ops/matmul.h"
#include "npuref/ops/operand_steps.h"

namespace npuref {

// A MatMul whose operands and options have been checked, with every default
// filled in. It refers to the operands' memory.
struct MatMulProblem {
  struct Operand {
    TensorRef tensor;  // With its transpose applied.
    OperandSteps steps;
    // Per block: the sum over each `block_depth` of K is multiplied by both
    // operands' scales before it is added.
    std::optional<Grid> block_scale;
  };

  static absl::StatusOr<MatMulProblem> Make(const TensorRef& a,
                                            const TensorRef& b,
                                            const MatMulOptions& options);

  int64_t depth() const { return a.tensor.layout.shape().back(); }

  Operand a;  // [batch..., M, K]
  Operand b;  // [batch..., K, N]
  MatMulShapes stored_shapes;
  Shape shape;  // Of the result.
  Arithmetic arithmetic;
  // Of partial sums: int32 or float32.
  DataType sum_type = DataType::kFloat32;
  // The bias, where the sum starts from it.
  std::optional<Grid> start;
  int64_t split_k = 1;
  // Of the operands' scales.
  int64_t group_size = 1;
  int64_t block_depth = 0;
  Epilogue epilogue;
  DataType out_type = DataType::kFloat32;
  CastOptions out_cast;
};

}  // namespace npuref

#endif  // NPUREF_OPS_MATMUL_PROBLEM_H_
