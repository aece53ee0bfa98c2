// The result of CompareRanks, as JSON and for people to read.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/table.h"
#include "npuref/model/compare_ranks.h"
#include "npuref/serialization/json/json.h"

namespace npuref {
namespace {

constexpr size_t kMostDifferencesShown = 20;
constexpr size_t kMostExtrasShown = 10;

std::string Counted(int64_t count, const char* thing) {
  return absl::StrCat(count, " ", thing, count == 1 ? "" : "s");
}

void AddRows(const RankDifference& difference, Rows& rows) {
  rows.push_back(
      {absl::StrCat("rank ", difference.rank, ": ", difference.tensor)});
  const bool has_own_name =
      difference.source && difference.source != difference.tensor;
  rows.push_back({absl::StrCat(
      "  ", has_own_name ? "from " + *difference.source + ": " : "",
      difference.detail)});
  if (difference.holds)
    rows.push_back({absl::StrCat("  it holds rank ", difference.holds->rank,
                                 "'s piece of ", difference.holds->source)});
}

}  // namespace

Json RankComparison::ToJson() const {
  Json list = Json::array();
  for (const RankDifference& difference : differences) {
    const std::optional<RankDifference::Part>& holds = difference.holds;
    list.push_back(
        {{"rank", difference.rank},
         {"tensor", difference.tensor},
         {"source", difference.source ? Json(*difference.source) : Json()},
         {"holds", holds
                       ? Json{{"rank", holds->rank}, {"source", holds->source}}
                       : Json()},
         {"detail", difference.detail}});
  }
  return {{"passed", passed()},       {"ranks", ranks},
          {"tensors", tensors},       {"differences", std::move(list)},
          {"only_saved", only_saved}, {"warnings", warnings}};
}

std::string RankComparison::Text() const {
  // As rows, so that no name from a file can drive the terminal.
  Rows rows;
  std::set<int64_t> wrong_ranks;
  for (size_t i = 0; i < differences.size(); ++i) {
    wrong_ranks.insert(differences[i].rank);
    if (i < kMostDifferencesShown) AddRows(differences[i], rows);
  }
  if (differences.size() > kMostDifferencesShown)
    rows.push_back(
        {absl::StrCat("and ", differences.size() - kMostDifferencesShown,
                      " more, which --json lists")});

  size_t shown = 0;
  for (const std::string& name : only_saved) {
    if (shown++ < kMostExtrasShown)
      rows.push_back({"only the server has " + name});
  }
  if (shown > kMostExtrasShown)
    rows.push_back({absl::StrCat("and ", shown - kMostExtrasShown,
                                 " more, which --json lists")});

  for (const std::string& warning : warnings)
    rows.push_back({"warning: " + warning});

  const std::string size =
      absl::StrCat(Counted(tensors, "tensor"), " on ", Counted(ranks, "rank"));
  rows.push_back(
      {passed() ? "ok: " + size
                : absl::StrCat("FAILED: ",
                               Counted(std::ssize(differences), "difference"),
                               " in ", size, ", on rank",
                               wrong_ranks.size() == 1 ? " " : "s ",
                               absl::StrJoin(wrong_ranks, ", "))});
  return Table(rows);
}

}  // namespace npuref
