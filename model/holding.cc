#include "npuref/model/holding.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "npuref/layout/layout_internals.h"
#include "npuref/layout/views.h"

namespace npuref {
namespace {

Layout WithoutUnitAxes(Layout layout) {
  for (int axis = layout.shape().size() - 1; axis >= 0; --axis) {
    if (layout.shape()[axis] != 1) continue;
    LayoutInternals::axes(layout).erase(axis);
    LayoutInternals::shape(layout).erase(axis);
  }
  return layout;
}

Shape CountTo(int end) {
  Shape numbers(end, 0);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

// Calls change() with each list of the holding that has an entry for each axis.
void ForEachAxisList(Holding& holding, void (*change)(Shape&)) {
  change(holding.shape);
  change(holding.axes);
  for (Piece& piece : holding.pieces) {
    change(piece.place.offset);
    change(piece.place.shape);
  }
}

}  // namespace

Holding Holding::OfShape(const Shape& shape) {
  return {.shape = shape, .axes = CountTo(shape.size())};
}

Holding Holding::OfShard(size_t source, const Shard& shard) {
  Holding holding = OfShape(shard.shape());
  if (ElementCount(holding.shape) == 0) return holding;
  for (int64_t i = 0; i < shard.count; ++i)
    holding.pieces.push_back(
        {.source = source, .box = shard.Box(i), .place = shard.Place(i)});
  return holding;
}

void Holding::Transpose() {
  if (shape.size() < 2) return;
  ForEachAxisList(*this, [](Shape& list) {
    std::swap(list[list.size() - 2], list.back());
  });
}

void Holding::Squeeze() {
  if (shape.empty() || shape.back() != 1) return;
  ForEachAxisList(*this, [](Shape& list) { list.pop_back(); });
}

Layout Holding::WindowOf(const Piece& piece, const Layout& layout) const {
  Shape order = CountTo(axes.size());
  std::ranges::sort(order, {},
                    [&](int64_t axis) { return axes[static_cast<int>(axis)]; });
  return WithoutUnitAxes(Permuted(
      UncheckedSlice(layout, piece.place.offset, piece.place.shape), order));
}

Layout NarrowWindow(const Layout& window, const Slice& box, const Slice& part) {
  Slice within;
  for (int axis = 0; axis < box.shape.size(); ++axis) {
    if (box.shape[axis] == 1) continue;
    within.offset.push_back(part.offset[axis] - box.offset[axis]);
    within.shape.push_back(part.shape[axis]);
  }
  return WithoutUnitAxes(UncheckedSlice(window, within.offset, within.shape));
}

}  // namespace npuref
