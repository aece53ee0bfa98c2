// golden and compare.

#include <filesystem>

#include "nlohmann/json.hpp"
#include "npuref/base/text.h"
#include "npuref/cli/common_flags.h"
#include "npuref/cli/table.h"
#include "npuref/golden/compare.h"
#include "npuref/golden/golden.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

absl::StatusOr<Report> Golden(Arguments& arguments) {
  const GoldenOptions options = {arguments.Get("--rank", ParseInteger)};
  NPUREF_RETURN_IF_ERROR(arguments.status());
  const std::string folder = arguments.Text("DIR");
  NPUREF_ASSIGN_OR_RETURN(
      const std::vector<std::string> files,
      WriteGolden(arguments.Text("CASE"), folder, options, arguments.pool));
  return Report({{"folder", folder}, {"files", files}},
                absl::StrCat("Wrote ", files.size(),
                             " tensors and manifest.json to ", folder, "\n"));
}

absl::StatusOr<Comparison> CompareTensors(Arguments& arguments) {
  ArrayHints hints = ReadHints(arguments);
  const Storage storage = ReadStorage(arguments);
  NPUREF_RETURN_IF_ERROR(arguments.status());
  const std::string paths[] = {arguments.Text("GOLDEN"),
                               arguments.Text("ACTUAL")};
  // A raw file takes its type and shape from the other one.
  const int first =
      paths[0].ends_with(".bin") && !paths[1].ends_with(".bin") ? 1 : 0;
  std::optional<SharedTensor> tensors[2];
  NPUREF_ASSIGN_OR_RETURN(tensors[first],
                          ReadTensor(paths[first], hints, storage));
  hints = {tensors[first]->ref.layout.type(),
           tensors[first]->ref.layout.shape()};
  NPUREF_ASSIGN_OR_RETURN(tensors[1 - first],
                          ReadTensor(paths[1 - first], hints, storage));
  NPUREF_ASSIGN_OR_RETURN(
      Comparison result,
      Compare(tensors[0]->ref, tensors[1]->ref.bytes, arguments.pool));
  result.file = paths[1];
  return result;
}

Json ToJson(const Comparison& result) {
  Json first = Json::array();
  for (const Mismatch& mismatch : result.first) {
    first.push_back({{"coordinate", ToJson(mismatch.coordinate)},
                     {"offset", mismatch.byte_offset},
                     {"golden", mismatch.golden},
                     {"actual", mismatch.actual}});
  }
  return {{"file", result.file},
          {"elements", result.elements},
          {"mismatches", result.mismatches},
          {"padding_mismatches", result.padding_mismatches},
          {"first", first}};
}

std::string ToText(const Comparison& result) {
  std::string text =
      result.mismatches == 0
          ? absl::StrCat("ok    ", result.file, ": all ", result.elements,
                         " elements are equal")
          : absl::StrCat("FAIL  ", result.file, ": ", result.mismatches, " of ",
                         result.elements, " elements differ");
  if (result.padding_mismatches > 0)
    absl::StrAppend(&text, " (and ", result.padding_mismatches,
                    " of the padding, which does not count)");
  Rows rows;
  for (const Mismatch& mismatch : result.first) {
    rows.push_back({"    ", ToString(mismatch.coordinate),
                    absl::StrCat("byte ", mismatch.byte_offset),
                    "golden " + mismatch.golden, "actual " + mismatch.actual});
  }
  return absl::StrCat(text, "\n", Table(rows));
}

absl::StatusOr<Report> CompareAny(Arguments& arguments) {
  std::vector<Comparison> results;
  if (std::error_code ignored;
      std::filesystem::is_directory(arguments.Text("GOLDEN"), ignored)) {
    NPUREF_ASSIGN_OR_RETURN(
        results, CompareFolders(arguments.Text("GOLDEN"),
                                arguments.Text("ACTUAL"), arguments.pool));
  } else {
    NPUREF_ASSIGN_OR_RETURN(results.emplace_back(), CompareTensors(arguments));
  }
  int64_t mismatches = 0;
  Json tensors;
  std::string text;
  for (const Comparison& result : results) {
    mismatches += result.mismatches;
    tensors.push_back(ToJson(result));
    text += ToText(result);
  }
  return Report({{"passed", mismatches == 0},
                 {"mismatches", mismatches},
                 {"cause", nullptr},
                 {"tensors", tensors}},
                text, mismatches == 0);
}

}  // namespace

std::vector<Command> GoldenCommands() {
  return {
      {"golden",
       "Write the bytes that each rank should hold for a case",
       "examples/sliced_matmul.json golden",
       {{"CASE", "", "A JSON case file", Flag::kRequired},
        {"DIR", "", "Where to write", Flag::kRequired},
        {"--rank", "R", "Write this rank's folder alone"}},
       Golden},
      {"compare", "Compare a device's outputs with goldens, bit for bit",
       "golden device",
       Flags{{"GOLDEN", "", "A tensor, or a golden folder", Flag::kRequired},
             {"ACTUAL", "", "A tensor, or a folder of device outputs",
              Flag::kRequired}} +
           HintFlags() + StorageFlags(),
       CompareAny}};
}

}  // namespace npuref
