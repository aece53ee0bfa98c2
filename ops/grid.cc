#include "npuref/ops/grid.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "npuref/base/status.h"
#include "npuref/base/text.h"

namespace npuref {

Shape BroadcastIndex(const Shape& batch, const Shape& shape) {
  Shape index;
  for (int axis = 0; axis < shape.size() - 2; ++axis) {
    index.push_back(
        shape[axis] == 1 ? 0 : batch[batch.size() - (shape.size() - 2) + axis]);
  }
  return index;
}

absl::StatusOr<Grid> Grid::Make(const TensorRef& values, DataType type,
                                const Shape& target,
                                std::optional<int64_t> group) {
  Grid grid;
  const Shape& given = values.layout.shape();
  grid.shape_ = Shape(std::max(2 - given.size(), 0), 1);
  for (const int64_t extent : given) grid.shape_.push_back(extent);
  if (grid.shape_.size() > target.size()) {
    return Invalid("shape ", ToString(given), " has more axes than ",
                   ToString(target));
  }
  for (int back = 1; back <= grid.shape_.size(); ++back) {
    const int64_t count = grid.shape_[grid.shape_.size() - back];
    const int64_t extent = target[target.size() - back];
    const bool grouped = back <= 2 && group;
    if (count != 1 && count != extent &&
        !(grouped && count == CeilDiv(extent, *group))) {
      return Invalid("shape ", ToString(given), " has ", count,
                     " values where it needs 1",
                     extent == 1 ? "" : absl::StrCat(" or ", extent),
                     grouped ? absl::StrCat(", or ", CeilDiv(extent, *group),
                                            " for groups of ", *group)
                             : "");
    }
    if (back <= 2)
      grid.per_value_[2 - back] = count == 1        ? kMaxElements
                                  : count == extent ? 1
                                                    : *group;
  }
  NPUREF_ASSIGN_OR_RETURN(Tensor plain, ToPlain(values, type));
  grid.values_ = std::make_shared<Tensor>(std::move(plain));
  return grid;
}

void Grid::Expand(const Shape& batch, int64_t row, int64_t column,
                  int64_t count, void* out) const {
  Shape at = BroadcastIndex(batch, shape_);
  at.push_back(row / rows_per_value());
  at.push_back(0);
  const uint32_t* values =
      reinterpret_cast<const uint32_t*>(values_->bytes().data()) +
      Ravel(at, shape_);
  if (columns_per_value() == 1) {
    std::memcpy(out, values + column, count * 4);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(static_cast<std::byte*>(out) + 4 * i,
                values + (column + i) / columns_per_value(), 4);
  }
}

}  // namespace npuref
