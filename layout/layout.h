// A tensor's type, logical shape and storage format, without its data.

#ifndef NPUREF_LAYOUT_LAYOUT_H_
#define NPUREF_LAYOUT_LAYOUT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/layout/storage.h"

namespace npuref {

struct Binding;
class Format;

// Where each element of a tensor lies in its storage. A layout may also be a
// window: some of the elements of the same storage. It is cheap to copy.
class Layout {
 public:
  // `shape` is logical, in the order of the origin format. Fails with
  // InvalidArgument if a format or option is unknown or does not fit the shape.
  static absl::StatusOr<Layout> Make(DataType type, const Shape& shape,
                                     const Storage& storage = {});

  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }

  // These three describe the whole storage, for a window too. storage() has the
  // table's names, and makes this layout again.
  Storage storage() const;
  const Shape& storage_shape() const;
  int64_t byte_size() const;

  // The box of `shape` elements that starts at `offset`. Fails with
  // InvalidArgument unless it lies within this layout.
  absl::StatusOr<Layout> Slice(const Shape& offset, const Shape& shape) const;

  // The same elements with the last two axes exchanged, if there are two.
  Layout Transposed() const;

  // An element's offset in the storage, counted in elements. Fails with
  // InvalidArgument for a coordinate outside the shape.
  absl::StatusOr<int64_t> Offset(const Shape& coordinate) const;

  // The element at an offset. None for padding, or outside this window.
  std::optional<Shape> Coordinate(int64_t offset) const;

  // Such as "float16 [17, 33] as FRACTAL_NZ [3, 2, 16, 16]".
  std::string ToString() const;

 private:
  friend class LayoutInternals;
  Layout() = default;

  std::shared_ptr<const Binding> binding_;
  DataType type_ = DataType::kFloat32;
  Shape shape_;
  // The window's first element in the whole tensor, and the axis of that tensor
  // along which each of its own axes runs.
  Shape start_;
  FixedVector<int, kMaxRank> axes_;
};

}  // namespace npuref

#endif  // NPUREF_LAYOUT_LAYOUT_H_
