#include "npuref/layout/strided.h"

#include <algorithm>
#include <functional>

#include "npuref/base/buffer.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/views.h"

namespace npuref {

absl::StatusOr<StridedLayout> StridedLayout::Make(DataType type,
                                                  const Shape& shape,
                                                  const Shape& strides) {
  NPUREF_RETURN_IF_ERROR(CheckShape(shape));
  const auto refuse = [&] {
    return Invalid("strides ", ToString(strides), " are not those of shape ",
                   ToString(shape), " within a dense array");
  };
  if (strides.size() != shape.size() || shape.full() ||
      ElementCount(shape) == 0)
    return refuse();
  // Outermost first. The stride of an axis of one element means nothing.
  FixedVector<int, kMaxRank> axes;
  for (int axis = 0; axis < shape.size(); ++axis) axes.push_back(axis);
  std::ranges::stable_sort(axes, std::greater(), [&](int axis) {
    return shape[axis] == 1 ? INT64_MAX : strides[axis];
  });

  Shape dense;
  Shape window;
  // One more axis, innermost, holds the gap between elements.
  Shape order(shape.size() + 1, shape.size());
  int64_t outer = 0;
  for (const int axis : axes) {
    order[axis + 1] = dense.size();
    window.push_back(shape[axis]);
    dense.push_back(shape[axis]);
    if (shape[axis] == 1) continue;
    const int64_t stride = strides[axis];
    if (stride < 1 || outer % stride != 0) return refuse();
    if (outer != 0) dense.back() = outer / stride;
    if (dense.back() < shape[axis]) return refuse();
    outer = stride;
  }
  window.push_back(1);
  dense.push_back(std::max<int64_t>(outer, 1));

  NPUREF_ASSIGN_OR_RETURN(Layout layout, Layout::Make(type, dense));
  layout = UncheckedSlice(layout, Shape(dense.size(), 0), window);
  layout = Indexed(Permuted(layout, order), {0});
  int64_t last = 0;
  for (int axis = 0; axis < shape.size(); ++axis)
    last += (shape[axis] - 1) * strides[axis];
  return StridedLayout{layout, ByteSize(type, last + 1)};
}

absl::StatusOr<Plan> StridedLayout::PlanTo(const Layout& dst,
                                           CastOptions options) const {
  NPUREF_ASSIGN_OR_RETURN(Plan plan, Plan::Make(window, dst, options));
  plan.src_bytes_ = bytes;
  return plan;
}

}  // namespace npuref
