#include "npuref/diagnosis/inferred_report.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/shape.h"
#include "npuref/diagnosis/inference/index_map.h"

namespace npuref {
namespace {

struct WeightRun {
  int64_t begin;
  int64_t end;
  int64_t times;
};

// They cover all of K. None if the cause has no weights.
std::vector<WeightRun> WeightRunsOf(const JsonField& detail) {
  std::vector<WeightRun> runs;
  const auto fill_to = [&](int64_t k) {
    const int64_t end = runs.empty() ? 0 : runs.back().end;
    if (end < k) runs.push_back({.begin = end, .end = k, .times = 1});
  };
  for (const JsonField& item : detail["weights"].ItemsIfAny()) {
    const Shape run = item.List();
    if (run.size() != 3 || run[0] >= run[1] || run[0] < 0) return {};
    fill_to(run[0]);
    runs.push_back({.begin = run[0], .end = run[1], .times = run[2]});
  }
  if (!runs.empty()) fill_to(detail["depth"].Integer());
  return runs;
}

IndexMap::Digits MapDigitsOf(const JsonField& detail) {
  IndexMap::Digits digits;
  if (!detail["map"]) return digits;
  for (const JsonField& axis : detail["map"]["axes"].Items()) {
    std::vector<IndexMap::Digit>& of_axis = digits.emplace_back();
    for (const JsonField& item : axis.Items()) {
      const Shape digit = item.List();
      if (digit.size() == 2 && digit[0] > 0)
        of_axis.push_back({.extent = digit[0], .stride = digit[1]});
    }
  }
  return digits;
}

// Such as "place = 16 i0 + (i1 % 16) + 1024 (i1 / 16)".
std::string MapFormula(int64_t offset, const IndexMap::Digits& digits) {
  std::string terms = offset == 0 ? "" : absl::StrCat(" ", offset);
  for (size_t axis = 0; axis < digits.size(); ++axis) {
    int64_t block = 1;
    for (const IndexMap::Digit& digit : digits[axis]) {
      std::string index = absl::StrCat(
          "i", axis, block == 1 ? "" : absl::StrCat(" / ", block),
          &digit == &digits[axis].back() ? ""
                                         : absl::StrCat(" % ", digit.extent));
      if (digits[axis].size() > 1) index = absl::StrCat("(", index, ")");
      block = CappedProduct(block, digit.extent);
      if (digit.stride == 0) continue;
      absl::StrAppend(&terms,
                      digit.stride < 0 ? " - "
                      : terms.empty()  ? " "
                                       : " + ",
                      std::abs(digit.stride) == 1
                          ? ""
                          : absl::StrCat(std::abs(digit.stride), " "),
                      index);
    }
  }
  return "place in the file =" + (terms.empty() ? " 0" : terms);
}

std::string WeightsFigure(const std::vector<WeightRun>& runs) {
  constexpr double kLeft = 30;
  constexpr double kWidth = 760;
  constexpr double kHeight = 72;
  constexpr double kTop = 10;
  const auto top = static_cast<double>(std::max<int64_t>(
      std::ranges::max(runs, {}, &WeightRun::times).times, 1));
  const auto x_of = [&](int64_t k) {
    return kLeft + kWidth * static_cast<double>(k) /
                       static_cast<double>(runs.back().end);
  };
  std::string svg =
      R"(<figure class="wide"><svg class="weights" role="img" aria-label="Weights along K" viewBox="0 0 820 106">)";
  double labelled_to = -100;
  for (const WeightRun& run : runs) {
    const double x = x_of(run.begin);
    const double width = std::max(x_of(run.end) - x, 1.5);
    // A dropped run is an empty bar of weight 1.
    const double height =
        kHeight * static_cast<double>(std::max<int64_t>(run.times, 1)) / top;
    const char* style = run.times == 1  ? R"(fill="#c9d1d9")"
                        : run.times > 1 ? R"(fill="#e08a1e")"
                                        : R"(fill="#fde3e0" stroke="#b42318")";
    absl::StrAppendFormat(
        &svg,
        R"(<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" %s><title>k %d to %d: %d times</title></rect>)",
        x, kTop + kHeight - height, width, height, style, run.begin,
        run.end - 1, run.times);
    if (x - labelled_to < 30 || x > kLeft + kWidth - 30) continue;
    absl::StrAppendFormat(
        &svg, R"(<text x="%.1f" y="98" text-anchor="middle">%d</text>)", x,
        run.begin);
    labelled_to = x;
  }
  absl::StrAppendFormat(
      &svg, R"(<text x="%.1f" y="98" text-anchor="middle">%d</text>)",
      kLeft + kWidth, runs.back().end);
  for (const double times : {0.0, top})
    absl::StrAppendFormat(
        &svg, R"(<text x="24" y="%.1f" text-anchor="end">%.0f</text>)",
        kTop + 4 + kHeight * (1 - times / top), times);
  return svg +
         "</svg><figcaption>How often each k is in the sums. Grey is once, red "
         "is dropped, and amber is repeated.</figcaption></figure>\n";
}

// The first matrix of the tensor. Each cell has the colour of the place that
// its first element was taken from.
std::string MapFigure(int64_t offset, const IndexMap::Digits& digits) {
  constexpr int64_t kMostCells = 48;
  const auto extent_of = [&](size_t from_end) {
    int64_t extent = 1;
    if (from_end > digits.size()) return extent;
    for (const IndexMap::Digit& digit : digits[digits.size() - from_end])
      extent = CappedProduct(extent, digit.extent);
    return extent;
  };
  const auto term_of = [&](size_t from_end, int64_t index) {
    int64_t term = 0;
    if (from_end > digits.size()) return term;
    for (const IndexMap::Digit& digit : digits[digits.size() - from_end]) {
      term += index % digit.extent * digit.stride;
      index /= digit.extent;
    }
    return term;
  };
  const int64_t row_step = CeilDiv(extent_of(2), kMostCells);
  const int64_t column_step = CeilDiv(extent_of(1), kMostCells);
  const int64_t down = CeilDiv(extent_of(2), row_step);
  const int64_t across = CeilDiv(extent_of(1), column_step);
  std::vector<int64_t> places(down * across);
  for (int64_t i = 0; i < down * across; ++i)
    places[i] = offset + term_of(2, i / across * row_step) +
                term_of(1, i % across * column_step);
  const auto [least, most] = std::ranges::minmax(places);
  const int64_t side = std::clamp<int64_t>(336 / std::max(down, across), 7, 40);
  std::string svg = absl::StrFormat(
      R"(<figure><svg class="places" role="img" aria-label="The places that were read" width="%d" height="%d" shape-rendering="crispEdges">)",
      across * side, down * side);
  for (int64_t i = 0; i < down * across; ++i) {
    const double share =
        static_cast<double>(places[i] - least) /
        static_cast<double>(std::max<int64_t>(most - least, 1));
    absl::StrAppendFormat(
        &svg,
        R"svg(<rect x="%d" y="%d" width="%d" height="%d" fill="hsl(%.0f,70%%,%.0f%%)"><title>[%d, %d] from %d</title></rect>)svg",
        i % across * side, i / across * side, side, side, 55 + 205 * share,
        80 - 50 * share, i / across * row_step, i % across * column_step,
        places[i]);
  }
  return absl::StrFormat(
      "%s</svg><figcaption>Where each element of the last two axes was taken "
      "from: yellow is place %d of the file, and violet %d. "
      "A cell is %d x %d elements.</figcaption></figure>\n",
      svg, least, most, row_step, column_step);
}

}  // namespace

