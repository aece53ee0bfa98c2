// golden and ops.

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/table.h"
#include "npuref/catalog/catalog.h"
#include "npuref/catalog/named_call.h"
#include "npuref/catalog/reference.h"
#include "npuref/cli/command.h"
#include "npuref/cli/common_flags.h"
#include "npuref/cli/progress_line.h"
#include "npuref/golden/golden.h"
#include "npuref/serialization/json/json.h"

namespace npuref {
namespace {

absl::StatusOr<Report> ListGoldenCases(const Arguments& arguments,
                                       const GoldenOptions& options) {
  NPUREF_ASSIGN_OR_RETURN(
      const std::vector<ListedCase> cases,
      ListCases(arguments.Text("CASE"), options, arguments.pool));
  const auto computable =
      std::ranges::count(cases, "", &ListedCase::skip_reason);
  Json list = Json::array();
  Rows rows;
  for (const auto& [name, reason] : cases) {
    list.push_back({{"name", name}, {"computable", reason.empty()}});
    if (!reason.empty()) list.back()["reason"] = reason;
    rows.push_back({name, reason.empty() ? "ok" : "skipped: " + reason});
  }
  return Report({{"total", cases.size()},
                 {"computable", computable},
                 {"cases", std::move(list)}},
                absl::StrCat(Table(rows), computable, " of ", cases.size(),
                             " cases can be computed\n"));
}

std::string SuiteText(const GoldenReport& report, const std::string& folder) {
  const int64_t written = std::ssize(report.cases) - report.up_to_date;
  Rows skipped;
  for (const auto& [name, reason] : report.skipped)
    skipped.push_back({"skipped", name, reason});
  std::string text =
      absl::StrCat(Table(skipped), "Wrote ", written,
                   written == 1 ? " case to " : " cases to ", folder);
  if (report.up_to_date > 0)
    absl::StrAppend(&text, "; ", report.up_to_date, " were up to date");
  if (!skipped.empty()) absl::StrAppend(&text, "; skipped ", skipped.size());
  return text + "\n";
}

absl::StatusOr<Report> DescribeOperators(Arguments& arguments) {
  if (!arguments.Has("NAME"))
    return Report({{"operators", CatalogJson()}}, OperatorListText());
  NPUREF_ASSIGN_OR_RETURN(const Operator* op,
                          OperatorNamed(arguments.Text("NAME")));
  return Report(ToJson(*op), OperatorText(*op));
}

absl::StatusOr<Report> Golden(Arguments& arguments) {
  ProgressLine line("writing goldens");
  GoldenOptions options = {.as = arguments.All("--as"),
                           .inputs_only = arguments.Has("--inputs-only"),
                           .expected = arguments.Text("--expected"),
                           .poison = arguments.Text("--poison"),
                           .tree = arguments.Text("--tree"),
                           .force = arguments.Has("--force"),
                           .progress = line.Callback(),
                           .exact_sums = arguments.Has("--exact-sums"),
                           .base = arguments.Text("--base")};
  NPUREF_ASSIGN_OR_RETURN(options.share, ReadShare(arguments));
  if (arguments.Has("--list") == arguments.Has("DIR"))
    return Invalid(arguments.Has("DIR") ? "--list takes no DIR"
                                        : "DIR is required; see --help");
  if (arguments.Has("--list")) return ListGoldenCases(arguments, options);
  const std::string folder = arguments.Text("DIR");
  NPUREF_ASSIGN_OR_RETURN(
      const GoldenReport report,
      WriteGolden(arguments.Text("CASE"), folder, options, arguments.pool));
  arguments.warnings = report.warnings;
  Json skipped = Json::array();
  for (const auto& [name, reason] : report.skipped)
    skipped.push_back({{"name", name}, {"reason", reason}});
  const Json json = {{"folder", folder},
                     {"files", report.files},
                     {"cases", report.cases},
                     {"up_to_date", report.up_to_date},
                     {"skipped", std::move(skipped)},
                     {"warnings", report.warnings}};
  if (!report.cases.empty()) return Report(json, SuiteText(report, folder));
  if (report.files.empty()) return Report(json, "");
  return Report(json,
                absl::StrCat("Wrote ", report.files.size(),
                             " tensors and manifest.json to ", folder, "\n"));
}

}  // namespace

std::vector<Command> GoldenCommands() {
  return {
      {"golden",
       "Write the bytes that each rank should hold for a case or a suite",
       "examples/sliced_matmul.json golden",
       {{"CASE", "", "A case file: ours, msopst's, ATK's, or a TTK table",
         Flag::kRequired},
        {"DIR", "", "Where to write"},
        {"--list", "",
         "Only say which cases can be computed, and why others cannot"},
        {"--rank", "R",
         "Write this rank's folder alone; auto takes a share under mpirun, "
         "torchrun, msrun or srun"},
        {"--exact-sums", "",
         "Draw inputs on which every correct device gives the same bytes"},
        {"--poison", "nan|BYTE",
         "Fill the inputs' padding, and write a prefill for each output"},
        {"--tree", "KIND",
         "samples for the Ascend C samples' file names, header to add a C "
         "header, or ttk to add the files that TTK replays"},
        {"--as", "[OP=]MEANING",
         "What a private operator is, such as 'MatMul+LeakyReLU(alpha=0.01)'",
         Flag::kRepeated},
        {"--inputs-only", "", "Write only the inputs, also as plain .npy"},
        {"--expected", "DIR", "Take the outputs from plain .npy files there"},
        {"--base", "DIR", "Where the case's files are; by default beside it"},
        {"--force", "", "Also write the cases that are up to date"}},
       Golden},
      {"ops",
       "List the operators, or describe one",
       "GroupedMatmul",
       {{"NAME", "", "An operator"}},
       DescribeOperators}};
}

}  // namespace npuref
