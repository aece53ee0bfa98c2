#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "npuref/base/shape.h"
#include "npuref/base/text.h"
#include "npuref/diagnosis/inferred_report.h"
#include "npuref/diagnosis/markup.h"
#include "npuref/diagnosis/report.h"
#include "npuref/verdict/comparison.h"

namespace npuref {
namespace {

// Later failures are only listed, which keeps the page small.
constexpr int kMaxDrawn = 3;

constexpr char kPageStart[] = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>npuref report</title><style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2328; background: #fff; max-width: 60em; margin: 1.5em auto; padding: 0 1em }
h1 { font-size: 1.4em } h2 { font-size: 1.15em; border-top: 1px solid #d0d7de; padding-top: .8em; overflow-wrap: anywhere }
figure { display: inline-block; vertical-align: top; margin: .5em 2em .5em 0 } figcaption { color: #57606a; font-size: .9em; max-width: 30em }
table { border-collapse: collapse } td, th { text-align: left; padding: .1em 1.2em .1em 0; vertical-align: top }
.numbers td { font-family: ui-monospace, monospace; font-size: .9em } .fail { color: #b42318 } .ok { color: #1a7f37 }
figure.wide { display: block; margin-right: 0 } figure.wide figcaption { max-width: none }
svg text { font-size: 11px; fill: #57606a }
</style></head><body>
)";

std::string HeatMap(const ErrorMap& map) {
  const int64_t down = CeilDiv(map.rows, map.cell_rows);
  const int64_t across = CeilDiv(map.columns, map.cell_columns);
  const int64_t side = std::clamp<int64_t>(448 / std::max(down, across), 7, 56);
  std::string svg = absl::StrFormat(
      R"svg(<figure><svg class="map" role="img" aria-label="Mismatches by tile" width="%d" height="%d"><g transform="translate(44,16)" stroke="#fff">)svg",
      across * side + 60, down * side + 20);
  for (int64_t i = 0; i < std::ssize(map.cells); ++i) {
    const int64_t row = i / across * map.cell_rows;
    const int64_t column = i % across * map.cell_columns;
    const int64_t rows = std::min(map.cell_rows, map.rows - row);
    const int64_t columns = std::min(map.cell_columns, map.columns - column);
    const ErrorMap::Cell& cell = map.cells[i];
    const double share = static_cast<double>(cell.mismatches) /
                         static_cast<double>(rows * columns);
    absl::StrAppendFormat(&svg,
                          R"(<rect x="%d" y="%d" width="%d" height="%d" )",
                          i % across * side, i / across * side, side, side);
    if (cell.mismatches == 0) {
      svg += "fill=\"#eaeef2\"/>\n";
      continue;
    }
    absl::StrAppendFormat(
        &svg,
        "fill=\"hsl(%.0f,85%%,%.0f%%)\"><title>rows %d-%d, columns %d-%d: %d "
        "wrong, by up to %.3g</title></rect>\n",
        40 - 38 * share, 68 - 28 * share, row, row + rows - 1, column,
        column + columns - 1, cell.mismatches, cell.largest);
  }
  svg += "</g>";
  for (int64_t i = 0; i < across; i += CeilDiv(40, side))
    absl::StrAppendFormat(&svg, R"(<text x="%d" y="11">%d</text>)",
                          44 + i * side, i * map.cell_columns);
  for (int64_t i = 0; i < down; i += CeilDiv(24, side))
    absl::StrAppendFormat(&svg,
                          R"(<text x="40" y="%d" text-anchor="end">%d</text>)",
                          26 + i * side, i * map.cell_rows);
  return absl::StrFormat(
      "%s</svg><figcaption>A cell is %d rows by %d columns. Grey is right, "
      "amber has a few mismatches, and dark red has nothing "
      "else.</figcaption></figure>\n",
      svg, map.cell_rows, map.cell_columns);
}

std::string Histogram(const ErrorMap& map) {
  if (map.histogram.empty()) return "";
  constexpr int kBars = 12;
  const int highest = map.histogram.rbegin()->first;
  const int lowest =
      std::max(map.histogram.begin()->first, highest - kBars + 1);
  std::vector<int64_t> counts(highest - lowest + 1);
  for (const auto& [power, count] : map.histogram)
    counts[std::max(power - lowest, 0)] += count;
  std::string svg = absl::StrFormat(
      R"(<figure><svg class="histogram" role="img" aria-label="Errors by size" width="320" height="%d">)",
      20 * counts.size() + 16);
  for (int i = 0; i < std::ssize(counts); ++i) {
    const int64_t width = CeilDiv(190 * counts[i], std::ranges::max(counts));
    absl::StrAppendFormat(
        &svg,
        R"(<text x="50" y="%d" text-anchor="end">&lt; 1e%d</text><rect x="56" y="%d" width="%d" height="16" fill="#4c78a8"/><text x="%d" y="%d">%d</text>)",
        20 * i + 28, lowest + i + 1, 20 * i + 16, width, width + 60,
        20 * i + 28, counts[i]);
  }
  return svg +
         "</svg><figcaption>Elements that differ, by the size of the "
         "error.</figcaption></figure>\n";
}

std::string WorstTable(const ErrorMap& map) {
  std::string html =
      "<table class=\"numbers\"><tr><th>worst "
      "elements<th>tile<th>byte<th>golden<th>actual\n";
  for (const Mismatch& m : map.worst) {
    absl::StrAppend(&html, "<tr><td>", ToString(m.coordinate), "<td>",
                    m.tile ? absl::StrCat(*m.tile) : "-", "<td>", m.byte_offset,
                    "<td>", m.golden, "<td>", m.actual, "\n");
  }
  return html + "</table>\n";
}

std::string Section(const Comparison& result, bool drawn) {
  std::string html = absl::StrCat(
      "<h2>",
      result.passed ? "<span class=\"ok\">ok" : "<span class=\"fail\">FAIL",
      "</span> ", EscapeMarkup(result.file), "</h2>\n<table>");
  const auto row = [&](std::string_view name, std::string_view text) {
    absl::StrAppend(&html, "<tr><th>", name, "<td>", EscapeMarkup(text), "\n");
  };
  row("tensor", result.layout);
  row("verdict", Verdict(result));
  if (!result.pattern.empty()) row("where", result.pattern);
  if (HasWhy(result)) row("why", CauseText(result));
  if (const std::string inferred = InferredText(result); !inferred.empty())
    row("found", inferred);
  if (!result.follow_up.empty()) row("next", kFollowUpAdvice);
  if (!result.sensitivity.empty()) row("sight", result.sensitivity);
  for (const std::string& warning : result.warnings) row("warning", warning);
  for (const auto& [name, value] : result.metrics)
    row(name, absl::StrFormat("%.6g", value));
  html += "</table>\n";
  if (drawn || !result.map) html += InferredFigures(result);
  return drawn ? absl::StrCat(html, HeatMap(*result.map),
                              Histogram(*result.map), WorstTable(*result.map))
               : html;
}

}  // namespace

std::string HtmlReport(std::span<const Comparison> results) {
  const int64_t failures =
      std::ranges::count(results, false, &Comparison::passed);
  std::string html = absl::StrCat(
      kPageStart, "<h1>", failures, " of ", results.size(),
      results.size() == 1 ? " tensor" : " tensors", " failed</h1>\n");
  int drawn = 0;
  for (const bool passed : {false, true}) {
    for (const Comparison& result : results) {
      if (result.passed == passed)
        html += Section(result, result.map && drawn++ < kMaxDrawn);
    }
  }
  return html + "</body></html>\n";
}

}  // namespace npuref
