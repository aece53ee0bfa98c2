// Turns the planner's boxes into the steps that the kernels run.

#ifndef NPUREF_LAYOUT_SCHEDULE_H_
#define NPUREF_LAYOUT_SCHEDULE_H_

#include "npuref/kernels/cast.h"
#include "npuref/kernels/step.h"
#include "npuref/layout/boxes.h"

namespace npuref {

// Picks the kernel, the tile and the order of tiles for a normalized box. None
// of these choices changes a byte of the result.
Step Schedule(const Box& box, const Cast& cast);

}  // namespace npuref

#endif  // NPUREF_LAYOUT_SCHEDULE_H_
