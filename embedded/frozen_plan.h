// A layout plan that was made ahead of time, by `npuref freeze`. It is an array
// of words, which may lie in read-only memory.

#ifndef NPUREF_EMBEDDED_FROZEN_PLAN_H_
#define NPUREF_EMBEDDED_FROZEN_PLAN_H_

#include <cstdint>
#include <span>

#include "npuref/base/tensor_view.h"
#include "npuref/kernels/step.h"

namespace npuref {

// Returns null when done. Otherwise it says why not, and has written nothing:
// the plan is damaged or from another release, a buffer is not of the plan's
// size, or the two overlap.
const char* RunFrozenPlan(std::span<const int64_t> plan, Bytes src,
                          MutableBytes dst, StepScratch& scratch);

}  // namespace npuref

#endif  // NPUREF_EMBEDDED_FROZEN_PLAN_H_
