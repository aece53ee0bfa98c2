#include "npuref/serialization/strategy/strategy_file.h"

#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/serialization/file_kinds.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/output_file.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/strategy/strategy_json.h"
#include "npuref/serialization/strategy/strategy_proto.h"

namespace npuref {
namespace {

absl::StatusOr<StrategyCheckpoint> ParseStrategyJson(std::string_view text) {
  NPUREF_ASSIGN_OR_RETURN(const JsonField root, JsonField::Parse(text));
  StrategyCheckpoint strategy = ReadStrategyJson(root);
  NPUREF_RETURN_IF_ERROR(root.status());
  return strategy;
}

}  // namespace

bool IsStrategyFile(const std::string& path) {
  const absl::StatusOr<SharedBytes> file = MapFile(path);
  return file.ok() && SeemsStrategy(path, file->bytes);
}

absl::StatusOr<StrategyCheckpoint> StrategyOf(const TensorFile& file) {
  const std::optional<RankNotes>& rank = file.notes().rank;
  if (!rank) return Invalid(file.path(), ": it holds tensors, and no strategy");
  NPUREF_ASSIGN_OR_RETURN(
      StrategyCheckpoint strategy,
      Within(file.path(), ParseStrategyJson(rank->strategy)));
  const std::string prefix = rank->stage ? absl::StrCat(*rank->stage, "-") : "";
  for (const ArrayInfo& info : file.arrays()) {
    NPUREF_ASSIGN_OR_RETURN(const TensorNotes notes, file.NotesOf(info.name));
    if (notes.layout)
      strategy.parameters.push_back({prefix + info.name, *notes.layout});
  }
  NPUREF_RETURN_IF_ERROR(Within(file.path(), strategy.Check()));
  return strategy;
}

absl::StatusOr<StrategyCheckpoint> ReadStrategy(const std::string& path) {
  NPUREF_ASSIGN_OR_RETURN(const SharedBytes file, MapFile(path));
  if (!SeemsStrategy(path, file.bytes)) {
    NPUREF_ASSIGN_OR_RETURN(const TensorFile tensors, TensorFile::Open(path));
    return StrategyOf(tensors);
  }
  const std::string_view text = AsText(file.bytes);
  return Within(path, text.starts_with('\x08') ? ReadStrategyProto(file.bytes)
                                               : ParseStrategyJson(text));
}

absl::StatusOr<StrategyCheckpoint> ReadStrategies(
    const std::vector<std::string>& paths) {
  return paths.size() == 1 && !IsFolder(paths[0]) ? ReadStrategy(paths[0])
                                                  : ReadStages(paths);
}

absl::StatusOr<StrategyCheckpoint> ReadStages(
    const std::vector<std::string>& paths) {
  std::vector<std::pair<std::string, StrategyCheckpoint>> files;
  for (const std::string& path : paths) {
    std::vector<std::string> members = {path};
    if (IsFolder(path)) {
      NPUREF_ASSIGN_OR_RETURN(members, ListFolder(path));
      std::erase_if(members, [](const std::string& member) {
        return !member.ends_with(".ckpt") && !member.ends_with(".json");
      });
      if (members.empty())
        return Invalid(path, ": it has no .ckpt or .json file");
    }
    for (const std::string& member : members) {
      NPUREF_ASSIGN_OR_RETURN(StrategyCheckpoint strategy,
                              ReadStrategy(member));
      files.emplace_back(member, std::move(strategy));
    }
  }
  return MergeStages(files);
}

absl::Status WriteStrategy(const std::string& path,
                           const StrategyCheckpoint& strategy,
                           Warnings& warnings) {
  if (absl::EndsWithIgnoreCase(path, ".ckpt")) {
    NPUREF_ASSIGN_OR_RETURN(const std::string proto,
                            Within(path, StrategyProto(strategy, warnings)));
    return WriteFile(path, AsBytes(proto));
  }
  if (!absl::EndsWithIgnoreCase(path, ".json"))
    return Invalid(path, ": a strategy checkpoint must end in .json or .ckpt");
  std::set<std::string_view> names;
  for (const StrategyCheckpoint::Operator& op : strategy.operators) {
    if (!names.insert(op.name).second)
      warnings.push_back(absl::StrCat(
          "JSON keeps only the last strategy named ", Quoted(op.name)));
  }
  return WriteFile(path, AsBytes(JsonText(ToJson(strategy))));
}

}  // namespace npuref
