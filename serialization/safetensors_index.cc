// A model in several .safetensors files, through the index.json beside them.

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "npuref/base/status.h"
#include "npuref/base/tensor_view.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_kinds.h"
#include "npuref/serialization/io/journal.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/json/json_parser.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {
namespace {

// MindSpore's unified_safetensors keeps the tensors that have no layout in a
// file that its index does not name.
constexpr std::string_view kUnlisted = "hyper_param.safetensors";

bool IsIndex(Bytes file) {
  return SeemsJson(AsText(file)) && file.size() <= kMaxJsonBytes &&
         absl::StrContains(AsText(file), "\"weight_map\"");
}

absl::Status ReadIndex(const ArrayHints& /*hints*/, FileContents& contents) {
  NPUREF_ASSIGN_OR_RETURN(const JsonField root,
                          JsonField::Parse(AsText(contents.file.bytes)));
  const bool unified = IsUnifiedIndex(contents.path);
  // MindSpore also writes the map alone.
  const JsonField map =
      unified && !root["weight_map"] ? root : root["weight_map"];
  std::map<std::string, std::set<std::string>> names_by_file;
  for (const auto& [name, field] : map.Members()) {
    if (!StaysInFolder(field.Text()))
      field.Fail(Quoted(field.Text()) + " is not a file beside the index");
    names_by_file[field.Text()].insert(name);
  }
  NPUREF_RETURN_IF_ERROR(root.status());
  const std::filesystem::path index = contents.path;
  std::error_code ignored;
  if (unified &&
      std::filesystem::exists(index.parent_path() / kUnlisted, ignored))
    names_by_file.try_emplace(std::string(kUnlisted));
  contents.checksummed = true;
  for (auto& [file, names] : names_by_file) {
    const std::string path = index.parent_path() / file;
    NPUREF_ASSIGN_OR_RETURN(
        const std::shared_ptr<const FileContents> part,
        ReadPart({.file = path, .name = contents.wanted}, unified));
    const bool unlisted = names.empty();
    for (size_t i = 0; i < part->arrays.size(); ++i) {
      const std::string& name = part->arrays[i].name;
      if (unlisted ? !map[name] : names.erase(name) > 0)
        contents.Add(part->arrays[i], part->payloads[i]);
    }
    for (const std::string& name : names)
      NPUREF_RETURN_IF_ERROR(contents.FaultIn(
          name, Invalid("it is not in ", path, ", where the index puts it")));
    contents.notes.metadata.insert(part->notes.metadata.begin(),
                                   part->notes.metadata.end());
    contents.checksummed &= part->checksummed;
    contents.owners.push_back(part);
  }
  return absl::OkStatus();
}

}  // namespace

const FileKind kSafetensorsIndexKind = {"safetensors index", IsIndex,
                                        ReadIndex};

}  // namespace npuref