Json DetailOf(const Comparison& result) {
  const absl::StatusOr<JsonField> detail =
      JsonField::Parse(result.cause ? result.cause->detail : "");
  return detail.ok() && detail->IsObject() ? detail->value() : Json::object();
}

std::string InferredText(const Comparison& result) {
  constexpr size_t kListed = 8;
  if (!result.cause) return "";
  const JsonField detail = JsonField::Of(DetailOf(result), "");
  if (const IndexMap::Digits digits = MapDigitsOf(detail); !digits.empty())
    return MapFormula(detail["map"]["offset"].Integer(), digits);
  std::vector<std::string> texts;
  for (const WeightRun& run : WeightRunsOf(detail)) {
    if (texts.size() == kListed) texts.emplace_back("...");
    if (texts.size() > kListed) break;
    texts.push_back(absl::StrCat(
        run.begin,
        run.end == run.begin + 1 ? "" : absl::StrCat("-", run.end - 1), " x",
        run.times));
  }
  return texts.empty() ? "" : "weights along K: " + absl::StrJoin(texts, ", ");
}

std::string InferredFigures(const Comparison& result) {
  if (!result.cause) return "";
  const JsonField detail = JsonField::Of(DetailOf(result), "");
  if (const IndexMap::Digits digits = MapDigitsOf(detail); !digits.empty())
    return MapFigure(detail["map"]["offset"].Integer(), digits);
  const std::vector<WeightRun> runs = WeightRunsOf(detail);
  return runs.empty() ? "" : WeightsFigure(runs);
}

}  // namespace npuref
