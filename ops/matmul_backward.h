// The gradient of one operand of a sliced MatMul, in that operand's stored
// order.

#ifndef NPUREF_OPS_MATMUL_BACKWARD_H_
#define NPUREF_OPS_MATMUL_BACKWARD_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "npuref/ops/gemm/contraction.h"
#include "npuref/ops/matmul.h"

namespace npuref {

struct MatMulGradient {
  // Fails unless `dy` fits the plan and the options have no scales or ReLU.
  absl::Status Check() const;

  const Shape& shape() const { return of_b ? plan.shapes.b : plan.shapes.a; }

  // What each rank multiplies by: in the gathered form, the operand after its
  // gather. Gradients are summed over this sharding's mirror groups. Those
  // include the repeats, so the sum is plan.repeats times the true gradient.
  Sharding Used(bool is_b) const;

  // One rank's gradient before that sum, by the options' unit. Batch axes that
  // the operand broadcasts are added in rising order.
  absl::StatusOr<Tensor> Local(int64_t rank) const;

  // The same sums as contractions, for a verdict. Their output is float32 or
  // int32. Batch axes that the operand broadcasts are part of their K.
  absl::StatusOr<Contraction> LocalSums(int64_t rank) const;
  // For the whole gradient, summed over ranks. An integer one must have no
  // repeats.
  absl::StatusOr<Contraction> Sums() const;

  const MatMulPlan& plan;
  const MatMulOptions& options;
  TensorRef a;
  TensorRef b;
  TensorRef dy;
  bool of_b;
  ThreadPool* pool = nullptr;
};

}  // namespace npuref

#endif  // NPUREF_OPS_MATMUL_BACKWARD_H_
