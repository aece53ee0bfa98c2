#include "npuref/golden/cases/case_file.h"

#include <algorithm>
#include <cstddef>
#include <set>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/golden/cases/tensor_name.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/json/json_parser.h"

namespace npuref {
namespace {

bool IsMsopst(const JsonField& field) {
  return field.IsObject() &&
         (field["case_name"] || field["input_desc"] || field["compile_flag"]);
}

bool IsAtk(const JsonField& root) {
  const auto has_call = [](const Json& item) {
    return item.contains("aclnn_name");
  };
  return root.IsList() && std::ranges::any_of(root.value(), has_call);
}

absl::Status CheckNames(CaseFile& file) {
  // Some file systems ignore case.
  std::set<std::string> names = {"suite.json", "test_data", "result_files"};
  if (file.skips_bad_cases) names.insert("ttk");
  for (CaseText& text : file.cases) {
    if (!text.skip_reason.empty()) continue;
    absl::Status status = Within("a case's name", CheckTensorName(text.name));
    if (!names.insert(absl::AsciiStrToLower(text.name)).second)
      status.Update(Invalid("the name ", Quoted(text.name),
                            " is taken: give each case its own"));
    if (!file.skips_bad_cases) NPUREF_RETURN_IF_ERROR(status);
    text.skip_reason = status.message();
  }
  return file.cases.empty() ? Invalid("it has no case") : absl::OkStatus();
}

absl::StatusOr<CaseFile> OfVendorCases(
    absl::StatusOr<std::vector<CaseText>> cases, Bytes text) {
  NPUREF_RETURN_IF_ERROR(cases.status());
  CaseFile file = {.is_suite = true,
                   .cases = *std::move(cases),
                   .checksum = Checksum(text),
                   .skips_bad_cases = true};
  NPUREF_RETURN_IF_ERROR(CheckNames(file));
  return file;
}

}  // namespace

absl::StatusOr<CaseFile> CaseFile::Load(const std::string& path,
                                        Warnings& warnings) {
  NPUREF_ASSIGN_OR_RETURN(const SharedBytes text, MapFile(path));
  const auto ends_with = [&](std::string_view ending) {
    return absl::EndsWithIgnoreCase(path, ending);
  };
  if (std::ranges::any_of(
          std::initializer_list<std::string_view>{".csv", ".tsv", ".xlsx",
                                                  ".xls"},
          ends_with))
    return Within(path,
                  OfVendorCases(ReadTtkTable(AsText(text.bytes)), text.bytes));
  // Parsed, so long a list would take ten times the memory of its text.
  if (IsLongerJsonList(AsText(text.bytes), kMaxCases))
    return Invalid(path, ": a file may have ", kMaxCases, " cases");
  NPUREF_ASSIGN_OR_RETURN(const JsonField root, JsonField::Load(path));
  if (IsAtk(root))
    return Within(path, OfVendorCases(ReadAtkCases(root), text.bytes));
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
  NPUREF_RETURN_IF_ERROR(root.Check(CheckNames(file)));
  return file;
}

}  // namespace npuref
