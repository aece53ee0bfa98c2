// The output has golden values in other places, by no layout that has a name.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/text.h"
#include "npuref/diagnosis/hypotheses.h"
#include "npuref/diagnosis/inference/likely_maps.h"
#include "npuref/diagnosis/inference/map_search.h"
#include "npuref/verdict/element.h"

namespace npuref {
namespace {

constexpr char kMisplaced[] = "the right values are in the wrong places";

// The device's values along each axis from the first element, around some wrong
// ones, and at the other samples.
std::vector<UsedValue> OutputValues(const Evidence& evidence) {
  constexpr int64_t kLongestLine = 1 << 13;
  constexpr size_t kSeeds = 16;
  constexpr int64_t kNeighbours = 32;
  const Shape& shape = evidence.layout().shape();
  std::set<int64_t> indices;
  const auto add = [&](Shape at, int axis, int64_t index) {
    at[axis] = index;
    if (index < shape[axis]) indices.insert(Ravel(at, shape));
  };
  std::vector<Shape> seeds;
  for (size_t i = 0; i < std::min(kSeeds, evidence.more_wrong.size()); ++i)
    seeds.push_back(evidence.more_wrong[i].coordinate);
  for (const std::vector<Element>& border : evidence.borders)
    seeds.push_back(border[border.size() / 2].coordinate);
  for (int axis = 0; axis < shape.size(); ++axis) {
    for (const int64_t index : TellingIndices(shape[axis], kLongestLine))
      add(Shape(shape.size(), 0), axis, index);
    for (const Shape& at : seeds) {
      for (int64_t flip = 0; flip < kNeighbours; ++flip)
        add(at, axis, at[axis] ^ flip);
    }
  }
  for (const Element& element : evidence.more_wrong)
    indices.insert(element.index);
  std::vector<UsedValue> values;
  for (const int64_t index : indices) {
    const Element element = evidence.ElementAt(Unravel(index, shape));
    if (!std::isfinite(element.actual)) continue;
    values.push_back(
        {.at = element.coordinate,
         .value = element.actual,
         .slack = evidence.Moved(element.actual).slack,
         .given = evidence.IsWrong(element) ? element.golden : element.actual});
  }
  return values;
}

std::string MoveText(const Layout& layout, const Shape& at, int64_t from) {
  const std::optional<Shape> source =
      from >= 0 && from < ElementCount(layout.storage_shape())
          ? layout.Coordinate(from)
          : std::nullopt;
  return source ? absl::StrCat(": ", ToString(at), " holds the value of ",
                               ToString(*source))
                : "";
}

// Over the mismatches, the sum of a triangle wave of the device's values, less
// that of the golden's.
double WaveGap(const Findings& findings, double frequency) {
  const auto wave = [=](double value) {
    // The shift tells a value from its negative.
    const double phase = value * frequency + 0.25;
    return std::fabs(phase - (phase + 0x1.8p52 - 0x1.8p52));
  };
  const DataType type = findings.want->ref.layout.type();
  double gap = 0;
  double want[kNumberChunk];
  double got[kNumberChunk];
  for (int64_t first = 0; first < std::ssize(findings.failed);
       first += kNumberChunk) {
    const int64_t size =
        std::min(kNumberChunk, std::ssize(findings.failed) - first);
    if (std::memchr(&findings.failed[first], 1, size) == nullptr) continue;
    ElementNumbers(type, findings.want->ref.bytes, first, size, want);
    ElementNumbers(type, findings.got->ref.bytes, first, size, got);
    for (int64_t i = 0; i < size; ++i) {
      if (findings.failed[first + i] != 0) gap += wave(got[i]) - wave(want[i]);
    }
  }
  return gap;
}

}  // namespace

void MisplacedByMap(const Evidence& evidence, BestCause& best) {
  constexpr size_t kLeastWrong = 8;
  const Layout& layout = evidence.layout();
  const std::optional<IndexMap> own = IndexMap::Of(layout);
  if (!own || evidence.more_wrong.size() < kLeastWrong) return;
  const FileValues golden(evidence.type(), evidence.expectation->golden.bytes);
  const std::vector<UsedValue> values = OutputValues(evidence);
  std::optional<IndexMap> map = SearchMap(values, golden, *own);
  // A unit for float8 may err so much that few places are ruled out. Most
  // devices do far better.
  constexpr double kBetterUnit = 32;
  if (!map &&
      kBetterUnit * evidence.noise > std::fabs(evidence.more_wrong[0].golden)) {
    std::vector<UsedValue> finer = values;
    for (UsedValue& value : finer)
      value.slack -= evidence.noise * (1 - 1 / kBetterUnit);
    map = SearchMap(finer, golden, *own);
  }
  // A map that only loses values, or only repeats one, says nothing.
  std::set<double> moved;
  const auto predict = [&](const Element& element) {
    const double value = golden.At(map->At(element.coordinate.begin()));
    if (evidence.IsWrong(element) && std::isfinite(value)) moved.insert(value);
    return evidence.Moved(value);
  };
  if (const Confirmation confirmed =
          map ? evidence.Confirm(predict) : Confirmation();
      confirmed.everywhere && moved.size() > 2) {
    const Shape& first = evidence.findings->comparison.first.at(0).coordinate;
    return best.OfferWith(
        {{"map", map->ToJson()}}, confirmed.share, "misplaced", kMisplaced,
        MoveText(layout, first, map->At(first.begin())),
        ", as if the golden was read ", MapInWords(*map, layout));
  }
  if (const std::optional<MovedValue> example =
          FindMovedRuns(values, golden, *own))
    best.Offer(1, "misplaced", kMisplaced,
               MoveText(layout, example->at, example->from));
}

// If the wrong elements hold each other's values, any function of a value has
// the same sum over both tensors. Waves as short as the errors make that a
// strict test, which needs no sorting.
void MisplacedAnyhow(const Evidence& evidence, BestCause& best) {
  const Findings& findings = *evidence.findings;
  double errors = 0;
  double slack = 0;
  for (const Sample& sample : evidence.wrong) {
    errors += std::fabs(sample.actual - sample.golden);
    slack += evidence.Moved(sample.golden).slack;
  }
  if (!(errors > 16 * slack) || !std::isfinite(errors) ||
      findings.comparison.special_mismatches > 0)
    return;
  const double scale = static_cast<double>(evidence.wrong.size()) / errors;
  // Unrelated values would leave about 0.2 for each root of their number.
  const double limit =
      std::sqrt(static_cast<double>(findings.comparison.mismatches)) *
      std::min(3 * slack / errors + 1e-6, 0.04);
  constexpr double kFrequencies[] = {0.23, 0.31, 0.43, 0.53,
                                     0.67, 0.79, 0.97, 1.13};
  if (std::ranges::all_of(kFrequencies, [&](double frequency) {
        return std::fabs(WaveGap(findings, scale * frequency)) <= limit;
      }))
    best.Offer(1, "misplaced", kMisplaced);
}

}  // namespace npuref
