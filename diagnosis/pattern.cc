#include "npuref/diagnosis/pattern.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "npuref/layout/format.h"
#include "npuref/layout/layout_internals.h"
#include "npuref/verdict/element.h"

namespace npuref {
namespace {

// For each axis, whether each index has a mismatch.
std::vector<std::vector<uint8_t>> Shadows(const Shape& shape,
                                          const std::vector<uint8_t>& failed) {
  std::vector<std::vector<uint8_t>> shadows;
  for (const int64_t extent : shape) shadows.emplace_back(extent);
  std::vector<uint8_t>& columns = shadows.back();
  for (int64_t first = 0; first < std::ssize(failed); first += shape.back()) {
    if (std::memchr(&failed[first], 1, shape.back()) == nullptr) continue;
    const Shape at = Unravel(first, shape);
    for (int axis = 0; axis + 1 < shape.size(); ++axis)
      shadows[axis][at[axis]] = 1;
    std::transform(columns.begin(), columns.end(), &failed[first],
                   columns.begin(), std::bit_or<>());
  }
  return shadows;
}

// Such as "rows 2 to 5 and 9", or "the last row".
std::string DescribeIndices(const std::vector<uint8_t>& marks,
                            const std::string& noun) {
  const int64_t count = std::ranges::count(marks, 1);
  if (count == 1 && marks.back() == 1 && marks.size() > 1)
    return "the last " + noun;
  std::vector<std::string> runs;
  for (auto begin = std::ranges::find(marks, 1);
       begin != marks.end() && runs.size() <= 3;) {
    const auto end = std::find(begin, marks.end(), 0);
    runs.push_back(absl::StrCat(
        begin - marks.begin(),
        end - begin > 1 ? absl::StrCat(" to ", end - marks.begin() - 1) : ""));
    begin = std::find(end, marks.end(), 1);
  }
  const std::string plural = noun + (noun.ends_with("ch") ? "es" : "s");
  if (runs.size() > 3)
    return absl::StrCat(count, " of the ", marks.size(), " ", plural);
  return absl::StrCat(count == 1 ? noun : plural, " ",
                      absl::StrJoin(runs, " and "));
}

// In tiles, if the marks fill whole ones.
std::string DescribeAxis(const std::vector<uint8_t>& marks, int64_t tile,
                         const std::string& noun) {
  std::vector<uint8_t> tiles;
  for (int64_t first = 0; first < std::ssize(marks) && tile > 1;
       first += tile) {
    const int64_t size = std::min(tile, std::ssize(marks) - first);
    const int64_t count = std::count(&marks[first], &marks[first] + size, 1);
    if (count != 0 && count != size) return DescribeIndices(marks, noun);
    tiles.push_back(count == 0 ? 0 : 1);
  }
  return tiles.empty()
             ? DescribeIndices(marks, noun)
             : DescribeIndices(
                   tiles, noun == "channel" ? "channel block" : "tile " + noun);
}

std::string NounOf(const Layout& layout, int axis) {
  const std::string origin = layout.storage().origin;
  const int rank = layout.shape().size();
  if (origin != "ND" && std::ssize(origin) == rank) {
    const std::map<char, std::string> nouns = {{'N', "batch"},
                                               {'C', "channel"},
                                               {'D', "layer"},
                                               {'H', "row"},
                                               {'W', "column"}};
    return nouns.at(origin[axis]);
  }
  if (rank == 1) return "element";
  return axis == rank - 1   ? "column"
         : axis == rank - 2 ? "row"
         : rank == 3        ? "batch"
                            : absl::StrCat("axis-", axis, " batch");
}

// The ranks whose slices of a whole tensor have mismatches, unless all have.
std::string DescribeRanks(const std::vector<std::vector<uint8_t>>& shadows,
                          const RankContext& ranks) {
  if (!ranks.own.empty()) return " of " + ranks.own;
  std::vector<std::string> names;
  for (const RankGolden& rank : ranks.all) {
    bool touched = rank.offset.size() == std::ssize(shadows);
    for (int axis = 0; touched && axis < rank.offset.size(); ++axis) {
      const int64_t end =
          std::min(rank.offset[axis] + rank.golden.layout.shape()[axis],
                   std::ssize(shadows[axis]));
      touched = rank.offset[axis] >= 0 && rank.offset[axis] < end &&
                std::count(shadows[axis].begin() + rank.offset[axis],
                           shadows[axis].begin() + end, 1) > 0;
    }
    if (touched) names.push_back(rank.name);
  }
  if (names.empty() || names.size() == ranks.all.size() || names.size() > 8)
    return "";
  return ", on " + absl::StrJoin(names, " and ");
}

}  // namespace

Shape TileShape(const Layout& layout) {
  const Shape& shape = layout.shape();
  const Format& format = LayoutInternals::binding(layout).format;
  Shape tile(shape.size(), 1);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (format.plain()) {
      if (axis + 2 >= shape.size() && (format.nd() || shape.size() != 4))
        tile[axis] = 16;
      continue;
    }
    // A tile ends where the step from one index to the next changes.
    Shape at(shape.size(), 0);
    const auto offset = [&](int64_t index) {
      at[axis] = index;
      return layout.Offset(at).value_or(0);
    };
    for (int64_t size = 2; size <= 256 && size < shape[axis] && tile[axis] == 1;
         size *= 2) {
      if (offset(size) != size * offset(1)) tile[axis] = size;
    }
    if (tile[axis] == 1 && format.formula().matrix && axis + 2 >= shape.size())
      tile[axis] = 16;
  }
  return tile;
}

