#ifndef NPUREF_OPS_GRID_H_
#define NPUREF_OPS_GRID_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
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

// A bias or a scale: 32-bit values that each hold for a block of a batch of
// matrices.
class Grid {
 public:
  // Along each of the last two axes of `target`, `values` has 1, the extent, or
  // one for each `group`. Rank 1 is one row. Other axes broadcast.
  static absl::StatusOr<Grid> Make(const TensorRef& values, DataType type,
                                   const Shape& target,
                                   std::optional<int64_t> group = std::nullopt);

  // Writes the values for `count` elements of a row, from `column` on.
  void Expand(const Shape& batch, int64_t row, int64_t column, int64_t count,
              void* out) const;

  int64_t rows_per_value() const { return per_value_[0]; }
  int64_t columns_per_value() const { return per_value_[1]; }

 private:
  Grid() = default;

  std::shared_ptr<const Tensor> values_;
  Shape shape_;
  int64_t per_value_[2] = {};
};

}  // namespace npuref

#endif  // NPUREF_OPS_GRID_H_
