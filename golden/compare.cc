#include "npuref/golden/compare.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "npuref/base/status.h"
#include "npuref/golden/compare_tensor.h"
#include "npuref/golden/device_files.h"
#include "npuref/golden/dump_folders.h"
#include "npuref/golden/golden_judge.h"
#include "npuref/golden/manifest.h"
#include "npuref/golden/suite.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/verdict/blindness.h"

namespace npuref {
namespace {

namespace fs = std::filesystem;

// Where a device's file for a result of the golden is, if it is there.
using Finder = absl::FunctionRef<absl::StatusOr<std::optional<std::string>>(
    const GoldenName&)>;

absl::Status CompareGolden(const std::string& golden, const std::string& actual,
                           Finder find, const CompareOptions& options,
                           ThreadPool* pool, std::vector<Comparison>& results) {
  NPUREF_ASSIGN_OR_RETURN(GoldenJudge judge,
                          GoldenJudge::Open(golden, options, pool));
  const std::vector<GoldenFile>& files = judge.manifest().files;
  const bool by_rank = std::ranges::any_of(files, [&](const GoldenFile& file) {
    return !file.name.folder.empty() &&
           IsFolder(fs::path(actual) / file.name.folder);
  });
  for (const GoldenFile& file : files) {
    if (!file.name.IsResult()) continue;
    if (file.checksum.empty())
      return Invalid(golden, ": it has no golden for ", file.name.File());
    NPUREF_ASSIGN_OR_RETURN(const std::optional<std::string> path,
                            find(file.name));
    if (!path) {
      if (file.name.role == Role::kPartial ||
          by_rank == file.name.folder.empty())
        continue;
      return absl::NotFoundError(
          absl::StrCat(actual, ": it has no ", DeviceFileName(file.name),
                       ", which should be ", file.layout.byte_size(),
                       " bytes of ", file.layout.ToString()));
    }
    NPUREF_ASSIGN_OR_RETURN(const SharedBytes got, MapFile(*path));
    Prefault(got.bytes);
    NPUREF_ASSIGN_OR_RETURN(Comparison result,
                            Within(*path, judge.Compare(file, got.bytes)));
    results.push_back(std::move(result));
  }
  if (results.empty()) {
    return absl::NotFoundError(
        absl::StrCat(actual, ": it has none of the outputs of ", golden));
  }
  NPUREF_ASSIGN_OR_RETURN(const std::vector<std::string> unjudged,
                          FoldersWithoutGolden(judge.manifest(), actual));
  if (!unjudged.empty()) {
    results.back().warnings.push_back(absl::StrCat(
        "not judged, for want of a golden: ", absl::StrJoin(unjudged, ", ")));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Comparison>> CompareSuite(
    const std::string& golden, const std::string& actual,
    const CompareOptions& options, ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(const Suite suite, Suite::Read(golden));
  std::vector<std::vector<Comparison>> by_case(suite.cases.size());
  NPUREF_RETURN_IF_ERROR(TryParallelFor(
      by_case.size() > 1 ? pool : nullptr, std::ssize(by_case),
      [&](int64_t task, int /*worker*/) {
        const Suite::Entry& entry = suite.cases[task];
        const std::string own = fs::path(actual) / entry.name;
        const bool msopst =
            !entry.results.empty() &&
            (!IsFolder(own) || IsFolder(fs::path(actual) / "result_files"));
        const auto find = [&](const GoldenName& name)
            -> absl::StatusOr<std::optional<std::string>> {
          if (!msopst) return FindDeviceFile(name, own);
          for (const char* subfolder : {"result_files", ""}) {
            const auto file = entry.results.find(name.name);
            if (file == entry.results.end()) break;
            if (std::string path = fs::path(actual) / subfolder / file->second;
                IsFile(path))
              return path;
          }
          return std::nullopt;
        };
        return CompareGolden(fs::path(golden) / entry.name,
                             msopst ? (fs::path(actual) / "result_files" /
                                       entry.results.begin()->second)
                                          .string()
                                    : own,
                             find, options, pool, by_case[task]);
      }));
  std::vector<Comparison> results;
  for (size_t i = 0; i < by_case.size(); ++i) {
    for (Comparison& result : by_case[i]) {
      result.file = absl::StrCat(suite.cases[i].name, "/", result.file);
      results.push_back(std::move(result));
    }
  }
  return results;
}

}  // namespace

absl::StatusOr<Comparison> CompareOutput(const std::string& golden,
                                         const std::string& output,
                                         Bytes actual,
                                         const CompareOptions& options,
                                         ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(GoldenJudge judge,
                          GoldenJudge::Open(golden, options, pool));
  NPUREF_ASSIGN_OR_RETURN(const GoldenFile* file,
                          judge.manifest().Named(output, Role::kOutput));
  return UnlessBlind(judge.Compare(*file, actual));
}

absl::StatusOr<std::vector<Comparison>> CompareFolders(
    const std::string& golden, const std::string& actual,
    const CompareOptions& options, ThreadPool* pool) {
  if (!IsFolder(actual))
    return Invalid(actual, ": is not a folder of device outputs");
  std::vector<Comparison> results;
  if (Suite::IsIn(golden)) {
    NPUREF_ASSIGN_OR_RETURN(results,
                            CompareSuite(golden, actual, options, pool));
  } else if (IsGoldenFolder(golden)) {
    NPUREF_RETURN_IF_ERROR(CompareGolden(
        golden, actual,
        [&](const GoldenName& name) { return FindDeviceFile(name, actual); },
        options, pool, results));
  } else {
    return CompareDumpFolders(golden, actual, options, pool);
  }
  NPUREF_RETURN_IF_ERROR(RefuseBlindPass(results));
  return results;
}

}  // namespace npuref
