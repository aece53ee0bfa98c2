// Finds the strided boxes that make up a layout change.
//
// A formula is linear except where a quotient steps or a gap opens. So the
// planner runs both formulas on a whole region of coordinates at once, carrying
// each term as "base + stride per loop". Where a remainder would wrap, it folds
// the loop that causes it into an inner and an outer one, or else cuts the
// region in two, and tries again. A region that passes is one box. Their number
// follows the block sizes, not the size of the tensor.

#ifndef NPUREF_LAYOUT_BOXES_H_
#define NPUREF_LAYOUT_BOXES_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "npuref/base/fixed_vector.h"
#include "npuref/kernels/step.h"
#include "npuref/layout/layout.h"

namespace npuref {

// Offsets and strides count elements.
struct Box {
  // Drops loops of extent 1, sorts the others by destination stride, and merges
  // those that continue each other on both sides.
  void Normalize();

  int64_t src = 0;
  int64_t dst = 0;
  FixedVector<Loop, kMaxLoops> loops;
  // The box is zeroed, and has no source.
  bool zero = false;
  // Zeros to write after each contiguous run of the destination.
  int64_t pad = 0;
  // Elements to zero from the box's start on, before it is filled. A loop with
  // this destination stride repeats both.
  int64_t clear = 0;
};

// Appends normalized boxes that copy each element once. The two shapes must be
// equal. Fails only if the formats mesh so badly that it takes over 65,536.
absl::Status FindBoxes(const Layout& src, const Layout& dst,
                       std::vector<Box>& boxes);

}  // namespace npuref

#endif  // NPUREF_LAYOUT_BOXES_H_
