#include "npuref/param/strategy_checkpoint.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"

namespace npuref {

absl::Status StrategyCheckpoint::Check() const {
  std::set<std::string_view> names;
  for (const Parameter& parameter : parameters) {
    NPUREF_RETURN_IF_ERROR(Within("layout of " + Quoted(parameter.name),
                                  parameter.layout.Check()));
    if (!names.insert(parameter.name).second)
      return Invalid("parameter ", Quoted(parameter.name), " appears twice");
  }
  return absl::OkStatus();
}

absl::StatusOr<StrategyCheckpoint> MergeStages(
    const std::vector<std::pair<std::string, StrategyCheckpoint>>& files) {
  std::map<int64_t, const StrategyCheckpoint*> stages;
  for (const auto& [path, file] : files) {
    if (file.operators.empty() || file.parameters.empty())
      return Invalid(
          path,
          ": a stage's file needs a strategy and a layout, and this has no ",
          file.operators.empty() ? "strategy" : "layout");
    if (std::ranges::all_of(file.parameters,
                            [](const StrategyCheckpoint::Parameter& p) {
                              return StagedName::Of(p.name).stage.has_value();
                            }))
      return Invalid(path, ": its stages are merged already");
    stages.try_emplace(file.operators[0].stage, &file);
  }
  StrategyCheckpoint merged;
  int64_t expected = 0;
  for (const auto& [stage, file] : stages) {
    if (stage != expected++)
      return Invalid("no file is of stage ", expected - 1,
                     ", though one is of stage ", stage);
    merged.operators.insert(merged.operators.end(), file->operators.begin(),
                            file->operators.end());
    for (StrategyCheckpoint::Parameter parameter : file->parameters) {
      parameter.name = absl::StrCat(stage, "-", parameter.name);
      merged.parameters.push_back(std::move(parameter));
    }
    if (merged.unknown.empty()) merged.unknown = file->unknown;
  }
  return merged;
}

StagedName StagedName::Of(std::string_view stored) {
  const size_t digits = stored.find_first_not_of("0123456789");
  int64_t stage = 0;
  if (digits == std::string_view::npos || stored[digits] != '-' ||
      !absl::SimpleAtoi(stored.substr(0, digits), &stage))
    return {std::nullopt, stored};
  return {stage, stored.substr(digits + 1)};
}

}  // namespace npuref
