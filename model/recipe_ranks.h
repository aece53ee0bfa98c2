// Reads ranks that were packed by a recipe as the checkpoint that they came
// from.

#ifndef NPUREF_MODEL_RECIPE_RANKS_H_
#define NPUREF_MODEL_RECIPE_RANKS_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/model/model.h"
#include "npuref/model/rank_files.h"

namespace npuref {

// `strategy` is the one that the user says they were saved by.
bool WerePackedByRecipe(const RankFiles& files,
                        const std::vector<std::string>& strategy);

// Fails unless every rank is there, with just the tensors that the record gives
// it.
absl::StatusOr<Model> OpenRecipeRanks(const RankFiles& files);

// Model::PartsOf for such a model.
std::vector<HeldPart> PartsByRecipe(const Model& model, size_t source);

}  // namespace npuref

#endif  // NPUREF_MODEL_RECIPE_RANKS_H_
