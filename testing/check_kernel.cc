#include "npuref/testing/check_kernel.h"

#include <algorithm>
#include <cstddef>
#include <set>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "nlohmann/json.hpp"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/base/table.h"
#include "npuref/diagnosis/inferred_report.h"
#include "npuref/diagnosis/markup.h"
#include "npuref/diagnosis/report.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/output_folder.h"
#include "npuref/serialization/io/sources.h"
#include "npuref/testing/kernel_search.h"
#include "npuref/testing/sized_case.h"

namespace npuref {
namespace {

// A saved case's comment starts with this, which allows a later run to replace
// it.
constexpr std::string_view kSavedComment = "Found by npuref test";

// Lines that are indented under a report's first.
std::string Indented(const std::vector<std::string>& texts) {
  std::string all;
  for (const std::string& text : texts) {
    for (const std::string_view line : absl::StrSplit(text, '\n'))
      all += Table({{"    ", std::string(line)}});
  }
  return all;
}

Json SizesJson(const SizedCase& sized, const Sizes& sizes) {
  Json json = Json::object();
  for (int axis = 0; axis < sizes.size(); ++axis)
    json[sized.axes()[axis].name] = sizes[axis];
  return json;
}

void DescribePass(const SizedCase& sized, const KernelFindings& found,
                  Json& json, KernelReport& report) {
  const auto exact =
      std::ranges::count(found.searched, Values::kExactSums, &Attempt::values);
  std::vector<std::string> ranges;
  Json covered = Json::object();
  for (int axis = 0; axis < std::ssize(sized.axes()); ++axis) {
    std::set<int64_t> sizes;
    for (const Attempt& attempt : found.searched)
      sizes.insert(attempt.sizes[axis]);
    const std::string& name = sized.axes()[axis].name;
    covered[name] = sizes;
    ranges.push_back(absl::StrCat(
        absl::AsciiStrToUpper(name), " ", *sizes.begin(),
        sizes.size() == 1 ? " only" : absl::StrCat(" to ", *sizes.rbegin())));
  }
  std::vector<std::string> lines = {absl::StrCat(
      "covered: ",
      ranges.empty() ? sized.Text({}) : absl::StrJoin(ranges, ", "),
      exact == 0 ? "" : absl::StrCat("; ", exact, " runs had exact sums"))};
  if (!found.units.empty())
    lines.push_back(absl::StrCat(
        "unit: ", found.units[0],
        found.units.size() == 1 ? ""
                                : absl::StrCat(", or ", found.units.size() - 1,
                                               " others that give the same")));
  if (found.is_repeatable == false) {
    lines.emplace_back(
        "the kernel is not deterministic: a repeated run gave other bits, "
        "though both were within the rule");
    report.warnings.push_back(lines.back());
  }
  json.update({{"covered", std::move(covered)},
               {"exact_runs", exact},
               {"units", found.units}});
  report.text =
      absl::StrCat("ok    after ", found.all_runs,
                   found.all_runs == 1 ? " run\n" : " runs\n", Indented(lines));
}

// Such as "passes when K is 256 or less (17 sizes tried), and 272 and 320; also
// fails at 258".
std::string NearbyText(const NearbySizes& nearby, int64_t size) {
  const auto above = std::ranges::upper_bound(nearby.passing, size);
  const std::span<const int64_t> smaller(nearby.passing.begin(), above);
  const std::span<const int64_t> larger(above, nearby.passing.end());
  std::vector<std::string> parts;
  if (smaller.size() > 2)
    parts.push_back(absl::StrCat(smaller.back(), " or less (", smaller.size(),
                                 " sizes tried)"));
  for (const int64_t other : smaller.size() > 2 ? larger : nearby.passing)
    parts.push_back(absl::StrCat(other));
  std::vector<int64_t> failing = nearby.failing;
  std::erase(failing, size);
  failing.resize(std::min<size_t>(failing.size(), 4));
  return absl::StrCat(
      "passes when ", absl::AsciiStrToUpper(nearby.axis), " is ",
      absl::StrJoin(parts, ", "),
      failing.empty() ? "" : "; also fails at " + absl::StrJoin(failing, ", "));
}

std::string SavedText(Json spec, std::string_view what) {
  spec["comment"] = absl::StrCat(kSavedComment, ": ", what);
  return JsonText(spec);
}

absl::Status Save(const KernelFindings& found, const std::string& failing_case,
                  const std::string& path) {
  OutputFolder folder;
  NPUREF_RETURN_IF_ERROR(folder.Open(path));
  for (const char* name : {"case.json", "diagnosed.json"}) {
    const ReadingOldOutput no_source;
    const absl::StatusOr<JsonField> old = JsonField::Load(folder.PathOf(name));
    if (old.ok() && old->IsObject() &&
        (*old)["comment"].Text().starts_with(kSavedComment))
      folder.Retire(name);
  }
  NPUREF_RETURN_IF_ERROR(folder.Write("case.json", AsBytes(failing_case)));
  if (found.diagnosed->spec != found.smallest->spec)
    NPUREF_RETURN_IF_ERROR(folder.Write(
        "diagnosed.json", AsBytes(SavedText(found.diagnosed->spec,
                                            "the case that shows the cause"))));
  return folder.Commit();
}

// Says where and why the output is wrong.
void DescribeWrongOutput(const SizedCase& sized, const KernelFindings& found,
                         Json& json, std::vector<std::string>& lines) {
  const Attempt& diagnosed = *found.diagnosed;
  const Comparison& comparison = *diagnosed.result.comparison;
  lines.push_back("why: " + CauseText(comparison));
  if (const std::string inferred = InferredText(comparison); !inferred.empty())
    lines.push_back("found: " + inferred);
  lines.push_back(absl::StrCat("seen at ", sized.Text(diagnosed.sizes), ", in ",
                               comparison.file, ": ", comparison.pattern));
  const Json tensor = Json::parse(JsonReport({&comparison, 1}))["tensors"][0];
  for (const char* key : {"cause", "explanation", "detail"}) {
    if (tensor.contains(key)) json[key] = tensor[key];
  }
  json["diagnosed"] = {{"shape", SizesJson(sized, diagnosed.sizes)},
                       {"case", diagnosed.spec},
                       {"comparison", tensor}};
}

void DescribeFailure(const SizedCase& sized, const KernelFindings& found,
                     const std::string& save, Json& json,
                     KernelReport& report) {
  const Attempt& smallest = *found.smallest;
  report.sizes = sized.Named(smallest.sizes);
  report.failing_case = SavedText(smallest.spec, "the smallest failing case");
  report.comparison = found.diagnosed->result.comparison;
  const TrialResult::Kind kind = smallest.result.kind;
  json.update({{"shape", SizesJson(sized, smallest.sizes)},
               {"failure", kind == TrialResult::kWrong  ? "wrong-output"
                           : kind == TrialResult::kHung ? "timeout"
                                                        : "error"},
               {"case", smallest.spec},
               {"nearby", Json::object()}});
  std::vector<std::string> lines;
  for (const NearbySizes& nearby : found.nearby) {
    lines.push_back(NearbyText(nearby, report.sizes.at(nearby.axis)));
    json["nearby"][nearby.axis] = {{"passing", nearby.passing},
                                   {"failing", nearby.failing}};
  }
  if (found.is_repeatable == false)
    lines.emplace_back(
        "the kernel is not deterministic: the same inputs do not always give "
        "the same");
  if (report.comparison) {
    DescribeWrongOutput(sized, found, json, lines);
  } else {
    json["error"] = smallest.result.message;
    lines.push_back("the kernel failed: " + smallest.result.message);
  }
  // A folder that cannot be written must not cost the findings.
  const absl::Status saved =
      save.empty() ? absl::OkStatus() : Save(found, report.failing_case, save);
  if (!saved.ok())
    report.warnings.push_back(
        absl::StrCat("the failing case was not saved: ", saved.message()));
  const bool is_saved = !save.empty() && saved.ok();
  if (is_saved) json["saved"] = save;
  if (!is_saved) lines.push_back("case: " + CompactJsonText(smallest.spec));
  const size_t runs = found.searched.size();
  report.text =
      Table(
          {{"FAIL", absl::StrCat(
                        "after ", runs, runs == 1 ? " run" : " runs",
                        ". Smallest failing case: ", sized.Text(smallest.sizes),
                        is_saved ? absl::StrCat(", saved in ", save,
                                                save.ends_with('/') ? "" : "/")
                                 : "")}}) +
      Indented(lines);
}

}  // namespace

absl::StatusOr<KernelReport> CheckKernel(std::string_view case_text,
                                         const KernelFunction& kernel,
                                         const KernelOptions& options,
                                         ThreadPool* pool) {
  constexpr int64_t kMostRuns = 10'000;
  if (options.runs < 1 || options.runs > kMostRuns)
    return Invalid("runs is ", options.runs, "; it must be from 1 to ",
                   kMostRuns);
  if (!kernel) return Invalid("a kernel is needed");
  return Job::RunFor<KernelReport>([&]() -> absl::StatusOr<KernelReport> {
    NPUREF_ASSIGN_OR_RETURN(
        const SizedCase sized,
        Within(options.case_path.empty() ? "the case" : options.case_path,
               SizedCase::Read(case_text, options)));
    NPUREF_ASSIGN_OR_RETURN(const KernelFindings found,
                            SearchKernel(sized, kernel, options, pool));
    KernelReport report = {.passed = !found.smallest};
    Json json = {
        {"passed", report.passed},
        {"runs", report.passed ? found.all_runs : std::ssize(found.searched)},
        {"all_runs", found.all_runs},
        {"cause", nullptr},
        {"deterministic", nullptr}};
    if (found.is_repeatable) json["deterministic"] = *found.is_repeatable;
    if (report.passed) DescribePass(sized, found, json, report);
    if (!report.passed)
      DescribeFailure(sized, found, options.save, json, report);
    json["warnings"] = report.warnings;
    report.json = JsonText(json);
    return report;
  });
}

}  // namespace npuref