std::string DescribePattern(const Layout& layout,
                            const std::vector<uint8_t>& failed,
                            const RankContext& ranks) {
  const Shape& shape = layout.shape();
  if (shape.empty()) return "the only element" + DescribeRanks({}, ranks);
  const std::vector<std::vector<uint8_t>> shadows = Shadows(shape, failed);
  const Shape tile = TileShape(layout);
  std::vector<std::string> parts;
  int64_t span = 1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const int64_t count = std::ranges::count(shadows[axis], 1);
    span *= count;
    if (count < shape[axis])
      parts.push_back(
          DescribeAxis(shadows[axis], tile[axis], NounOf(layout, axis)));
  }
  const int64_t wrong = std::ranges::count(failed, 1);
  const std::string amount = wrong == 1               ? "one element, in"
                             : wrong == span          ? "all of"
                             : 10 * wrong >= 9 * span ? "nearly all of"
                             : 100 * wrong < span
                                 ? "a few elements of"
                                 : absl::StrCat(100 * wrong / span, "% of");
  return absl::StrCat(amount, " ",
                      parts.empty() ? "the tensor" : absl::StrJoin(parts, ", "),
                      DescribeRanks(shadows, ranks));
}

ErrorMap MapErrors(const Layout& layout, const Findings& findings) {
  constexpr int64_t kMaxCells = 64;
  constexpr size_t kWorst = 20;
  const Shape& shape = layout.shape();
  const Shape tile = TileShape(layout);
  ErrorMap map = {.columns = shape.empty() ? 1 : shape.back()};
  map.rows = std::ssize(findings.failed) / map.columns;
  const auto cell_size = [&](int64_t extent, int axis) {
    const int64_t side = axis < 0 ? 1 : tile[axis];
    return side * CeilDiv(CeilDiv(extent, side), kMaxCells);
  };
  map.cell_rows = cell_size(map.rows, shape.size() - 2);
  map.cell_columns = cell_size(map.columns, shape.size() - 1);
  const int64_t across = CeilDiv(map.columns, map.cell_columns);
  map.cells.resize(CeilDiv(map.rows, map.cell_rows) * across);
  // By error, and then by index.
  std::set<std::pair<double, int64_t>> worst;
  double want[kNumberChunk];
  double got[kNumberChunk];
  for (int64_t first = 0; first < std::ssize(findings.failed);
       first += kNumberChunk) {
    const int64_t size =
        std::min(kNumberChunk, std::ssize(findings.failed) - first);
    ElementNumbers(layout.type(), findings.want->ref.bytes, first, size, want);
    ElementNumbers(layout.type(), findings.got->ref.bytes, first, size, got);
    for (int64_t i = 0, index = first; i < size; ++i, ++index) {
      double error = std::fabs(got[i] - want[i]);
      if (error > 0 && std::isfinite(error))
        ++map.histogram[static_cast<int>(std::floor(std::log10(error)))];
      if (findings.failed[index] == 0) continue;
      if (std::isnan(error)) error = INFINITY;
      ErrorMap::Cell& cell =
          map.cells[index / map.columns / map.cell_rows * across +
                    index % map.columns / map.cell_columns];
      ++cell.mismatches;
      cell.largest = std::max(cell.largest, error);
      if (worst.size() == kWorst && -error >= worst.rbegin()->first) continue;
      worst.emplace(-error, index);
      if (worst.size() > kWorst) worst.erase(std::prev(worst.end()));
    }
  }
  for (const auto& [error, index] : worst)
    map.worst.push_back(findings.Describe(layout, index));
  return map;
}

}  // namespace npuref
