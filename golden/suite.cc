#include "npuref/golden/suite.h"

#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/golden/manifest.h"
#include "npuref/serialization/json.h"
#include "npuref/serialization/mapped_file.h"

namespace npuref {
namespace {

constexpr int kSuiteVersion = 1;

}  // namespace

bool Suite::IsIn(const std::string& folder) {
  return MapFile(std::filesystem::path(folder) / kFile).ok();
}

absl::StatusOr<Suite> Suite::Read(const std::string& folder) {
  NPUREF_ASSIGN_OR_RETURN(
      const JsonField root,
      JsonField::Load(std::filesystem::path(folder) / kFile));
  if (const JsonField version = root["npuref_suite"];
      version.Integer() != kSuiteVersion)
    version.Fail(absl::StrCat("this npuref reads version ", kSuiteVersion,
                              ", not ", version.Integer()));
  const auto file_name = [](const JsonField& field) {
    field.Check(CheckTensorName(field.Text())).IgnoreError();
    return field.Text();
  };
  Suite suite;
  for (const JsonField& field : root["cases"].Items()) {
    Entry& entry = suite.cases.emplace_back(Entry{file_name(field["name"])});
    if (!field["results"]) continue;
    for (const auto& [output, file] : field["results"].Members())
      entry.results[output] = file_name(file);
  }
  NPUREF_RETURN_IF_ERROR(root.status());
  return suite;
}

std::string Suite::Text() const {
  Json list = Json::array();
  for (const Entry& entry : cases) {
    list.push_back({{"name", entry.name}});
    if (!entry.results.empty()) list.back()["results"] = entry.results;
  }
  return JsonText(
      {{"npuref_suite", kSuiteVersion}, {"cases", std::move(list)}});
}

}  // namespace npuref
