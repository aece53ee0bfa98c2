// pack, reshard, unpack, recipes, verify, merge and plan formats.

#include "npuref/cli/model_commands.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/data_type.h"
#include "npuref/base/status.h"
#include "npuref/base/table.h"
#include "npuref/base/text.h"
#include "npuref/cli/command.h"
#include "npuref/cli/common_flags.h"
#include "npuref/cli/progress_line.h"
#include "npuref/golden/manifest.h"
#include "npuref/golden/suite.h"
#include "npuref/model/compare_ranks.h"
#include "npuref/model/graph_formats.h"
#include "npuref/model/pack.h"
#include "npuref/model/recipe_files.h"
#include "npuref/param/format_selection.h"
#include "npuref/param/param_store.h"
#include "npuref/param/strategy_checkpoint.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/param_json.h"
#include "npuref/serialization/strategy/strategy_file.h"

namespace npuref {
namespace {

Flags SourceFlags() {
  return {{"--from-strategy", "FILE",
           "The strategy that the input's ranks were saved by; repeat it for "
           "each stage",
           Flag::kRepeated}};
}

Flags TableFlags() {
  return {{"--table", "FILE", "More rows for the table of formats",
           Flag::kRepeated}};
}

Flags CrcFlags() { return {{"--crc", "", "End each .ckpt with a checksum"}}; }

Flags CutFlags() {
  return {
      {"--tp", "N", "Cut by a recipe for so many ranks, as a server does"},
      {"--recipe", "NAME|FILE",
       "By default the preset for config.json's model_type"},
      {"--set", "KEY=JSON", "Set a variable of the recipe, such as ascend=true",
       Flag::kRepeated},
      {"--strategy", "FILE",
       "Cut by a strategy checkpoint, or a folder of the stages' ones"}};
}

Flags PackFlags() {
  return CutFlags() +
         Flags{{"--devices", "N", "By default as many as the strategy needs"},
               {"--graph", "FILE",
                "A graph that gives formats and parameters' metadata"},
               {"--format", "PATTERN=FORMAT[:GROUPS]",
                "Store the tensors whose names match so", Flag::kRepeated},
               {"--cast", "[PATTERN=]TYPE",
                "Cast the tensors that match, or all floats", Flag::kRepeated},
               {"--kind", "KIND", "npr (default), ckpt or safetensors"},
               {"--rank", "R",
                "Write this rank's file alone; auto under mpirun, torchrun, "
                "msrun or srun"}} +
         TableFlags() + CastFlags() + CrcFlags() + SourceFlags();
}

Report Done(Arguments& arguments, std::string_view verb,
            const ModelReport& report, const Json& more = Json::object()) {
  std::ranges::copy(report.warnings, std::back_inserter(arguments.warnings));
  Json json = {{"tensors", report.tensors},
               {"ranks", report.ranks},
               {"bytes", report.bytes}};
  json.update(more);
  return {json,
          absl::StrCat(verb, " ", report.tensors,
                       report.tensors == 1 ? " tensor on " : " tensors on ",
                       report.ranks, report.ranks == 1 ? " rank, " : " ranks, ",
                       report.bytes, " bytes\n")};
}

// The paths but the last, which is the output.
absl::StatusOr<std::vector<std::string>> Inputs(const Arguments& arguments) {
  std::vector<std::string> paths = arguments.All("PATHS");
  paths.pop_back();
  if (paths.empty())
    return Invalid("an input and an output are needed; see --help");
  return paths;
}

ModelOptions ReadModelOptions(const Arguments& arguments, ProgressLine& line) {
  return {.source_strategy = arguments.All("--from-strategy"),
          .crc = arguments.Has("--crc"),
          .progress = line.Callback()};
}

absl::StatusOr<Report> Pack(Arguments& arguments) {
  ProgressLine line("packing");
  PackOptions options = {ReadModelOptions(arguments, line)};
  options.strategy = arguments.All("--strategy");
  options.devices = arguments.Get("--devices", ParseInteger);
  options.graph = arguments.Text("--graph");
  options.tables = arguments.All("--table");
  options.formats = arguments.All("--format");
  options.casts = arguments.All("--cast");
  options.cast = ReadCastOptions(arguments);
  options.rounds_to_nearest = !arguments.Has("--round");
  options.kind = arguments.Text("--kind");
  options.tp = arguments.Get("--tp", ParseInteger);
  options.recipe = arguments.Text("--recipe");
  options.variables = arguments.All("--set");
  NPUREF_ASSIGN_OR_RETURN(options.share, ReadShare(arguments));
  NPUREF_RETURN_IF_ERROR(arguments.status());
  NPUREF_ASSIGN_OR_RETURN(const std::vector<std::string> inputs,
                          Inputs(arguments));
  NPUREF_ASSIGN_OR_RETURN(
      const ModelReport report,
      PackModel(inputs, arguments.Text("PATHS"), options, arguments.pool));
  return Done(arguments, "Packed", report,
              {{"overflowed", report.overflowed}, {"flushed", report.flushed}});
}

absl::StatusOr<Report> Reshard(Arguments& arguments) {
  if (!arguments.HasAny(CutFlags()))
    return Invalid("--tp or --strategy is required; see --help");
  return Pack(arguments);
}

absl::StatusOr<Report> Recipes(Arguments& arguments) {
  if (arguments.Has("NAME")) {
    NPUREF_ASSIGN_OR_RETURN(const RecipePreset preset,
                            FindRecipePreset(arguments.Text("NAME")));
    NPUREF_ASSIGN_OR_RETURN(const JsonField root,
                            JsonField::Parse(preset.text));
    return Report(root.value(), std::string(preset.text));
  }
  Json presets = Json::object();
  Rows rows = {{"preset", "model types"}};
  for (const RecipePreset& preset : RecipePresets()) {
    NPUREF_ASSIGN_OR_RETURN(const std::vector<std::string> types,
                            ModelTypesOf(preset));
    presets[preset.name] = {{"model_types", types}};
    rows.push_back({std::string(preset.name), absl::StrJoin(types, ", ")});
  }
  return Report({{"presets", std::move(presets)}}, Table(rows));
}

absl::StatusOr<Report> Unpack(Arguments& arguments) {
  ProgressLine line("unpacking");
  NPUREF_ASSIGN_OR_RETURN(const std::vector<std::string> inputs,
                          Inputs(arguments));
  NPUREF_ASSIGN_OR_RETURN(
      const ModelReport report,
      UnpackModel(inputs, arguments.Text("PATHS"),
                  ReadModelOptions(arguments, line), arguments.pool));
  return Done(arguments, "Unpacked", report);
}

absl::StatusOr<Report> Verify(Arguments& arguments) {
  ProgressLine line("verifying");
  const std::vector<std::string> paths = arguments.All("PATHS");
  if (paths.size() == 1 &&
      (IsGoldenFolder(paths[0]) || Suite::IsIn(paths[0]))) {
    NPUREF_ASSIGN_OR_RETURN(const int64_t tensors, VerifyGoldens(paths[0]));
    return Report({{"tensors", tensors}},
                  absl::StrCat("Verified ", tensors, " tensors\n"));
  }
  NPUREF_ASSIGN_OR_RETURN(
      const ModelReport report,
      VerifyModel(paths, ReadModelOptions(arguments, line), arguments.pool));
  return Done(arguments, "Verified", report);
}

absl::StatusOr<Report> Merge(Arguments& arguments) {
  NPUREF_ASSIGN_OR_RETURN(const std::vector<std::string> inputs,
                          Inputs(arguments));
  NPUREF_ASSIGN_OR_RETURN(const StrategyCheckpoint strategy,
                          ReadStages(inputs));
  NPUREF_RETURN_IF_ERROR(
      WriteStrategy(arguments.Text("PATHS"), strategy, arguments.warnings));
  return Report({{"strategies", strategy.operators.size()},
                 {"layouts", strategy.parameters.size()}},
                "");
}

absl::StatusOr<Report> PlanFormats(Arguments& arguments) {
  NPUREF_ASSIGN_OR_RETURN(
      const GraphFormats formats,
      GraphFormats::Load(arguments.Text("GRAPH"), arguments.All("--table"),
                         arguments.warnings));
  const ParamStore store = ParamStore::Of(formats.graph);
  Json::object_t parameters;
  Rows rows = {{"parameter", "format", "groups", "rule"}};
  for (const FormatChoice& choice : formats.choices) {
    Json json = {{"format", choice.format},
                 {"groups", choice.groups},
                 {"rule", Name(choice.rule)}};
    if (choice.Number()) json["format_number"] = *choice.Number();
    if (!choice.user.empty()) json["user"] = choice.user;
    json["info"] = ToJson(*store.Find(choice.parameter));
    parameters.emplace_back(choice.parameter, std::move(json));
    rows.push_back(
        {choice.parameter, choice.format,
         choice.groups > 1 ? absl::StrCat(choice.groups) : "-",
         absl::StrCat(Name(choice.rule), choice.user.empty() ? "" : ", for ",
                      choice.user)});
  }
  return Report(
      {{"parameters", std::move(parameters)}, {"warnings", arguments.warnings}},
      Table(rows));
}

Flags Paths(std::string help) {
  return {{"PATHS", "", std::move(help), Flag::kOneOrMore}};
}

}  // namespace

std::vector<Command> ModelCommands() {
  return {
      {"plan formats", "Choose the storage format of each parameter of a graph",
       "examples/training_graph.json",
       Flags{{"GRAPH", "", "A graph as JSON", Flag::kRequired}} + TableFlags(),
       PlanFormats},
      {"pack", "Write each rank's weights as its device stores them",
       "my_model packed --tp 8 --format '*.weight=FRACTAL_NZ' --cast float16",
       Paths("The model, then the folder to write") + PackFlags(), Pack},
      {"reshard",
       "Go from the ranks of one recipe or strategy to those of another",
       "packed on_two --strategy two.json",
       Paths("The ranks' folders, then the folder to write") + PackFlags(),
       Reshard},
      {"unpack", "Put the ranks' weights together into one file",
       "packed model.safetensors",
       Paths("The ranks' folders, then the file to write") + CrcFlags() +
           SourceFlags(),
       Unpack},
      {"recipes",
       "List the presets by which `pack --tp` cuts a model, or print one",
       "NAME > my_recipe.json", Flags{{"NAME", "", "A preset"}}, Recipes},
      {"verify", "Check the checksums of a file, a packed model or a golden",
       "packed",
       Paths("A file, the ranks' folders, or a golden folder") + SourceFlags(),
       Verify},
      {"merge", "Merge the strategy checkpoints of pipeline stages",
       "stage_0.ckpt stage_1.ckpt merged.json",
       Paths("The stages' files or their folder, then the file to write"),
       Merge}};
}

absl::StatusOr<Report> ComparePacked(Arguments& arguments) {
  ProgressLine line("comparing");
  NPUREF_ASSIGN_OR_RETURN(
      const RankComparison result,
      CompareRanks(arguments.Text("GOLDEN"), arguments.Text("ACTUAL"),
                   line.Callback(), arguments.pool));
  return Report(result.ToJson(), result.Text(), result.passed());
}

}  // namespace npuref
