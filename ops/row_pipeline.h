// What all quantisers share: a tensor is read as rows of float32, goes through
// a few steps, and is cast to its output. Every step rounds to float32 and none
// is fused, as in the vendor's golden scripts.

#ifndef NPUREF_OPS_ROW_PIPELINE_H_
#define NPUREF_OPS_ROW_PIPELINE_H_

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"
#include "npuref/kernels/quantize.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/gemm/held_tensor.h"
#include "npuref/ops/group_list.h"

namespace npuref {

// The scales or the offsets of one step.
struct RowOperand {
  static RowOperand Constant(float value);
  // `values` has the rank of `x`, and along each axis its extent or 1. A row is
  // the last axis of `x`.
  static absl::StatusOr<RowOperand> Broadcast(const TensorRef& values,
                                              const Shape& x);
  // `values` has a row for each expert, and the groups cover all rows.
  static absl::StatusOr<RowOperand> ByGroup(const TensorRef& values,
                                            std::vector<RowGroup> groups);

  RowOperand Squared() const;
  const float* OfRow(int64_t row) const {
    return values.data() + (start_of_row ? start_of_row(row) : 0);
  }

  std::vector<float> values;
  // Where a row's values start. Empty if all rows have the same.
  std::function<int64_t(int64_t row)> start_of_row;
  // The columns that share a value.
  int64_t block = kMaxElements;
};

// The elements of any tensor of numbers, in row-major order.
absl::StatusOr<std::vector<float>> FloatValuesOf(const TensorRef& tensor);

struct RowStep {
  RowOp op;
  RowOperand operand;
};

// Threads may share it, each with rows of its own.
class RowPipeline {
 public:
  // The elements of one task, between which a job can stop.
  static constexpr int64_t kTask = 1 << 17;

  // `x` and `y` are seen as rows of so many columns. The steps are applied as
  // values are read. `rounding` is as for StoreQuantized.
  static absl::StatusOr<RowPipeline> Make(const TensorRef& x, int64_t columns,
                                          std::vector<RowStep> steps,
                                          const Layout& y, Rounding rounding,
                                          ThreadPool* pool);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }

  // Some columns of a row, with the steps.
  RowRun RunOf(int64_t row, int64_t first, int64_t count) const;
  // The caller holds a DefaultFloatMode.
  void Write(int64_t row, const RowRun& run);

  // The output, once all of it is written.
  absl::StatusOr<Tensor> Finish(ThreadPool* pool) &&;

 private:
  RowPipeline(HeldTensor x, Tensor written, Layout y)
      : x_(std::move(x)), written_(std::move(written)), y_(std::move(y)) {}

  // Both are row-major, with a byte or more for each element.
  HeldTensor x_;
  Tensor written_;
  Layout y_;
  std::vector<RowStep> steps_;
  Rounding rounding_ = Rounding::kRint;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
};

// Runs the steps on each element of `x`, whose rows have so many columns.
absl::StatusOr<Tensor> MapRows(const TensorRef& x, int64_t columns,
                               std::vector<RowStep> steps, const Layout& y,
                               Rounding rounding, ThreadPool* pool);

}  // namespace npuref

#endif  // NPUREF_OPS_ROW_PIPELINE_H_
