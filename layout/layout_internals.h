// Views of a layout, and its parts, for the library's own use.

#ifndef NPUREF_LAYOUT_LAYOUT_INTERNALS_H_
#define NPUREF_LAYOUT_LAYOUT_INTERNALS_H_

#include "absl/status/statusor.h"
#include "npuref/layout/binding.h"
#include "npuref/layout/format.h"
#include "npuref/layout/layout.h"

namespace npuref {

// What the library, but not its users, may do with a layout. Nothing here
// checks coordinates.
class LayoutInternals {
 public:
  static absl::StatusOr<Layout> Make(DataType type, const Shape& shape,
                                     const Format& format,
                                     const Format& origin);

  static const Binding& binding(const Layout& layout) {
    return *layout.binding_;
  }
  static const AddressMap& map(const Layout& layout) {
    return layout.binding_->map;
  }
  static const Shape& start(const Layout& layout) { return layout.start_; }
  static int axis(const Layout& layout, int own) { return layout.axes_[own]; }

  static bool IsWhole(const Layout& layout) {
    return ElementCount(layout.shape_) == ElementCount(map(layout).shape);
  }

  // Whether it is a row-major tensor, or a box of one.
  static bool HasPlainRows(const Layout& layout);

  // Whether the storage is the elements in row-major order, and nothing else.
  static bool IsRowMajor(const Layout& layout) {
    return HasPlainRows(layout) && IsWhole(layout);
  }

  // Whether each matrix of the last two axes is the first one, moved along.
  static bool HasLinearBatches(const Layout& layout) {
    const Format& format = layout.binding_->format;
    return format.plain() || format.formula().matrix;
  }

  static Layout Window(Layout layout, const Shape& offset, const Shape& shape);

  // The axis of a 4-D layout that its origin format calls `letter`, where ND
  // counts as NCHW. For any other rank, -1.
  static int AxisOf(const Layout& layout, char letter);

  // Axis i of the result is axis order[i] of `layout`.
  static Layout Permuted(const Layout& layout, const Shape& order);

  // A 4-D layout with its axes in that order.
  static Layout AsNchw(const Layout& layout) {
    return Permuted(layout, {AxisOf(layout, 'N'), AxisOf(layout, 'C'),
                             AxisOf(layout, 'H'), AxisOf(layout, 'W')});
  }

  // Fixes the first axes at `index`, and drops them.
  static Layout At(const Layout& layout, const Shape& index);
};

}  // namespace npuref

#endif  // NPUREF_LAYOUT_LAYOUT_INTERNALS_H_
