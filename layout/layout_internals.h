// The private parts of a layout, for the library's own use.

#ifndef NPUREF_LAYOUT_LAYOUT_INTERNALS_H_
#define NPUREF_LAYOUT_LAYOUT_INTERNALS_H_

#include "absl/status/statusor.h"
#include "npuref/layout/binding.h"
#include "npuref/layout/format.h"
#include "npuref/layout/layout.h"

namespace npuref {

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
  // Where its window starts in the whole tensor.
  static const Shape& start(const Layout& layout) { return layout.start_; }
  // For each of the layout's axes, which axis of the whole tensor it is.
  static const FixedVector<int, kMaxRank>& axes(const Layout& layout) {
    return layout.axes_;
  }

  // From these three, layout/views.h makes every other view.
  static FixedVector<int, kMaxRank>& axes(Layout& layout) {
    return layout.axes_;
  }
  static Shape& shape(Layout& layout) { return layout.shape_; }
  static void MoveStart(Layout& layout, int axis, int64_t distance) {
    layout.start_[layout.axes_[axis]] += distance;
  }
};

}  // namespace npuref

#endif  // NPUREF_LAYOUT_LAYOUT_INTERNALS_H_
