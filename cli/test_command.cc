// test.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/cli/command.h"
#include "npuref/cli/progress_line.h"
#include "npuref/diagnosis/report_files.h"
#include "npuref/golden/cases/case_file.h"
#include "npuref/testing/check_kernel.h"

namespace npuref {
namespace {

absl::StatusOr<double> ParseSeconds(std::string_view text) {
  double seconds = 0;
  if (!absl::SimpleAtod(text, &seconds) || !(seconds > 0))
    return Invalid(Quoted(text), " is not a number of seconds above 0");
  return seconds;
}

// Adds "k=16,32" or "k=16:4096:16", whose last size is included.
absl::Status AddSizes(std::string_view text, KernelOptions& options) {
  constexpr int64_t kMostSizes = 1 << 20;
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos)
    return Invalid(Quoted(text), " is not as k=16,32 or k=16:4096:16");
  std::vector<int64_t>& sizes =
      options.sizes[std::string(text.substr(0, equals))];
  for (const std::string_view item :
       absl::StrSplit(text.substr(equals + 1), ',')) {
    std::vector<int64_t> numbers;
    for (const std::string_view number : absl::StrSplit(item, ':')) {
      NPUREF_ASSIGN_OR_RETURN(numbers.emplace_back(), ParseInteger(number));
    }
    const int64_t first = numbers[0];
    const int64_t last = numbers.size() > 1 ? numbers[1] : first;
    const int64_t step = numbers.size() > 2 ? numbers[2] : 1;
    if (numbers.size() > 3 || first < 1 || last < first || step < 1 ||
        (last - first) / step >= kMostSizes - std::ssize(sizes))
      return Invalid(
          Quoted(item),
          " is not FIRST:LAST:STEP, rising from 1 or more, with up to ",
          kMostSizes, " sizes");
    for (int64_t i = 0; i <= (last - first) / step; ++i)
      sizes.push_back(first + i * step);
  }
  return absl::OkStatus();
}

absl::StatusOr<Report> TestKernel(Arguments& arguments) {
  constexpr double kUsualSeconds = 60;
  const ReportFiles files = {.html = arguments.Text("--html")};
  files.RemoveEarlier();
  ProgressLine line("testing the kernel");
  KernelOptions options = {.save = arguments.Text("--save", "failing"),
                           .case_path = arguments.Text("CASE"),
                           .progress = line.Callback()};
  options.runs = arguments.Get("--runs", ParseInteger).value_or(options.runs);
  options.seed =
      static_cast<uint64_t>(arguments.Get("--seed", ParseInteger).value_or(0));
  const double seconds =
      arguments.Get("--timeout", ParseSeconds).value_or(kUsualSeconds);
  NPUREF_RETURN_IF_ERROR(arguments.status());
  for (const std::string& sizes : arguments.All("--sizes"))
    NPUREF_RETURN_IF_ERROR(Within("--sizes", AddSizes(sizes, options)));

  NPUREF_ASSIGN_OR_RETURN(
      const CaseFile file,
      CaseFile::Load(options.case_path, arguments.warnings));
  if (file.cases.empty()) return Invalid(options.case_path, ": it has no case");
  if (file.cases.size() > 1)
    arguments.warnings.push_back(
        "of this suite, only the last case is tested: " +
        file.cases.back().name);
  NPUREF_ASSIGN_OR_RETURN(const KernelFunction kernel,
                          ProgramKernel(arguments.All("PROGRAM"), seconds));
  NPUREF_ASSIGN_OR_RETURN(
      const KernelReport found,
      CheckKernel(file.cases.back().json, kernel, options, arguments.pool));
  arguments.warnings.insert(arguments.warnings.end(), found.warnings.begin(),
                            found.warnings.end());
  if (found.comparison)
    NPUREF_RETURN_IF_ERROR(files.Write({&*found.comparison, 1}));
  Report report(Json(), found.text, found.passed);
  report.json = found.json;
  return report;
}

}  // namespace

std::vector<Command> TestCommands() {
  return {
      {"test",
       "Run a kernel at many shapes, and find its smallest failing case and "
       "the cause",
       "examples/buggy_kernel.json -- ./run.sh",
       {{"CASE", "", "A JSON case, whose sizes are only an example",
         Flag::kRequired},
        {"PROGRAM", "",
         "After --: the program and its arguments. It runs in a folder that "
         "has input/, and must write output/",
         Flag::kOneOrMore},
        {"--sizes", "AXIS=SIZES",
         "The sizes that the kernel takes, as k=16,32 or k=16:4096:16",
         Flag::kRepeated},
        {"--runs", "N", "The most runs of the search; by default 200"},
        {"--seed", "N", "For the sizes and the values; by default 0"},
        {"--timeout", "SECONDS", "For each run; by default 60"},
        {"--save", "DIR", "Where to write a failing case; by default failing"},
        {"--html", "FILE", "Also write a page on a wrong output"}},
       TestKernel}};
}

}  // namespace npuref
