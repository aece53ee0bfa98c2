// Draws how a strategy cuts a MatMul over ranks.

#ifndef NPUREF_DIAGNOSIS_PLAN_PICTURE_H_
#define NPUREF_DIAGNOSIS_PLAN_PICTURE_H_

#include <string>

#include "npuref/ops/matmul_plan.h"

namespace npuref {

// An SVG of A, B and the result as grids of slices, each with the ranks that
// hold it. Of a batch, it shows the first slice.
std::string PlanPicture(const MatMulPlan& plan);

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_PLAN_PICTURE_H_
