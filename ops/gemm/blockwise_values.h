// A bias, a scale or an offset as the GEMM reads it: 32-bit values that each
// hold for one block of a batch of matrices, such as a column or a group of K.

#ifndef NPUREF_OPS_GEMM_BLOCKWISE_VALUES_H_
#define NPUREF_OPS_GEMM_BLOCKWISE_VALUES_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/layout/tensor.h"

namespace npuref {

// A rectangle of one matrix of a batch.
struct Rect {
  bool operator==(const Rect&) const = default;

  int64_t row;
  int64_t column;
  int64_t rows;
  int64_t columns;
};

// An index into the batch axes of `shape`, from one into the axes that they
// broadcast to.
Shape BroadcastIndex(const Shape& batch, const Shape& shape);

// A shape or a coordinate without its last two axes.
Shape BatchOf(Shape matrices);

// How many neighbours share a value, where it is neither one nor all of them.
struct BlockSize {
  static BlockSize Square(std::optional<int64_t> side) {
    return {.rows = side, .columns = side};
  }

  std::optional<int64_t> rows;
  std::optional<int64_t> columns;
};

// Values without data (ops/gemm/held_tensor.h) are checked, and cannot be
// expanded.
class BlockwiseValues {
 public:
  // Along each of the last two axes of `target`, `values` has 1, the extent, or
  // one for each block. Rank 1 is one row. Other axes broadcast.
  static absl::StatusOr<BlockwiseValues> Make(const TensorRef& values,
                                              DataType type,
                                              const Shape& target,
                                              BlockSize block = {});

  // The same blocks, with `change` applied to each float32 value.
  absl::StatusOr<BlockwiseValues> Changed(
      absl::FunctionRef<float(float)> change) const;

  // Writes the values for `count` elements of a row, from `column` on.
  void Expand(const Shape& batch, int64_t row, int64_t column, int64_t count,
              void* out) const;

  int64_t rows_per_value() const { return rows_per_value_; }
  int64_t columns_per_value() const { return columns_per_value_; }

 private:
  BlockwiseValues() = default;

  std::shared_ptr<const Tensor> values_;
  // That of the values, with at least two axes.
  Shape shape_;
  int64_t rows_per_value_ = kMaxElements;
  int64_t columns_per_value_ = kMaxElements;
};

}  // namespace npuref

#endif  // NPUREF_OPS_GEMM_BLOCKWISE_VALUES_H_
