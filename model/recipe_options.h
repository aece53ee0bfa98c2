// From the options of `pack --tp` to a plan: chooses the recipe, finds its
// variables, and keeps the settings of an input that was packed by one.

#ifndef NPUREF_MODEL_RECIPE_OPTIONS_H_
#define NPUREF_MODEL_RECIPE_OPTIONS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "npuref/base/progress.h"
#include "npuref/model/model.h"
#include "npuref/model/pack.h"
#include "npuref/model/pack_plan.h"

namespace npuref {

// Whether the options ask for a recipe, and not a strategy.
bool UsesRecipe(const PackOptions& options);

absl::StatusOr<std::unique_ptr<PackPlan>> PlanByRecipe(
    const Model& model, const PackOptions& options, Warnings& warnings);

}  // namespace npuref

#endif  // NPUREF_MODEL_RECIPE_OPTIONS_H_
