#include "npuref/diagnosis/report_files.h"

#include <filesystem>
#include <string_view>
#include <system_error>

#include "absl/strings/match.h"
#include "npuref/base/status.h"
#include "npuref/diagnosis/report.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/output_file.h"

namespace npuref {
namespace {

void RemoveIfItOpensWith(const std::string& path, std::string_view mark) {
  constexpr size_t kOpening = 1024;
  const absl::StatusOr<SharedBytes> file = MapFile(path);
  if (!file.ok() ||
      !absl::StrContains(AsText(file->bytes).substr(0, kOpening), mark))
    return;
  // Writing follows a link, and so does this.
  std::error_code ignored;
  std::filesystem::remove(std::filesystem::canonical(path, ignored), ignored);
}

}  // namespace

absl::Status ReportFiles::Write(std::span<const Comparison> results) const {
  OutputFile junit_file;
  OutputFile html_file;
  if (!junit.empty()) {
    NPUREF_RETURN_IF_ERROR(junit_file.Open(junit));
    NPUREF_RETURN_IF_ERROR(junit_file.Write(AsBytes(JUnitReport(results))));
  }
  if (!html.empty()) {
    NPUREF_RETURN_IF_ERROR(html_file.Open(html));
    NPUREF_RETURN_IF_ERROR(html_file.Write(AsBytes(HtmlReport(results))));
  }
  if (!junit.empty()) NPUREF_RETURN_IF_ERROR(junit_file.Commit());
  return html.empty() ? absl::OkStatus() : html_file.Commit();
}

void ReportFiles::RemoveEarlier() const {
  RemoveIfItOpensWith(junit, "<testsuite name=\"npuref\"");
  RemoveIfItOpensWith(html, "<title>npuref report</title>");
}

}  // namespace npuref
