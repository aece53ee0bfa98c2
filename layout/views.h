// Other views of a layout's storage, and facts about it, for the library's own
// use. Nothing here checks coordinates.

#ifndef NPUREF_LAYOUT_VIEWS_H_
#define NPUREF_LAYOUT_VIEWS_H_

#include <algorithm>
#include <string_view>

#include "npuref/base/shape.h"
#include "npuref/layout/format.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/layout_internals.h"

namespace npuref {

// Whether it is the whole tensor, and not a window into it.
inline bool IsWholeTensor(const Layout& layout) {
  return ElementCount(layout.shape()) ==
         ElementCount(LayoutInternals::map(layout).shape);
}

// Whether it is a row-major tensor, or a box of one.
inline bool HasPlainRows(const Layout& layout) {
  return LayoutInternals::binding(layout).format.nd() &&
         std::ranges::is_sorted(LayoutInternals::axes(layout));
}

// Whether the storage is the elements in row-major order, and nothing else.
inline bool IsRowMajor(const Layout& layout) {
  return HasPlainRows(layout) && IsWholeTensor(layout);
}

// Whether each matrix of the last two axes is the first one, moved along.
inline bool HasLinearBatches(const Layout& layout) {
  const Format& format = LayoutInternals::binding(layout).format;
  return format.plain() || format.formula().matrix;
}

// The axis of a 4-D layout that its origin format calls `letter`, where ND
// counts as NCHW. For any other rank, -1.
inline int AxisOf(const Layout& layout, char letter) {
  const Format& origin = LayoutInternals::binding(layout).origin;
  const std::string_view order = origin.nd() ? "NCHW" : origin.name();
  if (layout.shape().size() != 4 || order.size() != 4) return -1;
  return static_cast<int>(order.find(letter));
}

// The box of that shape at `offset`. Layout::Slice is the same, with a check.
inline Layout UncheckedSlice(Layout layout, const Shape& offset,
                             const Shape& shape) {
  for (int axis = 0; axis < shape.size(); ++axis)
    LayoutInternals::MoveStart(layout, axis, offset[axis]);
  LayoutInternals::shape(layout) = shape;
  return layout;
}

// Axis i of the result is axis order[i] of `layout`.
inline Layout Permuted(const Layout& layout, const Shape& order) {
  Layout permuted = layout;
  for (int axis = 0; axis < order.size(); ++axis) {
    const auto source = static_cast<int>(order[axis]);
    LayoutInternals::shape(permuted)[axis] = layout.shape()[source];
    LayoutInternals::axes(permuted)[axis] =
        LayoutInternals::axes(layout)[source];
  }
  return permuted;
}

// A 4-D layout with its axes in that order.
inline Layout AsNchw(const Layout& layout) {
  return Permuted(layout, {AxisOf(layout, 'N'), AxisOf(layout, 'C'),
                           AxisOf(layout, 'H'), AxisOf(layout, 'W')});
}

// Fixes the first axes at `index` and drops them, as numpy's layout[index]
// would.
inline Layout Indexed(Layout layout, const Shape& index) {
  for (const int64_t position : index) {
    LayoutInternals::MoveStart(layout, 0, position);
    LayoutInternals::axes(layout).erase(0);
    LayoutInternals::shape(layout).erase(0);
  }
  return layout;
}

}  // namespace npuref

#endif  // NPUREF_LAYOUT_VIEWS_H_
