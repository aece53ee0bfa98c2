// A model in several .safetensors files, through the index.json beside them.

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "npuref/base/status.h"
#include "npuref/base/tensor_view.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_kinds.h"
#include "npuref/serialization/json.h"
#include "npuref/serialization/json_parser.h"
#include "npuref/serialization/mapped_file.h"
#include "npuref/serialization/output_file.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {
namespace {

bool IsIndex(Bytes file) {
  if (!SeemsJson(AsText(file)) || file.size() > kMaxJsonBytes) return false;
  // Without its zero bytes, UTF-16 reads the same.
  std::string text(AsText(file));
  std::erase(text, '\0');
  return absl::StrContains(text, "\"weight_map\"");
}

absl::Status ReadIndex(const ArrayHints& /*hints*/, FileContents& contents) {
  NPUREF_ASSIGN_OR_RETURN(const JsonField root,
                          JsonField::Parse(AsText(contents.file.bytes)));
  std::map<std::string, std::set<std::string>> names_by_file;
  for (const auto& [name, field] : root["weight_map"].Members()) {
    if (!StaysInFolder(field.Text()))
      field.Fail(Quoted(field.Text()) + " is not a file beside the index");
    names_by_file[field.Text()].insert(name);
  }
  NPUREF_RETURN_IF_ERROR(root.status());
  contents.checksummed = true;
  for (auto& [file, names] : names_by_file) {
    const std::string path =
        std::filesystem::path(contents.path).parent_path() / file;
    NPUREF_ASSIGN_OR_RETURN(const std::shared_ptr<const FileContents> part,
                            ReadContents(path, {}, &kSafetensorsKind));
    for (size_t i = 0; i < part->arrays.size(); ++i) {
      if (names.erase(part->arrays[i].name) > 0)
        contents.Add(part->arrays[i], part->payloads[i]);
    }
    if (!names.empty())
      return InTensor(*names.begin(), Invalid("it is not in ", path,
                                              ", where the index puts it"));
    contents.notes.metadata.insert(part->notes.metadata.begin(),
                                   part->notes.metadata.end());
    contents.checksummed &= part->checksummed;
    contents.parts.push_back(part);
  }
  return absl::OkStatus();
}

}  // namespace

const FileKind kSafetensorsIndexKind = {"safetensors index", IsIndex,
                                        ReadIndex};

}  // namespace npuref
