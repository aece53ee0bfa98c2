#include "npuref/model/recipe_files.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/model/recipe.h"
#include "npuref/model/recipe_variables.h"
#include "npuref/serialization/io/mapped_file.h"

namespace npuref {
namespace {

// Each rule is tried on each tensor, and each default is sought among the
// others.
absl::Status CheckLength(const JsonField& root) {
  constexpr size_t kMostEntries = 4096;
  for (const char* key : {"rules", "then", "defaults"}) {
    if (root[key].value().size() > kMostEntries)
      root[key].Fail(absl::StrCat("it may have ", kMostEntries, " entries"));
  }
  return root.status();
}

absl::StatusOr<JsonField> OpenRecipe(const std::string& name,
                                     const std::string& path) {
  const absl::StatusOr<RecipePreset> preset = FindRecipePreset(name);
  if (preset.ok()) return JsonField::Parse(preset->text);
  if (IsFile(path)) return JsonField::Load(path);
  return absl::NotFoundError(absl::StrCat(path, ": there is no such file, and ",
                                          preset.status().message()));
}

}  // namespace

absl::StatusOr<RecipePreset> FindRecipePreset(std::string_view name) {
  std::vector<std::string_view> names;
  for (const RecipePreset& preset : RecipePresets()) {
    if (preset.name == name) return preset;
    names.push_back(preset.name);
  }
  return Invalid("no preset is named ", Quoted(name), "; the presets are ",
                 absl::StrJoin(names, ", "));
}

absl::StatusOr<std::vector<std::string>> ModelTypesOf(
    const RecipePreset& preset) {
  NPUREF_ASSIGN_OR_RETURN(const JsonField root, JsonField::Parse(preset.text));
  std::vector<std::string> types;
  for (const JsonField& type : root["model_types"].ItemsIfAny())
    types.push_back(type.Text());
  return types;
}

absl::StatusOr<RecipePreset> PresetForModelType(std::string_view type) {
  std::vector<std::string> known;
  for (const RecipePreset& preset : RecipePresets()) {
    NPUREF_ASSIGN_OR_RETURN(const std::vector<std::string> types,
                            ModelTypesOf(preset));
    if (std::ranges::count(types, type) > 0) return preset;
    known.insert(known.end(), types.begin(), types.end());
  }
  return Invalid("no preset is for model_type ", Quoted(type), ", only for ",
                 absl::StrJoin(known, ", "),
                 ": choose one, or a file of your own, with --recipe");
}

absl::StatusOr<Json> LoadRecipe(const std::string& name_or_path) {
  constexpr int kMostIncludes = 16;
  Json whole = {{"defaults", Json::object()},
                {"rules", Json::array()},
                {"then", Json::array()}};
  std::string name = name_or_path;
  std::filesystem::path path = name;
  for (int includes = 0; includes <= kMostIncludes; ++includes) {
    NPUREF_ASSIGN_OR_RETURN(const JsonField root, OpenRecipe(name, path));
    NPUREF_RETURN_IF_ERROR(CheckLength(root));
    const Json none;
    RecipeVariables no_variables(none, none, none);
    NPUREF_RETURN_IF_ERROR(Recipe::Read(root, no_variables).status());
    if (const JsonField defaults = root["defaults"]) {
      for (const auto& [key, value] : defaults.Members()) {
        if (!whole["defaults"].contains(key))
          whole["defaults"][key] = value.value();
      }
    }
    for (const char* list : {"rules", "then"}) {
      for (const JsonField& rule : root[list].ItemsIfAny())
        whole[list].push_back(rule.value());
    }
    if (!root["include"]) return whole;
    name = root["include"].Text();
    path = path.parent_path() / name;
  }
  return Invalid(name_or_path, ": its includes go in a circle, or more than ",
                 kMostIncludes, " deep");
}

}  // namespace npuref
