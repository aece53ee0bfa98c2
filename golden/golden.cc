#include "npuref/golden/golden.h"

#include <algorithm>
#include <filesystem>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/golden/case_list.h"
#include "npuref/golden/case_run.h"
#include "npuref/golden/cases/case_file.h"
#include "npuref/golden/manifest.h"
#include "npuref/golden/suite.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/output_folder.h"
#include "npuref/serialization/io/sources.h"

namespace npuref {
namespace {

absl::Status AddSuiteIndex(const CaseFile& file, OutputFolder& folder) {
  if (const std::string path = folder.PathOf(""); Suite::IsIn(path)) {
    const ReadingOldOutput no_source;
    NPUREF_RETURN_IF_ERROR(
        Within("will not replace an index that is not a suite's",
               Suite::Read(path).status()));
    folder.MayReplace(Suite::kFile);
  }
  Suite suite;
  for (const CaseText& text : file.cases)
    suite.cases.push_back({.name = text.name, .results = text.results});
  return folder.Write(Suite::kFile, AsBytes(suite.Text()));
}

absl::StatusOr<GoldenReport> WriteSuite(const CaseRun& run) {
  const std::vector<CaseText>& cases = run.file.cases;
  const std::optional<Share>& share = run.options.share;
  NPUREF_ASSIGN_OR_RETURN(
      const Share::Range range,
      (share && share->count > 0 ? *share : Share()).Of(std::ssize(cases)));
  std::vector<GoldenReport> reports(range.size());
  std::mutex mutex;
  int64_t done = 0;
  NPUREF_RETURN_IF_ERROR(
      TryParallelFor(range.size() > 1 ? run.pool : nullptr, range.size(),
                     [&](int64_t task, int /*worker*/) -> absl::Status {
                       NPUREF_ASSIGN_OR_RETURN(
                           reports[task], run.Write(cases[range.begin + task]));
                       const std::lock_guard lock(mutex);
                       if (run.options.progress)
                         run.options.progress(++done, range.size());
                       return absl::OkStatus();
                     }));

  GoldenReport total;
  for (int64_t task = 0; task < range.size(); ++task) {
    const std::string& name = cases[range.begin + task].name;
    total.cases.push_back(name);
    total.up_to_date += reports[task].up_to_date;
    for (const std::string& file : reports[task].files)
      total.files.push_back(absl::StrCat(name, "/", file));
    for (const std::string& warning : reports[task].warnings)
      total.warnings.push_back(absl::StrCat(name, ": ", warning));
  }
  run.folder.WhenLocked([&run] { return AddSuiteIndex(run.file, run.folder); });
  return total;
}

std::vector<ListedCase> TakeSkippedCases(CaseFile& file) {
  std::vector<ListedCase> skipped;
  for (const CaseText& text : file.cases) {
    if (!text.skip_reason.empty())
      skipped.push_back({.name = text.name, .skip_reason = text.skip_reason});
  }
  std::erase_if(file.cases,
                [](const CaseText& text) { return !text.skip_reason.empty(); });
  return skipped;
}

absl::StatusOr<GoldenReport> WriteCaseFile(const std::string& case_path,
                                           const std::string& path,
                                           const GoldenOptions& options,
                                           ThreadPool* pool) {
  Warnings warnings;
  NPUREF_ASSIGN_OR_RETURN(CaseFile file, CaseFile::Load(case_path, warnings));
  std::vector<ListedCase> skipped;
  if (file.skips_bad_cases) {
    MarkSkippedCases(case_path, options, file, pool);
    skipped = TakeSkippedCases(file);
    if (file.cases.empty())
      return Invalid(case_path, ": none of its ", skipped.size(),
                     " cases can be computed; the first is skipped at ",
                     skipped[0].skip_reason);
  }
  OutputFolder folder;
  NPUREF_RETURN_IF_ERROR(folder.Open(path, options.share));
  if (file.is_suite ? IsGoldenFolder(path) : Suite::IsIn(path)) {
    return Invalid(path, ": it holds ",
                   file.is_suite ? "a single golden, and this is a suite"
                                 : "a suite, and this is a single case",
                   ": choose another folder");
  }
  const std::string placed_path =
      options.base.empty()
          ? case_path
          : (options.base / std::filesystem::path(case_path).filename())
                .string();
  const CaseRun run = {.folder = folder,
                       .path = placed_path,
                       .file = file,
                       .options = options,
                       .pool = pool};
  NPUREF_ASSIGN_OR_RETURN(GoldenReport report, file.is_suite
                                                   ? WriteSuite(run)
                                                   : run.Write(file.cases[0]));
  report.warnings.insert(report.warnings.begin(), warnings.begin(),
                         warnings.end());
  report.skipped = std::move(skipped);
  NPUREF_RETURN_IF_ERROR(folder.Commit());
  return report;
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
  return Job::RunFor<GoldenReport>(
      [&] { return WriteCaseFile(case_path, folder, options, pool); });
}

absl::StatusOr<std::vector<ListedCase>> ListCases(const std::string& case_path,
                                                  const GoldenOptions& options,
                                                  ThreadPool* pool) {
  Warnings ignored;
  NPUREF_ASSIGN_OR_RETURN(CaseFile file, CaseFile::Load(case_path, ignored));
  MarkSkippedCases(case_path, options, file, pool);
  std::vector<ListedCase> cases;
  for (CaseText& text : file.cases)
    cases.push_back({.name = std::move(text.name),
                     .skip_reason = std::move(text.skip_reason)});
  return cases;
}

}  // namespace npuref
