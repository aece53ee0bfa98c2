#include "npuref/serialization/file_notes.h"

#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/format.h"

namespace npuref {

TensorNotes TensorNotes::Of(const Layout& layout) {
  if (layout.storage().format == "ND") return {};
  return {layout.storage(), layout.shape()};
}

absl::StatusOr<Layout> TensorNotes::LayoutOf(DataType type,
                                             const Shape& stored) const {
  if (!origin_shape) {
    NPUREF_ASSIGN_OR_RETURN(const Format format, Format::Parse(storage.format));
    if (!format.plain())
      return Invalid(
          "it is in ", format.name(),
          ", and the file does not have its logical shape: state it");
  }
  NPUREF_ASSIGN_OR_RETURN(
      Layout made, Layout::Make(type, origin_shape.value_or(stored), storage));
  if (ElementCount(made.storage_shape()) != ElementCount(stored))
    return Invalid("its stored shape is ", ToString(stored),
                   ", which is not that of ", made.ToString());
  return made;
}

}  // namespace npuref
