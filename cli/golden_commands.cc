// golden.

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/cli/command.h"
#include "npuref/cli/common_flags.h"
#include "npuref/cli/progress_line.h"
#include "npuref/golden/golden.h"
#include "npuref/serialization/json/json.h"

namespace npuref {
namespace {

absl::StatusOr<Report> Golden(Arguments& arguments) {
  ProgressLine line("writing goldens");
  GoldenOptions options = {.as = arguments.All("--as"),
                           .inputs_only = arguments.Has("--inputs-only"),
                           .expected = arguments.Text("--expected"),
                           .poison = arguments.Text("--poison"),
                           .tree = arguments.Text("--tree"),
                           .force = arguments.Has("--force"),
                           .progress = line.Callback(),
                           .exact_sums = arguments.Has("--exact-sums")};
  NPUREF_ASSIGN_OR_RETURN(options.share, ReadShare(arguments));
  const std::string folder = arguments.Text("DIR");
  NPUREF_ASSIGN_OR_RETURN(
      const GoldenReport report,
      WriteGolden(arguments.Text("CASE"), folder, options, arguments.pool));
  arguments.warnings = report.warnings;
  const Json json = {{"folder", folder},
                     {"files", report.files},
                     {"cases", report.cases},
                     {"up_to_date", report.up_to_date},
                     {"warnings", report.warnings}};
  if (report.cases.empty())
    return Report(json, report.files.empty()
                            ? ""
                            : absl::StrCat("Wrote ", report.files.size(),
                                           " tensors and manifest.json to ",
                                           folder, "\n"));
  const int64_t written = std::ssize(report.cases) - report.up_to_date;
  return Report(
      json,
      absl::StrCat(
          "Wrote ", written, written == 1 ? " case to " : " cases to ", folder,
          report.up_to_date > 0
              ? absl::StrCat("; ", report.up_to_date, " were up to date")
              : "",
          "\n"));
}

}  // namespace

std::vector<Command> GoldenCommands() {
  return {
      {"golden",
       "Write the bytes that each rank should hold for a case or a suite",
       "examples/sliced_matmul.json golden",
       {{"CASE", "", "A JSON case file, ours or msopst's", Flag::kRequired},
        {"DIR", "", "Where to write", Flag::kRequired},
        {"--rank", "R",
         "Write this rank's folder alone; auto takes a share under mpirun or "
         "srun"},
        {"--exact-sums", "",
         "Draw inputs on which every correct device gives the same bytes"},
        {"--poison", "nan|BYTE",
         "Fill the inputs' padding, and write a prefill for each output"},
        {"--tree", "KIND",
         "samples for the Ascend C samples' file names, or header to add a C "
         "header"},
        {"--as", "[OP=]MEANING",
         "What a private operator is, such as 'MatMul+LeakyReLU(alpha=0.01)'",
         Flag::kRepeated},
        {"--inputs-only", "", "Write only the inputs, also as plain .npy"},
        {"--expected", "DIR", "Take the outputs from plain .npy files there"},
        {"--force", "", "Also write the cases that are up to date"}},
       Golden}};
}

}  // namespace npuref
