#include "npuref/serialization/viewed_tensor.h"

#include <cstdint>
#include <string>
#include <utility>

#include "npuref/base/buffer.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/format.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_kinds.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/mapped_file.h"

namespace npuref {
namespace {

absl::StatusOr<Array> ReadNamedArray(std::string_view path,
                                     const ArrayHints& hints) {
  const ArrayPath parts = ArrayPath::OfInput(path);
  NPUREF_ASSIGN_OR_RETURN(const TensorFile file,
                          TensorFile::OpenFor(parts, {.type = hints.type}));
  NPUREF_ASSIGN_OR_RETURN(const TensorNotes notes, file.NotesOf(parts.name));
  if (notes.storage.format != "ND" && !hints.shape)
    return Invalid(path, ": it is in ", notes.storage.format,
                   ", so a view of its bytes needs a shape");
  return file.Read(parts.name);
}

// A .bin is a flat array of bytes.
absl::StatusOr<Array> ReadArrayToView(std::string_view path,
                                      const ArrayHints& hints) {
  if (KindOfExtension(path) != &kRawKind || !IsFile(std::string(path)))
    return ReadNamedArray(path, hints);
  NPUREF_ASSIGN_OR_RETURN(const SharedBytes file, MapFile(std::string(path)));
  return Array{.view = {.type = DataType::kUint8,
                        .shape = {std::ssize(file.bytes)},
                        .data = file.bytes.data()},
               .owner = file.owner};
}

}  // namespace

absl::StatusOr<Shape> ViewedShape(DataType type, Shape shape, DataType view) {
  if (Bits(type) == Bits(view)) return shape;
  if (shape.empty()) shape = {1};
  const int64_t row_bits = shape.back() * Bits(type);
  if (row_bits % Bits(view) != 0)
    return Invalid("its rows of ", shape.back(), " ", Name(type),
                   " are no whole number of ", Name(view));
  shape.back() = row_bits / Bits(view);
  NPUREF_RETURN_IF_ERROR(CheckShape(shape));
  return shape;
}

absl::StatusOr<SharedTensor> ReadViewedTensor(
    std::string_view path, const ArrayHints& hints, DataType view,
    absl::FunctionRef<absl::StatusOr<Layout>(DataType, const Shape&)>
        make_layout) {
  NPUREF_ASSIGN_OR_RETURN(const Array array, ReadArrayToView(path, hints));
  NPUREF_ASSIGN_OR_RETURN(
      const Shape shape,
      Within(path, hints.shape
                       ? *hints.shape
                       : ViewedShape(array.view.type, array.view.shape, view)));
  NPUREF_ASSIGN_OR_RETURN(Layout layout,
                          Within(path, make_layout(view, shape)));
  NPUREF_ASSIGN_OR_RETURN(const Format format,
                          Format::Parse(layout.storage().format));
  if (!hints.shape && !format.plain())
    return Invalid(path, ": a tensor in ", format.name(),
                   " needs its logical shape stated");
  if (layout.byte_size() != array.view.byte_size())
    return Invalid(path, ": its data is ", array.view.byte_size(),
                   " bytes, but ", layout.ToString(), " takes ",
                   layout.byte_size());
  return SharedTensor{
      .ref = {.layout = std::move(layout), .bytes = array.view.bytes()},
      .owner = array.owner};
}

}  // namespace npuref
