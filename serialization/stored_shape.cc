#include "npuref/serialization/stored_shape.h"

#include <algorithm>
#include <cstdint>
#include <set>

#include "absl/status/statusor.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/storage.h"

namespace npuref {
namespace {

// The numbers of elements in the last axis, the last two axes, and so on.
std::set<int64_t> TrailingCounts(const Shape& shape) {
  std::set<int64_t> counts = {1};
  int64_t count = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis)
    counts.insert(count *= shape[axis]);
  return counts;
}

// Tools disagree on which axes of a blocked format to merge.
bool IsStoredShapeOf(const Layout& layout, const Shape& found) {
  return ElementCount(found) == ElementCount(layout.storage_shape()) &&
         std::ranges::includes(TrailingCounts(layout.storage_shape()),
                               TrailingCounts(found));
}

}  // namespace

absl::Status CheckC0(const Layout& layout, const Shape& found) {
  // PyTorch shows a blocked tensor in its logical shape.
  if (found.size() < 3 || found == layout.shape() ||
      IsStoredShapeOf(layout, found))
    return absl::OkStatus();
  Storage storage = layout.storage();
  storage.options.c0 = found.back();
  const absl::StatusOr<Layout> other =
      Layout::Make(layout.type(), layout.shape(), storage);
  if (!other.ok() || !IsStoredShapeOf(*other, found)) return absl::OkStatus();
  return Invalid("its shape is ", ToString(found), ", which is not that of ",
                 layout.ToString(), ", but fits with c0=", found.back());
}

}  // namespace npuref
