// The sizes at which a kernel is tried. Matrix kernels break at the edges of
// tiles, on one long axis, and where there are more tiles than cores.

#ifndef NPUREF_TESTING_SIZE_PLAN_H_
#define NPUREF_TESTING_SIZE_PLAN_H_

#include <cstdint>
#include <vector>

#include "npuref/testing/sized_case.h"

namespace npuref {

struct PlannedRun {
  Sizes sizes;
  Values values;
};

// Up to `runs` of them: first with exact sums, small before large, and then the
// same with ordinary values.
std::vector<PlannedRun> PlanRuns(const SizedCase& sized, int64_t runs,
                                 uint64_t seed);

// The product of the sizes, which the time of a run follows.
double WorkOf(const Sizes& sizes);

}  // namespace npuref

#endif  // NPUREF_TESTING_SIZE_PLAN_H_
