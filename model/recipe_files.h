// Finds a recipe among the presets or in a file, with those that it includes.

#ifndef NPUREF_MODEL_RECIPE_FILES_H_
#define NPUREF_MODEL_RECIPE_FILES_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

struct RecipePreset {
  std::string_view name;
  std::string_view text;
};

// The files of model/recipes/, which the build puts into the library.
std::span<const RecipePreset> RecipePresets();

// Both fail with the list of what there is.
absl::StatusOr<RecipePreset> FindRecipePreset(std::string_view name);
absl::StatusOr<RecipePreset> PresetForModelType(std::string_view type);

// The values of config.json's "model_type" that a preset is for.
absl::StatusOr<std::vector<std::string>> ModelTypesOf(
    const RecipePreset& preset);

// The preset of that name, or else the file. The result is checked, and has the
// rules and defaults of all that it includes in place of "include".
absl::StatusOr<Json> LoadRecipe(const std::string& name_or_path);

}  // namespace npuref

#endif  // NPUREF_MODEL_RECIPE_FILES_H_
