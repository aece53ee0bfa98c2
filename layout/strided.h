// Reads a strided array, such as a slice of a numpy array, as a layout.

#ifndef NPUREF_LAYOUT_STRIDED_H_
#define NPUREF_LAYOUT_STRIDED_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/plan.h"

namespace npuref {

// An array with strides, as numpy and PyTorch have them, seen as a window of a
// dense one.
struct StridedLayout {
  // `strides` count elements. Fails with InvalidArgument unless they nest: each
  // is positive, and a multiple of the next smaller one that clears its axis.
  static absl::StatusOr<StridedLayout> Make(DataType type, const Shape& shape,
                                            const Shape& strides);

  // As Plan::Make, for a source of `bytes` bytes.
  absl::StatusOr<Plan> PlanTo(const Layout& dst,
                              CastOptions options = {}) const;

  Layout window;
  // From the first element to the end of the last. The dense array may be
  // longer.
  int64_t bytes;
};

}  // namespace npuref

#endif  // NPUREF_LAYOUT_STRIDED_H_
