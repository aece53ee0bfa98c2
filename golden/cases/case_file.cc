#include "npuref/golden/cases/case_file.h"

#include <cstddef>
#include <set>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/golden/cases/tensor_name.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"

namespace npuref {
namespace {

bool IsMsopst(const JsonField& field) {
  return field.IsObject() &&
         (field["case_name"] || field["input_desc"] || field["compile_flag"]);
}

absl::Status CheckNames(const std::vector<CaseText>& cases) {
  // Some file systems ignore case.
  std::set<std::string> names = {"suite.json", "test_data", "result_files"};
  for (const CaseText& text : cases) {
    NPUREF_RETURN_IF_ERROR(Within("a case's name", CheckTensorName(text.name)));
    if (!names.insert(absl::AsciiStrToLower(text.name)).second)
      return Invalid("the name ", Quoted(text.name),
                     " is taken: give each case its own");
  }
  return cases.empty() ? Invalid("it has no case") : absl::OkStatus();
}

}  // namespace

absl::StatusOr<CaseFile> CaseFile::Load(const std::string& path,
                                        Warnings& warnings) {
  NPUREF_ASSIGN_OR_RETURN(const JsonField root, JsonField::Load(path));
  NPUREF_ASSIGN_OR_RETURN(const SharedBytes text, MapFile(path));
  CaseFile file = {
      root.IsList() || root["cases"] || root["sweep"] || IsMsopst(root),
      {},
      Checksum(text.bytes)};
  if (!file.is_suite) {
    file.cases = {{"", CompactJsonText(root.value())}};
    return file;
  }
  std::vector<JsonField> listed = {root};
  Json defaults = Json::object();
  if (root.IsList()) {
    listed = root.Items();
  } else if (root["cases"]) {
    root.AllowOnly({"cases", "defaults", "comment", "$schema"});
    listed = root["cases"].Items();
    if (root["defaults"] && !root["defaults"].Members().empty())
      defaults = root["defaults"].value();
  }
  for (size_t i = 0; i < listed.size() && root.status().ok(); ++i) {
    const JsonField& field = listed[i];
    if (IsMsopst(field)) {
      ExpandMsopst(field, file.cases, warnings);
    } else {
      ExpandSweep(field, defaults,
                  field["name"]        ? field["name"].Text()
                  : listed.size() == 1 ? "case"
                                       : absl::StrCat("case_", i + 1),
                  file.cases);
    }
  }
  NPUREF_RETURN_IF_ERROR(root.status());
  NPUREF_RETURN_IF_ERROR(root.Check(CheckNames(file.cases)));
  return file;
}

}  // namespace npuref
