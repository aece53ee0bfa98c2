// compare and check.

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/table.h"
#include "npuref/base/text.h"
#include "npuref/cli/command.h"
#include "npuref/cli/common_flags.h"
#include "npuref/cli/model_commands.h"
#include "npuref/cli/option_flags.h"
#include "npuref/diagnosis/report.h"
#include "npuref/diagnosis/report_files.h"
#include "npuref/golden/check_dump.h"
#include "npuref/golden/compare.h"
#include "npuref/golden/device_files.h"
#include "npuref/golden/dump_folders.h"
#include "npuref/golden/manifest.h"
#include "npuref/golden/masked_compare.h"
#include "npuref/layout/storage.h"
#include "npuref/model/compare_ranks.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/verdict/comparison.h"
#include "npuref/verdict/rule.h"

namespace npuref {
namespace {

Flags VerdictFlags() {
  return {{"--rule", "RULE",
           "residual, exact, ulp:N, close:RTOL,ATOL,SHARE, two-counts:L, "
           "msopst:T,SHARE, "
           "metrics, bound, statistical or ratio:R; the vendor's cann-mixed, "
           "cann-relative, cann-ratio:L0 to L2, ttk-close, ttk-mix, "
           "ttk-relative, ttk-requant or ttk-quant"},
          {"--identify", "",
           "Also say which preset units give the device's very bits"},
          {"--metrics", "",
           "Also give the cosine similarity and the other usual metrics"},
          {"--junit", "FILE", "Also write the verdicts as JUnit XML"},
          {"--html", "FILE", "Also write a page with a map of the errors"}};
}

CompareOptions ReadVerdictOptions(Arguments& arguments) {
  arguments.Get("--rule", Rule::Parse);
  return {.rule = arguments.Text("--rule"),
          .metrics = arguments.Has("--metrics"),
          .error_map = arguments.Has("--html"),
          .identify = arguments.Has("--identify")};
}

ReportFiles ReportFilesOf(const Arguments& arguments) {
  return {.junit = arguments.Text("--junit"), .html = arguments.Text("--html")};
}

// Runs a command that judges. Unless it gets as far as a verdict, it leaves no
// report file.
template <absl::StatusOr<Report> (*kJudge)(Arguments&)>
absl::StatusOr<Report> WithoutStaleReports(Arguments& arguments) {
  absl::Cleanup remove = [files = ReportFilesOf(arguments)] {
    files.RemoveEarlier();
  };
  absl::StatusOr<Report> report = kJudge(arguments);
  if (report.ok()) std::move(remove).Cancel();
  return report;
}

absl::StatusOr<Report> Verdicts(const Arguments& arguments,
                                const std::vector<Comparison>& results,
                                const std::string& preface = "") {
  NPUREF_RETURN_IF_ERROR(ReportFilesOf(arguments).Write(results));
  Report report(Json(), preface + TextReport(results), AllPassed(results));
  report.json = JsonReport(results);
  return report;
}

bool IsRaw(const std::string& path) {
  return absl::EndsWithIgnoreCase(path, ".bin");
}

bool HoldsSeveral(const std::string& path) {
  const absl::StatusOr<TensorFile> file = TensorFile::Open(path);
  return file.ok() && file->arrays().size() > 1;
}

absl::StatusOr<Comparison> CompareTensors(Arguments& arguments,
                                          const CompareOptions& options) {
  ArrayHints hints = ReadHints(arguments);
  Storage storage = ReadStorage(arguments);
  NPUREF_RETURN_IF_ERROR(arguments.status());
  const std::string golden = arguments.Text("GOLDEN");
  const std::string actual = arguments.Text("ACTUAL");
  std::optional<SharedTensor> got;
  if (!IsRaw(actual)) {
    NPUREF_ASSIGN_OR_RETURN(got, ReadTensor(actual, hints, storage));
  }
  // A raw file takes its layout from the other one.
  if (got && IsRaw(golden)) {
    hints = {got->ref.layout.type(), got->ref.layout.shape()};
    storage = got->ref.layout.storage();
  }
  NPUREF_ASSIGN_OR_RETURN(const SharedTensor want,
                          ReadTensor(golden, hints, storage));
  NPUREF_ASSIGN_OR_RETURN(const SharedBytes raw,
                          got ? SharedBytes() : MapFile(actual));
  Prefault(raw.bytes);
  if (arguments.Has("--mask")) {
    NPUREF_ASSIGN_OR_RETURN(const SharedTensor mask,
                            ReadTensor(arguments.Text("--mask")));
    return Within(
        actual,
        CompareMasked(want.ref,
                      got ? got->ref : TensorRef{want.ref.layout, raw.bytes},
                      mask.ref, options, arguments.pool));
  }
  if (got)
    return Within(
        actual, CompareDescribed(want.ref, got->ref, options, arguments.pool));
  return Within(actual, Compare(want.ref, raw.bytes, options, arguments.pool));
}

absl::StatusOr<Report> CompareAny(Arguments& arguments) {
  const CompareOptions options = ReadVerdictOptions(arguments);
  NPUREF_RETURN_IF_ERROR(arguments.status());
  const std::string golden = arguments.Text("GOLDEN");
  const std::string actual = arguments.Text("ACTUAL");
  if (IsPackedFolder(golden) && !IsGoldenFolder(golden)) {
    if (arguments.HasAny(VerdictFlags() + HintFlags() + StorageFlags() +
                         Flags{{"--output"}, {"--mask"}}))
      return Invalid(
          golden,
          ": a packed model is compared exactly, and takes no flag but --json");
    return ComparePacked(arguments);
  }
  const bool several = HoldsSeveral(golden) && HoldsSeveral(actual);
  if (arguments.Has("--mask") && (several || IsFolder(golden)))
    return Invalid("--mask is for one tensor against another");
  const bool one_output = IsGoldenFolder(golden) && !IsFolder(actual);
  if (!IsFolder(golden) && IsFolder(actual))
    return Invalid(golden, ": is not a folder, as ", actual, " is");
  if (arguments.Has("--output") && !one_output)
    return Invalid("--output is for one file against a golden folder");
  if ((several || IsFolder(golden)) &&
      arguments.HasAny(HintFlags() + StorageFlags()))
    arguments.warnings.push_back("the type, shape and format come from " +
                                 golden + ", not from the flags");
  std::vector<Comparison> results;
  if (several) {
    NPUREF_ASSIGN_OR_RETURN(
        results, CompareDumpFolders(golden, actual, options, arguments.pool));
  } else if (!IsFolder(golden)) {
    NPUREF_ASSIGN_OR_RETURN(results.emplace_back(),
                            CompareTensors(arguments, options));
    results[0].file = actual;
  } else if (one_output) {
    NPUREF_ASSIGN_OR_RETURN(
        results.emplace_back(),
        CompareOutputFile(golden, arguments.Text("--output"), actual, options,
                          arguments.pool));
  } else {
    NPUREF_ASSIGN_OR_RETURN(
        results, CompareFolders(golden, actual, options, arguments.pool));
  }
  return Verdicts(arguments, results);
}

absl::StatusOr<Report> Check(Arguments& arguments) {
  CheckOptions options = {ReadVerdictOptions(arguments)};
  options.op = arguments.Text("--op");
  options.strides = arguments.Get("--strides", ParseList);
  options.dilations = arguments.Get("--dilations", ParseList);
  options.pads = arguments.Get("--pads", ParseList);
  options.unit = arguments.Text("--unit");
  options.precision = arguments.Text("--precision");
  options.cast = ReadCastOptions(arguments);
  options.rounding_is_stated = arguments.Has("--round");
  NPUREF_RETURN_IF_ERROR(arguments.status());
  if (arguments.HasAny(
          {{"--transpose-a"}, {"--transpose-b"}, {"--no-transpose"}})) {
    options.transpose_a = arguments.Has("--transpose-a");
    options.transpose_b = arguments.Has("--transpose-b");
  }
  NPUREF_ASSIGN_OR_RETURN(
      const Comparison result,
      CheckDump(arguments.Text("DUMP"), options, arguments.pool));
  return Verdicts(arguments, {result}, Table({{result.op}}));
}

}  // namespace

std::vector<Command> CompareCommands() {
  return {
      {"compare",
       "Judge a device's outputs, and say where and why they are wrong",
       "golden device --html report.html",
       Flags{{"GOLDEN", "",
              "A tensor, a golden folder, a suite, a packed model, or a folder "
              "of dumps or .npy files",
              Flag::kRequired},
             {"ACTUAL", "", "A tensor, or a folder of device outputs",
              Flag::kRequired},
             {"--output", "NAME",
              "Which of a golden folder's outputs one file is, such as "
              "rank_3/y"},
             {"--mask", "FILE",
              "Booleans, broadcast to the shape; false elements are not "
              "judged"}} +
           VerdictFlags() + HintFlags() + StorageFlags(),
       WithoutStaleReports<CompareAny>},
      {"check", "Compute an operator again from its dump, and judge its output",
       "MatMulV2.fc1.11.3.1700000000001237",
       Flags{{"DUMP", "", "An operator's dump", Flag::kRequired},
             {"--op", "TYPE", "By default the start of the file's name"},
             {"--no-transpose", "",
              "Neither operand of a MatMul is transposed"}} +
           OptionFlags("transpose_a transpose_b strides dilations pads unit "
                       "precision") +
           CastFlags() + VerdictFlags(),
       WithoutStaleReports<Check>}};
}

}  // namespace npuref
