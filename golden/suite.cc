#include "npuref/golden/suite.h"

#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/golden/cases/tensor_name.h"
#include "npuref/golden/manifest.h"
#include "npuref/serialization/io/journal.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/json/json.h"

namespace npuref {
namespace {

constexpr int kSuiteVersion = 1;

}  // namespace

bool Suite::IsIn(const std::string& folder) {
  return SettleFolder(folder).ok() &&
         IsFile(std::filesystem::path(folder) / kFile);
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
  if (suite.cases.empty()) root["cases"].Fail("it lists no case");
  NPUREF_RETURN_IF_ERROR(root.status());
  return suite;
}

absl::StatusOr<int64_t> VerifyGoldens(const std::string& folder) {
  std::vector<std::string> goldens = {folder};
  if (Suite::IsIn(folder)) {
    NPUREF_ASSIGN_OR_RETURN(const Suite suite, Suite::Read(folder));
    goldens.clear();
    for (const Suite::Entry& entry : suite.cases)
      goldens.push_back(std::filesystem::path(folder) / entry.name);
  }
  int64_t tensors = 0;
  for (const std::string& golden : goldens) {
    NPUREF_ASSIGN_OR_RETURN(const Manifest manifest, Manifest::Read(golden));
    for (const GoldenFile& file : manifest.files) {
      if (!file.checksum.empty())
        NPUREF_RETURN_IF_ERROR(manifest.Load(file).status());
    }
    tensors += std::ssize(manifest.files);
  }
  return tensors;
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
