#include "npuref/layout/layout.h"

#include <algorithm>
#include <utility>

#include "npuref/base/buffer.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/layout_internals.h"
#include "npuref/layout/views.h"

namespace npuref {
namespace {

bool Contains(const Shape& whole, const Shape& offset, const Shape& part) {
  if (offset.size() != whole.size() || part.size() != whole.size())
    return false;
  for (int axis = 0; axis < whole.size(); ++axis) {
    if (offset[axis] < 0 || part[axis] < 0 ||
        part[axis] > whole[axis] - offset[axis]) {
      return false;
    }
  }
  return true;
}

}  // namespace

absl::StatusOr<Layout> LayoutInternals::Make(DataType type, const Shape& shape,
                                             const Format& format,
                                             const Format& origin) {
  NPUREF_RETURN_IF_ERROR(CheckShape(shape));
  if (!origin.plain()) {
    return Invalid("the origin format must be plain, and ", origin.name(),
                   " is not");
  }
  auto binding = std::make_shared<Binding>();
  if (const absl::Status status =
          Binding::Make(type, shape, format, origin, *binding);
      !status.ok()) {
    return Within(
        absl::StrCat(format.name(), " cannot store shape ", ToString(shape)),
        status);
  }
  Layout layout;
  layout.binding_ = std::move(binding);
  layout.type_ = type;
  layout.shape_ = shape;
  layout.start_ = Shape(shape.size(), 0);
  for (int axis = 0; axis < shape.size(); ++axis) layout.axes_.push_back(axis);
  return layout;
}

absl::StatusOr<Layout> Layout::Make(DataType type, const Shape& shape,
                                    const Storage& storage) {
  NPUREF_ASSIGN_OR_RETURN(Format format, Format::Parse(storage.format));
  NPUREF_RETURN_IF_ERROR(Format::Apply(storage.options, {&format, 1}));
  if (storage.origin.empty() && format.plain()) {
    return LayoutInternals::Make(type, shape, format, format);
  }
  NPUREF_ASSIGN_OR_RETURN(
      const Format origin,
      Format::Parse(storage.origin.empty() ? "ND" : storage.origin));
  return LayoutInternals::Make(type, shape, format, origin);
}

Storage Layout::storage() const {
  return {std::string(binding_->format.name()),
          std::string(binding_->origin.name()), binding_->format.options()};
}

const Shape& Layout::storage_shape() const {
  return binding_->map.storage_shape;
}

int64_t Layout::byte_size() const {
  return ByteSize(type_, ElementCount(storage_shape()));
}

absl::StatusOr<Layout> Layout::Slice(const Shape& offset,
                                     const Shape& shape) const {
  if (!Contains(shape_, offset, shape)) {
    return Invalid("a slice of ", npuref::ToString(shape), " at ",
                   npuref::ToString(offset), " does not lie within shape ",
                   npuref::ToString(shape_));
  }
  return UncheckedSlice(*this, offset, shape);
}

Layout Layout::Transposed() const {
  Layout layout = *this;
  if (const int last = shape_.size() - 1; last >= 1) {
    std::swap(layout.shape_[last - 1], layout.shape_[last]);
    std::swap(layout.axes_[last - 1], layout.axes_[last]);
  }
  return layout;
}

absl::StatusOr<int64_t> Layout::Offset(const Shape& coordinate) const {
  if (!Contains(shape_, coordinate, Shape(shape_.size(), 1))) {
    return Invalid("coordinate ", npuref::ToString(coordinate),
                   " does not lie within shape ", npuref::ToString(shape_));
  }
  Shape whole = start_;
  for (int axis = 0; axis < shape_.size(); ++axis)
    whole[axes_[axis]] += coordinate[axis];
  return binding_->map.Offset(whole);
}

std::optional<Shape> Layout::Coordinate(int64_t offset) const {
  if (offset < 0 || offset >= ElementCount(storage_shape()))
    return std::nullopt;
  const std::optional<Shape> whole = binding_->map.Coordinate(offset);
  if (!whole) return std::nullopt;
  Shape own;
  for (const int axis : axes_) own.push_back((*whole)[axis] - start_[axis]);
  if (!Contains(shape_, own, Shape(own.size(), 1)) || *Offset(own) != offset)
    return std::nullopt;
  return own;
}

std::string Layout::ToString() const {
  std::string logical =
      absl::StrCat(Name(type_), " ", npuref::ToString(shape_));
  if (binding_->format.nd()) return logical;
  return absl::StrCat(logical, " as ", binding_->format.name(), " ",
                      npuref::ToString(storage_shape()));
}

}  // namespace npuref
