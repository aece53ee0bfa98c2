#include "npuref/model/recipe_options.h"

#include <cstddef>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/layout/sharding.h"
#include "npuref/model/pack_record.h"
#include "npuref/model/rank_files.h"
#include "npuref/model/recipe_files.h"
#include "npuref/model/recipe_plan.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/json/json.h"

namespace npuref {
namespace {

absl::Status SetVariables(const std::vector<std::string>& assignments,
                          Json& set) {
  for (const std::string& text : assignments) {
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos)
      return Invalid("--set ", Quoted(text), " is not KEY=JSON");
    const absl::StatusOr<JsonField> value =
        JsonField::Parse(text.substr(equals + 1));
    if (!value.ok())
      return Invalid("--set ", Quoted(text),
                     ": the value must be JSON, such as true, 8 or \"a text\" "
                     "with its quotes");
    set[text.substr(0, equals)] = value->value();
  }
  return absl::OkStatus();
}

// The config.json beside a model's file, or an empty object.
absl::StatusOr<Json> ConfigBeside(const TensorFile& file) {
  const std::string path =
      std::filesystem::path(file.path()).parent_path() / "config.json";
  if (!IsFile(path)) return Json::object();
  NPUREF_ASSIGN_OR_RETURN(const JsonField config, JsonField::Load(path));
  config.Members();
  NPUREF_RETURN_IF_ERROR(config.status());
  return config.value();
}

absl::StatusOr<Json> RecipeForConfig(const PackRecord& record) {
  const Json type = record.config.value("model_type", Json());
  if (!type.is_string())
    return Invalid(
        "it has no config.json with a model_type: choose a recipe with "
        "--recipe");
  NPUREF_ASSIGN_OR_RETURN(const RecipePreset preset,
                          PresetForModelType(type.get<std::string>()));
  return LoadRecipe(std::string(preset.name));
}

// The settings that the options add to: those of an earlier pack, if the model
// is one.
absl::StatusOr<PackRecord> FirstRecord(const Model& model) {
  if (model.recipe != nullptr) return model.recipe->record();
  PackRecord record;
  NPUREF_ASSIGN_OR_RETURN(record.config, ConfigBeside(model.files[0]));
  for (const ModelTensor& tensor : model.tensors)
    record.tensors.push_back({.name = tensor.name,
                              .type = tensor.source_type,
                              .shape = tensor.source_shape});
  return record;
}

absl::StatusOr<PackRecord> RecordOf(const Model& model,
                                    const PackOptions& options) {
  NPUREF_ASSIGN_OR_RETURN(PackRecord record, FirstRecord(model));
  record.tp = options.tp.value_or(record.tp);
  record.ranks = options.devices.value_or(record.tp);
  NPUREF_RETURN_IF_ERROR(Within("--tp", CheckDevices(record.tp)));
  NPUREF_RETURN_IF_ERROR(CheckDevices(record.ranks));
  if (record.ranks % record.tp != 0)
    return Invalid("--devices is ", record.ranks,
                   ", which is no multiple of --tp ", record.tp);
  NPUREF_RETURN_IF_ERROR(SetVariables(options.variables, record.set));
  if (!options.recipe.empty() || record.recipe.is_null()) {
    NPUREF_ASSIGN_OR_RETURN(record.recipe, options.recipe.empty()
                                               ? RecipeForConfig(record)
                                               : LoadRecipe(options.recipe));
  }
  record.formats.insert(record.formats.end(), options.formats.begin(),
                        options.formats.end());
  record.casts.insert(record.casts.end(), options.casts.begin(),
                      options.casts.end());
  const PackCast cast = PackCast::Of(options);
  // In C++, options that name no mode hold rint. That must not replace the mode
  // by which an earlier pack was rounded, unless there is more to cast.
  const bool keeps_mode = model.recipe != nullptr && options.casts.empty() &&
                          cast.rounding == Rounding::kRint;
  if (cast.rounding && !keeps_mode) record.cast.rounding = cast.rounding;
  record.cast.saturate |= cast.saturate;
  return record;
}

// A pack that could not be unpacked must not be written. JSON has limits on its
// size and depth, and holds only names that are UTF-8.
absl::Status CheckReadsBack(const RecipePlan& plan) {
  NPUREF_ASSIGN_OR_RETURN(
      const JsonField root,
      Within(plan.record_name, JsonField::Parse(plan.record_text)));
  const Json& rows = root["tensors"].value();
  for (size_t i = 0; i < rows.size(); ++i) {
    const std::string& name = plan.record().tensors[i].name;
    if (rows[i][0] != Json(name))
      return InTensor(name, Invalid("a recipe needs names that are UTF-8"));
  }
  return absl::OkStatus();
}

}  // namespace

bool UsesRecipe(const PackOptions& options) {
  return options.tp || !options.recipe.empty() || !options.variables.empty();
}

absl::StatusOr<std::unique_ptr<PackPlan>> PlanByRecipe(
    const Model& model, const PackOptions& options, Warnings& warnings) {
  if (!options.graph.empty() || !options.tables.empty())
    return Invalid(
        "--graph and --table are for a strategy: with a recipe, choose formats "
        "in it or with --format");
  NPUREF_ASSIGN_OR_RETURN(PackRecord record, RecordOf(model, options));
  NPUREF_ASSIGN_OR_RETURN(std::unique_ptr<RecipePlan> plan,
                          RecipePlan::Make(std::move(record)));
  NPUREF_RETURN_IF_ERROR(plan->flags().CheckMatched(options.formats));
  NPUREF_RETURN_IF_ERROR(plan->flags().CheckMatched(options.casts));
  plan->record_name = kPackRecordFile;
  plan->record_text = plan->record().Text();
  plan->metadata[kPackMarkKey] = Checksum(AsBytes(plan->record_text));
  NPUREF_RETURN_IF_ERROR(CheckReadsBack(*plan));
  for (const std::string& key : plan->idle_variables())
    warnings.push_back(absl::StrCat("the recipe has no variable ", Quoted(key),
                                    ", so setting it changes nothing"));
  return plan;
}

}  // namespace npuref
