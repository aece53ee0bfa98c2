// Tells from an array's shape that it was stored with another C0 than was said.
// Such an array may have just the right size, and would be read scrambled.

#ifndef NPUREF_SERIALIZATION_STORED_SHAPE_H_
#define NPUREF_SERIALIZATION_STORED_SHAPE_H_

#include "absl/status/status.h"
#include "npuref/base/shape.h"
#include "npuref/layout/layout.h"

namespace npuref {

// Fails, and suggests the C0, if `found` is not the layout's stored shape but
// is the one that another C0 gives. A flat array says nothing of its C0.
absl::Status CheckC0(const Layout& layout, const Shape& found);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_STORED_SHAPE_H_
