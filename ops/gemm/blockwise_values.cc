#include "npuref/ops/gemm/blockwise_values.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/ops/gemm/held_tensor.h"

namespace npuref {
namespace {

// How many elements share each of `count` values along an axis of `extent`.
absl::StatusOr<int64_t> ElementsPerValue(int64_t count, int64_t extent,
                                         std::optional<int64_t> group) {
  if (count == 1) return kMaxElements;
  if (count == extent) return 1;
  if (group && count == CeilDiv(extent, *group)) return *group;
  std::string needed = "1";
  if (extent != 1) absl::StrAppend(&needed, " or ", extent);
  if (group) {
    absl::StrAppend(&needed, ", or ", CeilDiv(extent, *group),
                    " for groups of ", *group);
  }
  return Invalid(count, " values where it needs ", needed);
}

}  // namespace

Shape BroadcastIndex(const Shape& batch, const Shape& shape) {
  Shape index;
  for (int axis = 0; axis < shape.size() - 2; ++axis) {
    index.push_back(
        shape[axis] == 1 ? 0 : batch[batch.size() - (shape.size() - 2) + axis]);
  }
  return index;
}

Shape BatchOf(Shape matrices) {
  matrices.pop_back();
  matrices.pop_back();
  return matrices;
}

absl::StatusOr<BlockwiseValues> BlockwiseValues::Make(const TensorRef& values,
                                                      DataType type,
                                                      const Shape& target,
                                                      BlockSize block) {
  BlockwiseValues result;
  const Shape& given = values.layout.shape();
  Shape& shape = result.shape_;
  shape = Shape(std::max(2 - given.size(), 0), 1);
  for (const int64_t extent : given) shape.push_back(extent);
  if (shape.size() > target.size()) {
    return Invalid("shape ", ToString(given), " has more axes than ",
                   ToString(target));
  }
  for (int from_end = 1; from_end <= shape.size(); ++from_end) {
    std::optional<int64_t> group;
    if (from_end <= 2) group = from_end == 1 ? block.columns : block.rows;
    const absl::StatusOr<int64_t> sharing =
        ElementsPerValue(shape[shape.size() - from_end],
                         target[target.size() - from_end], group);
    if (!sharing.ok()) {
      return Invalid("shape ", ToString(given), " has ",
                     sharing.status().message());
    }
    if (from_end == 1) result.columns_per_value_ = *sharing;
    if (from_end == 2) result.rows_per_value_ = *sharing;
  }
  if (!HasData(values)) return result;
  NPUREF_ASSIGN_OR_RETURN(Tensor plain, ToPlain(values, type));
  result.values_ = std::make_shared<Tensor>(std::move(plain));
  return result;
}

absl::StatusOr<BlockwiseValues> BlockwiseValues::Changed(
    absl::FunctionRef<float(float)> change) const {
  if (values_ == nullptr) return *this;
  NPUREF_ASSIGN_OR_RETURN(Tensor copy,
                          ToPlain(values_->ref(), DataType::kFloat32));
  auto* values = reinterpret_cast<float*>(copy.bytes().data());
  std::transform(values, values + ElementCount(shape_), values, change);
  BlockwiseValues result = *this;
  result.values_ = std::make_shared<Tensor>(std::move(copy));
  return result;
}

void BlockwiseValues::Expand(const Shape& batch, int64_t row, int64_t column,
                             int64_t count, void* out) const {
  Shape row_start = BroadcastIndex(batch, shape_);
  row_start.push_back(row / rows_per_value_);
  row_start.push_back(0);
  const uint32_t* values =
      reinterpret_cast<const uint32_t*>(values_->bytes().data()) +
      Ravel(row_start, shape_);
  if (columns_per_value_ == 1) {
    std::memcpy(out, values + column, count * 4);
    return;
  }
  for (int64_t i = 0; i < count;) {
    const int64_t index = (column + i) / columns_per_value_;
    const int64_t end =
        std::min(count, (index + 1) * columns_per_value_ - column);
    const uint32_t value = values[index];
    for (; i < end; ++i)
      std::memcpy(static_cast<std::byte*>(out) + 4 * i, &value, 4);
  }
}

}  // namespace npuref
