// A change of format as users state it, and the two layouts that it comes to.

#ifndef NPUREF_LAYOUT_CONVERSION_H_
#define NPUREF_LAYOUT_CONVERSION_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/storage.h"

namespace npuref {

// A change of format as users state it: two formats, and one set of options.
struct Conversion {
  struct Layouts {
    Layout src;
    Layout dst;
  };

  // `shape` is logical. Its axes are in the order of `from` if that is plain,
  // else of `to`, else of `origin`. Each option goes to the formats that it
  // applies to. Fails with InvalidArgument if it applies to neither, or as
  // Layout::Make does.
  absl::StatusOr<Layouts> Resolve(DataType type, const Shape& shape) const;

  std::string from = "ND";
  std::string to = "ND";
  std::string origin;
  FormatOptions options;
  // The destination's type, if it is not the source's.
  std::optional<DataType> cast;
};

}  // namespace npuref

#endif  // NPUREF_LAYOUT_CONVERSION_H_
