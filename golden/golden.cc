#include "npuref/golden/golden.h"

#include <algorithm>
#include <filesystem>
#include <mutex>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/golden/case_run.h"
#include "npuref/golden/cases/case_file.h"
#include "npuref/golden/manifest.h"
#include "npuref/golden/suite.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/output_file.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

namespace fs = std::filesystem;

// Copies a case's tensors to where msopst expects them.
absl::Status AddMsopstFiles(const CaseText& text, bool rewritten,
                            OutputFolder& folder) {
  if (text.inputs.empty() && text.goldens.empty()) return absl::OkStatus();
  NPUREF_ASSIGN_OR_RETURN(const Manifest manifest,
                          Manifest::Read(folder.PathOf(text.name)));
  for (const auto& [role, paths] : {std::pair(Role::kInput, &text.inputs),
                                    std::pair(Role::kOutput, &text.goldens)}) {
    for (const auto& [name, path] : *paths) {
      const GoldenFile* file = manifest.Find(name, role);
      if (file == nullptr || file->checksum.empty()) continue;
      const absl::StatusOr<SharedBytes> old = MapFile(folder.PathOf(path));
      if (!rewritten && old.ok() && Checksum(old->bytes) == file->checksum)
        continue;
      NPUREF_ASSIGN_OR_RETURN(const SharedTensor tensor, manifest.Map(*file));
      NPUREF_RETURN_IF_ERROR(folder.Write(path, tensor.ref.bytes));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<GoldenReport> WriteSuite(const CaseRun& run,
                                        const std::string& path) {
  const std::vector<CaseText>& cases = run.file.cases;
  const std::optional<Share>& share = run.options.share;
  NPUREF_ASSIGN_OR_RETURN(
      const Share::Range range,
      (share && share->count > 0 ? *share : Share()).Of(std::ssize(cases)));
  OutputFolder folder;
  NPUREF_RETURN_IF_ERROR(
      folder.Open(path, share ? absl::StrCat("-", share->index) : ""));
  if (Suite::IsIn(path))
    NPUREF_RETURN_IF_ERROR(
        Within("will not replace an index that is not a suite's",
               Suite::Read(path).status()));
  std::vector<std::string> created;
  // It runs before `folder` is destroyed, which can then remove what it made.
  absl::Cleanup undo = [&] {
    std::error_code ignored;
    for (const std::string& made : created) fs::remove_all(made, ignored);
  };
  std::vector<GoldenReport> reports(range.size());
  std::mutex mutex;
  int64_t done = 0;
  NPUREF_RETURN_IF_ERROR(TryParallelFor(
      range.size() > 1 ? run.pool : nullptr, range.size(),
      [&](int64_t task, int /*worker*/) -> absl::Status {
        const CaseText& text = cases[range.begin + task];
        const std::string subfolder = folder.PathOf(text.name);
        const bool is_new =
            !IsFolder(subfolder) && !(share && share->count == 0);
        NPUREF_ASSIGN_OR_RETURN(reports[task], run.Write(text, subfolder));
        const std::lock_guard lock(mutex);
        if (is_new) created.push_back(subfolder);
        if (run.options.progress) run.options.progress(++done, range.size());
        return absl::OkStatus();
      }));
  GoldenReport total;
  for (int64_t task = 0; task < range.size(); ++task) {
    const CaseText& text = cases[range.begin + task];
    NPUREF_RETURN_IF_ERROR(
        AddMsopstFiles(text, reports[task].up_to_date == 0, folder));
    total.cases.push_back(text.name);
    total.up_to_date += reports[task].up_to_date;
    for (const std::string& file : reports[task].files)
      total.files.push_back(absl::StrCat(text.name, "/", file));
    for (const std::string& warning : reports[task].warnings)
      total.warnings.push_back(absl::StrCat(text.name, ": ", warning));
  }
  Suite suite;
  for (const CaseText& text : cases)
    suite.cases.push_back({text.name, text.results});
  NPUREF_RETURN_IF_ERROR(folder.Write(Suite::kFile, AsBytes(suite.Text())));
  NPUREF_RETURN_IF_ERROR(folder.Commit());
  std::move(undo).Cancel();
  return total;
}

}  // namespace

absl::StatusOr<GoldenReport> WriteGolden(const std::string& case_path,
                                         const std::string& folder,
                                         const GoldenOptions& options,
                                         ThreadPool* pool) {
  const bool modes[] = {options.inputs_only, !options.expected.empty(),
                        !options.as.empty()};
  if (std::ranges::count(modes, true) > 1)
    return Invalid(
        "only one of --as, --inputs-only and --expected applies at a time");
  Warnings warnings;
  NPUREF_ASSIGN_OR_RETURN(const CaseFile file,
                          CaseFile::Load(case_path, warnings));
  if (file.is_suite ? IsGoldenFolder(folder) : Suite::IsIn(folder))
    return Invalid(folder, ": it holds ",
                   file.is_suite ? "a single golden, and this is a suite"
                                 : "a suite, and this is a single case",
                   ": choose another folder");
  const CaseRun run = {
      .path = case_path, .file = file, .options = options, .pool = pool};
  NPUREF_ASSIGN_OR_RETURN(GoldenReport report,
                          file.is_suite ? WriteSuite(run, folder)
                                        : run.Write(file.cases[0], folder));
  report.warnings.insert(report.warnings.begin(), warnings.begin(),
                         warnings.end());
  return report;
}

}  // namespace npuref
