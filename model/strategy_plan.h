// Plans a pack by a strategy checkpoint, or by the cuts that a graph states.
// Each tensor keeps its name, and a rank holds a shard of it.

#ifndef NPUREF_MODEL_STRATEGY_PLAN_H_
#define NPUREF_MODEL_STRATEGY_PLAN_H_

#include <memory>

#include "absl/status/statusor.h"
#include "npuref/base/progress.h"
#include "npuref/model/model.h"
#include "npuref/model/pack.h"
#include "npuref/model/pack_plan.h"

namespace npuref {

absl::StatusOr<std::unique_ptr<PackPlan>> PlanByStrategy(
    const Model& model, const PackOptions& options, Warnings& warnings);

}  // namespace npuref

#endif  // NPUREF_MODEL_STRATEGY_PLAN_H_
