#include "npuref/ops/gemm/contraction.h"

#include <variant>

#include "npuref/base/status.h"
#include "npuref/layout/views.h"

namespace npuref {

int64_t Contraction::ProductCount() const {
  const auto* patches = std::get_if<Patches>(&a.source);
  if (patches == nullptr) return depth();
  return patches->geometry().group_channels() * patches->geometry().taps();
}

Contraction Contraction::Restricted(const Slice& part) const {
  Contraction restricted = *this;
  restricted.box = part;
  return restricted;
}

Contraction Contraction::Partial(int64_t rank) const {
  Contraction partial = *this;
  const int64_t part_depth = depth() / cuts.ranks;
  partial.k_begin = k_begin + rank * part_depth;
  partial.k_end = partial.k_begin + part_depth;
  if (rank > 0) partial.start.reset();
  partial.cuts = {.split_k = cuts.split_k, .scale_block = cuts.scale_block};
  partial.epilogue = {};
  partial.out_type = sum_type;
  partial.out_cast = {};
  return partial;
}

Shape Contraction::OutputShape() const {
  if (!pixels) return box.shape;
  Shape shape = pixels->extents;
  for (int i = 0; i < shape.size(); ++i)
    shape[static_cast<int>(pixels->axes[i])] = pixels->extents[i];
  return shape;
}

absl::StatusOr<Layout> Contraction::MatricesLayout(DataType type) const {
  const Shape& shape = box.shape;
  const bool has_groups = pixels && shape.size() == 3;
  if (!has_groups) return Layout::Make(type, shape);
  NPUREF_ASSIGN_OR_RETURN(const Layout by_pixel,
                          Layout::Make(type, {shape[1], shape[0], shape[2]}));
  return Permuted(by_pixel, {1, 0, 2});
}

absl::StatusOr<Layout> Contraction::OutputLayout(DataType type) const {
  if (!pixels) return Layout::Make(type, box.shape);
  NPUREF_ASSIGN_OR_RETURN(const Layout channels_last,
                          Layout::Make(type, pixels->extents));
  Shape inverse(pixels->axes.size(), 0);
  for (int i = 0; i < inverse.size(); ++i)
    inverse[static_cast<int>(pixels->axes[i])] = i;
  return Permuted(channels_last, inverse);
}

Shape Contraction::PlaceOf(const Shape& coordinate) const {
  Shape place;
  if (!pixels) {
    for (int axis = 0; axis < coordinate.size(); ++axis)
      place.push_back(box.offset[axis] + coordinate[axis]);
    return place;
  }
  Shape channels_last;
  for (const int64_t axis : pixels->axes)
    channels_last.push_back(coordinate[static_cast<int>(axis)]);
  const int64_t channel = channels_last.back();
  const int64_t columns = box.shape.back();
  if (box.shape.size() == 3) place.push_back(channel / columns);
  place.push_back(Ravel(channels_last, pixels->extents) /
                  pixels->extents.back());
  place.push_back(channel % columns);
  return place;
}

Shape Contraction::CoordinateOf(const Shape& place) const {
  Shape coordinate;
  if (!pixels) {
    for (int axis = 0; axis < place.size(); ++axis)
      coordinate.push_back(place[axis] - box.offset[axis]);
    return coordinate;
  }
  const int64_t group = place.size() == 3 ? place[0] : 0;
  const int64_t channel = group * box.shape.back() + place.back();
  const Shape channels_last =
      Unravel(place[place.size() - 2] * pixels->extents.back() + channel,
              pixels->extents);
  coordinate = channels_last;
  for (int i = 0; i < channels_last.size(); ++i)
    coordinate[static_cast<int>(pixels->axes[i])] = channels_last[i];
  return coordinate;
}

}  // namespace npuref
