#include "npuref/diagnosis/report.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/table.h"
#include "npuref/base/text.h"
#include "npuref/diagnosis/inferred_report.h"
#include "npuref/diagnosis/markup.h"
#include "npuref/serialization/json/json.h"

namespace npuref {
namespace {

const Comparison* FirstFailure(std::span<const Comparison> results) {
  const auto failure = std::ranges::find(results, false, &Comparison::passed);
  return failure == results.end() ? nullptr : &*failure;
}

// Among several operators, the first whose tensors differ.
std::string Divergence(std::span<const Comparison> results) {
  const Comparison* first = FirstFailure(results);
  if (first == nullptr || first->op.empty() ||
      !first->file.starts_with(first->op))
    return "";
  return absl::StrCat(
      "The first operator that diverges is ", first->op,
      absl::StrContains(first->file, ":input.") ? ", in an input already" : "");
}

std::string UnitsText(const std::vector<std::string>& units) {
  if (units.empty())
    return "no preset gives these bits; `npuref probe` and `calibrate` search "
           "further";
  return absl::StrCat(absl::StrJoin(units, " or "), " gives every bit; name ",
                      units.size() == 1 ? "it" : "one",
                      " as the unit to make this test exact");
}

std::string Details(const Comparison& result) {
  Rows notes;
  if (!result.pattern.empty())
    notes.push_back({"    ", "where:", result.pattern});
  if (HasWhy(result)) notes.push_back({"    ", "why:", CauseText(result)});
  if (const std::string inferred = InferredText(result); !inferred.empty())
    notes.push_back({"    ", "found:", inferred});
  if (!result.follow_up.empty())
    notes.push_back({"    ", "next:", std::string(kFollowUpAdvice)});
  // That of an exact comparison goes without saying.
  if (!result.sensitivity.empty() && result.rule != "exact")
    notes.push_back({"    ", "sight:", result.sensitivity});
  if (result.units)
    notes.push_back({"    ", "unit:", UnitsText(*result.units)});
  for (const std::string& warning : result.warnings)
    notes.push_back({"    ", "warning:", warning});
  Rows metrics;
  for (const auto& [name, value] : result.metrics)
    metrics.push_back({"    ", name, absl::StrFormat("%.6g", value)});
  Rows rows;
  for (const Mismatch& mismatch : result.first) {
    if (result.passed) break;
    rows.push_back({"    ", ToString(mismatch.coordinate),
                    absl::StrCat("byte ", mismatch.byte_offset),
                    "golden " + mismatch.golden, "actual " + mismatch.actual});
    if (mismatch.tile)
      rows.back().insert(rows.back().begin() + 2,
                         absl::StrCat("tile ", *mismatch.tile));
  }
  return Table(notes) + Table(metrics) + Table(rows);
}

Json JsonOf(const Comparison& result) {
  Json first = Json::array();
  for (const Mismatch& mismatch : result.first) {
    first.push_back({{"coordinate", ToJson(mismatch.coordinate)},
                     {"offset", mismatch.byte_offset},
                     {"golden", mismatch.golden},
                     {"actual", mismatch.actual}});
    if (mismatch.tile) first.back()["tile"] = *mismatch.tile;
  }
  Json json = {{"file", result.file},
               {"passed", result.passed},
               {"rule", result.rule},
               {"elements", result.elements},
               {"differences", result.differences},
               {"mismatches", result.mismatches},
               {"special_mismatches", result.special_mismatches},
               {"padding_mismatches", result.padding_mismatches},
               {"largest_error", result.largest_error},
               {"cause", nullptr}};
  if (!result.op.empty()) json["op"] = result.op;
  if (result.cause)
    json.update({{"cause", result.cause->name},
                 {"explanation", result.cause->explanation},
                 {"explained_share", result.cause->share}});
  if (result.cause && !result.cause->detail.empty())
    json["detail"] = DetailOf(result);
  if (!result.follow_up.empty())
    json["follow_up"] =
        Json::parse(result.follow_up, nullptr, /*allow_exceptions=*/false);
  if (!result.pattern.empty()) json["pattern"] = result.pattern;
  if (!result.sensitivity.empty()) json["sensitivity"] = result.sensitivity;
  if (result.blind) json["blind"] = true;
  if (result.units) json["units"] = *result.units;
  for (const auto& [name, value] : result.metrics)
    json["metrics"][name] = value;
  json.update({{"warnings", result.warnings}, {"first", std::move(first)}});
  return json;
}

}  // namespace

bool AllPassed(std::span<const Comparison> results) {
  return FirstFailure(results) == nullptr;
}

std::string TextReport(std::span<const Comparison> results) {
  std::string text;
  for (const Comparison& result : results) {
    text += Table({{result.passed ? "ok  " : "FAIL",
                    absl::StrCat(result.file, result.file.empty() ? "" : ": ",
                                 Verdict(result))}}) +
            Details(result);
  }
  const std::string divergence = Divergence(results);
  return divergence.empty() ? text : text + Table({{divergence}});
}

std::string JsonReport(std::span<const Comparison> results) {
  Json json = {{"passed", AllPassed(results)},
               {"mismatches", 0},
               {"cause", nullptr},
               {"warnings", Json::array()}};
  Json tensors = Json::array();
  int64_t mismatches = 0;
  for (const Comparison& result : results) {
    mismatches += result.mismatches;
    if (result.cause && json["cause"].is_null())
      json["cause"] = result.cause->name;
    for (const std::string& warning : result.warnings)
      json["warnings"].push_back(warning);
    tensors.push_back(JsonOf(result));
  }
  json["mismatches"] = mismatches;
  if (!Divergence(results).empty())
    json["first_divergence"] = FirstFailure(results)->op;
  json["tensors"] = std::move(tensors);
  return JsonText(json);
}

std::string JUnitReport(std::span<const Comparison> results) {
  std::string xml = absl::StrCat(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n<testsuite "
      "name=\"npuref\" tests=\"",
      results.size(), "\" failures=\"",
      std::ranges::count(results, false, &Comparison::passed),
      "\" errors=\"0\">\n");
  for (const Comparison& result : results) {
    absl::StrAppend(&xml, R"(<testcase classname="npuref" name=")",
                    EscapeMarkup(result.file), "\">");
    if (!result.sensitivity.empty()) {
      absl::StrAppend(&xml,
                      R"(<properties><property name="sensitivity" value=")",
                      EscapeMarkup(result.sensitivity), "\"/></properties>");
    }
    const std::string details = EscapeMarkup(Details(result));
    if (!result.passed) {
      absl::StrAppend(&xml, "<failure type=\"",
                      result.cause ? result.cause->name : "mismatch",
                      "\" message=\"", EscapeMarkup(Verdict(result)), "\">",
                      details, "</failure>");
    } else if (!details.empty()) {
      absl::StrAppend(&xml, "<system-out>", details, "</system-out>");
    }
    xml += "</testcase>\n";
  }
  return xml + "</testsuite>\n</testsuites>\n";
}

}  // namespace npuref
