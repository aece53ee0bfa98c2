#include "npuref/layout/sharding.h"

#include <algorithm>
#include <utility>

#include "npuref/base/buffer.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"

namespace npuref {
namespace {

int FromRight(const Shape& dev_matrix, int64_t axis) {
  return dev_matrix.size() - 1 - static_cast<int>(axis);
}

Shape UnusedAxes(const Sharding& sharding) {
  Shape unused;
  for (int64_t axis = 0; axis < sharding.dev_matrix.size(); ++axis) {
    if (std::ranges::count(sharding.tensor_map, axis) == 0)
      unused.push_back(axis);
  }
  return unused;
}

}  // namespace

Slice Slice::Overlap(const Slice& other) const {
  Slice both;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const int64_t end = std::min(offset[axis] + shape[axis],
                                 other.offset[axis] + other.shape[axis]);
    both.offset.push_back(std::max(offset[axis], other.offset[axis]));
    both.shape.push_back(std::max<int64_t>(end - both.offset.back(), 0));
  }
  return both;
}

Slice Slice::Within(const Slice& outer) const {
  Slice inner = *this;
  for (int axis = 0; axis < shape.size(); ++axis)
    inner.offset[axis] -= outer.offset[axis];
  return inner;
}

absl::StatusOr<TensorRef> Window(const TensorRef& tensor, const Slice& slice) {
  NPUREF_ASSIGN_OR_RETURN(Layout layout,
                          tensor.layout.Slice(slice.offset, slice.shape));
  return TensorRef{std::move(layout), tensor.bytes};
}

absl::Status CheckDevices(int64_t devices) {
  if (devices >= 1 && devices <= kMaxDevices) return absl::OkStatus();
  return Invalid("devices is ", devices, "; it must be from 1 to ",
                 kMaxDevices);
}

absl::Status Sharding::Check(const Shape& shape) const {
  NPUREF_RETURN_IF_ERROR(CheckShape(shape));
  if (!CheckShape(dev_matrix).ok() || devices() < 1 ||
      devices() > kMaxDevices) {
    return Invalid("device matrix ", ToString(dev_matrix),
                   " must hold from 1 to ", kMaxDevices, " devices");
  }
  if (tensor_map.size() != shape.size()) {
    return Invalid("tensor map ", ToString(tensor_map),
                   " needs one entry for each axis of shape ", ToString(shape));
  }
  for (int axis = 0; axis < shape.size(); ++axis) {
    const int64_t entry = tensor_map[axis];
    if (entry < -1 || entry >= dev_matrix.size()) {
      return Invalid("tensor map ", ToString(tensor_map), ": ", entry,
                     " is neither -1 nor an axis of device matrix ",
                     ToString(dev_matrix));
    }
    if (entry >= 0 && std::ranges::count(tensor_map, entry) > 1) {
      return Invalid("tensor map ", ToString(tensor_map), " uses device axis ",
                     entry, " twice");
    }
    if (shape[axis] % Cut(axis) != 0) {
      return Invalid("axis ", axis, " of shape ", ToString(shape), " is ",
                     shape[axis], ", which its cut of ", Cut(axis),
                     " does not divide");
    }
  }
  return absl::OkStatus();
}

int64_t Sharding::Cut(int axis) const {
  return tensor_map[axis] < 0
             ? 1
             : dev_matrix[FromRight(dev_matrix, tensor_map[axis])];
}

Slice Sharding::SliceOf(const Shape& shape, int64_t rank) const {
  const Shape place = Unravel(rank, dev_matrix);
  Slice slice;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const int64_t part = tensor_map[axis] < 0
                             ? 0
                             : place[FromRight(dev_matrix, tensor_map[axis])];
    slice.shape.push_back(shape[axis] / Cut(axis));
    slice.offset.push_back(part * slice.shape.back());
  }
  return slice;
}

RankGroups Sharding::MirrorGroups() const {
  return GroupsAlong(dev_matrix, UnusedAxes(*this));
}

bool Sharding::IsFirstHolder(int64_t rank) const {
  const Shape place = Unravel(rank, dev_matrix);
  return std::ranges::all_of(UnusedAxes(*this), [&](int64_t axis) {
    return place[FromRight(dev_matrix, axis)] == 0;
  });
}

RankGroups GroupsAlong(const Shape& dev_matrix, const Shape& axes) {
  Shape others = dev_matrix;
  for (const int64_t axis : axes) others[FromRight(dev_matrix, axis)] = 1;
  if (others == dev_matrix) return {};
  RankGroups groups(ElementCount(others));
  for (int64_t rank = 0; rank < ElementCount(dev_matrix); ++rank) {
    Shape place = Unravel(rank, dev_matrix);
    for (const int64_t axis : axes) place[FromRight(dev_matrix, axis)] = 0;
    groups[Ravel(place, others)].push_back(rank);
  }
  return groups;
}

}  // namespace npuref
