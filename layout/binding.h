// The rules that fit a format to a tensor: which axis is which, and what its
// named sizes are.

#ifndef NPUREF_LAYOUT_BINDING_H_
#define NPUREF_LAYOUT_BINDING_H_

#include <string>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/layout/address_map.h"
#include "npuref/layout/format.h"

namespace npuref {

// One tensor's format with everything decided. Layouts share it.
struct Binding {
  // `origin` must be plain.
  static absl::Status Make(DataType type, const Shape& shape,
                           const Format& format, const Format& origin,
                           Binding& binding);

  Format format;
  Format origin;
  // The letter of each logical axis, or '.' where the format has none.
  std::string letters;
  Sizes sizes;
  AddressMap map;
};

constexpr int64_t DefaultC0(DataType type) {
  return std::max(16, 256 / Bits(type));
}

}  // namespace npuref

#endif  // NPUREF_LAYOUT_BINDING_H_
