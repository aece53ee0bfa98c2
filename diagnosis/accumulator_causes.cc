// The accumulator was not cleared, or is too narrow.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/job.h"
#include "npuref/base/text.h"
#include "npuref/diagnosis/hypotheses.h"
#include "npuref/verdict/element.h"

namespace npuref {
namespace {

// From an output to the one whose sum it may have started from.
struct Displacement {
  int64_t batches = 0;
  int64_t rows = 0;
  int64_t columns = 0;
};

// The distances by which tiles may lie apart along an axis, the nearest first.
std::vector<int64_t> TileDistances(int64_t extent) {
  std::vector<int64_t> distances = {0};
  for (int64_t distance = 1; distance < extent; distance += distance < 4     ? 1
                                                            : distance < 64  ? 4
                                                            : distance < 256 ? 8
                                                            : distance < 1024
                                                                ? 16
                                                                : 32)
    distances.insert(distances.end(), {-distance, distance});
  return distances;
}

// Looks for the earlier output whose sum is a wrong one's error.
class StaleSearch {
 public:
  // What an accumulator was left with: the device's earlier sum, which may have
  // taken the bias's place or may lack its own bias, or that sum as it should
  // have been.
  enum class Leftover : uint8_t {
    kDevicesSum,
    kDevicesSumForBias,
    kDevicesProducts,
    kGoldenSum
  };

  StaleSearch(const Evidence& evidence, Leftover leftover)
      : evidence_(evidence),
        model_(*evidence.model),
        observed_(evidence.Observe()),
        leftover_(leftover),
        start_(std::ranges::find(model_.sources(), Source::kStart,
                                 &Source::kind)) {}

  // A wrong output and its earlier one, if nearly all that are tried have one.
  std::optional<std::pair<Place, Place>> Run() {
    constexpr size_t kSeeds = 24;
    constexpr size_t kLeastFound = 6;
    const bool needs_bias = leftover_ == Leftover::kDevicesSumForBias ||
                            leftover_ == Leftover::kDevicesProducts;
    if (needs_bias && start_ == model_.sources().end()) return std::nullopt;
    std::optional<std::pair<Place, Place>> example;
    size_t found = 0;
    size_t missed = 0;
    for (const Place& seed :
         std::span(observed_.wrong)
             .first(std::min(kSeeds, observed_.wrong.size()))) {
      const std::vector<Target> targets = TargetsAround(seed);
      if (targets.empty()) continue;
      const std::optional<Displacement> displacement = Find(targets);
      ++(displacement ? found : missed);
      if (missed > found / 8) return std::nullopt;
      if (displacement && !example)
        example = {seed, *Displaced(seed, *displacement)};
    }
    return found >= kLeastFound ? example : std::nullopt;
  }

 private:
  // A wrong output, and the leftover that would explain it.
  struct Target {
    Place place;
    Prediction leftover;
  };

  // The wrong outputs of the seed's 4 x 4 block, which share its tile. None if
  // they are too few to rule out chance.
  std::vector<Target> TargetsAround(const Place& seed) const {
    constexpr size_t kLeastTargets = 4;
    std::vector<Target> targets;
    for (int64_t flips = 0; flips < 16; ++flips) {
      const Displacement step = {
          .rows = (seed.row ^ (flips / 4)) - seed.row,
          .columns = (seed.column ^ (flips % 4)) - seed.column};
      const std::optional<Place> place = Displaced(seed, step);
      if (!place || !observed_.is_wrong(*place)) continue;
      const Prediction error = observed_.error(*place);
      const double gain = model_.AffineOf(*place).gain;
      const double bias = leftover_ == Leftover::kDevicesSumForBias
                              ? model_.ValuesOf(*start_, *place)[0]
                              : 0;
      if (std::isnan(error.value)) continue;
      // The earlier output was rounded too. But a match must come much closer
      // than the golden does.
      const double slack =
          std::min(4 * error.slack, std::fabs(error.value) / 4);
      targets.push_back({.place = *place,
                         .leftover = {.value = error.value / gain + bias,
                                      .slack = slack / std::fabs(gain)}});
    }
    if (targets.size() < kLeastTargets) targets.clear();
    return targets;
  }

  std::optional<Place> Displaced(const Place& place,
                                 const Displacement& by) const {
    Place moved = {.batch = place.batch,
                   .row = place.row + by.rows,
                   .column = place.column + by.columns};
    for (const Side side : {Side::kA, Side::kB}) {
      const int64_t line = moved.Line(side) - model_.FirstLine(side);
      if (line < 0 || line >= model_.LineCount(side)) return std::nullopt;
    }
    if (by.batches == 0) return moved;
    const int64_t batch = model_.BatchIndex(place.batch) + by.batches;
    if (batch < 0) return std::nullopt;
    moved.batch = model_.BatchAt(batch);
    return moved;
  }

  bool Explains(const Displacement& displacement,
                std::span<const Target> targets) const {
    size_t matches = 0;
    for (size_t i = 0; i < targets.size(); ++i) {
      const std::optional<Place> earlier =
          Displaced(targets[i].place, displacement);
      if (!earlier) return false;
      const Element element =
          evidence_.ElementAt(model_.CoordinateOf(*earlier));
      const SumModel::Affine affine = model_.AffineOf(*earlier);
      const double output = model_.LinearOfOutput(
          leftover_ == Leftover::kGoldenSum ? element.golden : element.actual);
      // An activation may have hidden the earlier sum.
      if (std::isnan(output) && i > 0) continue;
      const double bias = leftover_ == Leftover::kDevicesProducts
                              ? model_.ValuesOf(*start_, *earlier)[0]
                              : 0;
      if (!Evidence::Matches((output - affine.shift) / affine.gain - bias,
                             targets[i].leftover))
        return false;
      ++matches;
    }
    return 2 * matches >= targets.size() && matches >= 4;
  }

  std::optional<Displacement> Find(std::span<const Target> targets) {
    constexpr int64_t kMostBatches = 64;
    for (const Displacement& displacement : known_) {
      if (Explains(displacement, targets)) return displacement;
    }
    const std::vector<int64_t> rows = TileDistances(model_.LineCount(Side::kA));
    const std::vector<int64_t> columns =
        TileDistances(model_.LineCount(Side::kB));
    for (int64_t batches = 0;
         batches < std::min(kMostBatches, model_.BatchCount()); ++batches) {
      LeaveIfStopped();
      // Far batches are searched at the same place alone.
      const size_t reach = batches <= 2 ? SIZE_MAX : 1;
      for (const int64_t down :
           std::span(rows).first(std::min(reach, rows.size()))) {
        for (const int64_t across :
             std::span(columns).first(std::min(reach, columns.size()))) {
          const Displacement displacement = {
              .batches = -batches, .rows = down, .columns = across};
          if ((batches != 0 || down != 0 || across != 0) &&
              Explains(displacement, targets))
            return known_.emplace_back(displacement);
        }
      }
    }
    return std::nullopt;
  }

  const Evidence& evidence_;
  const SumModel& model_;
  const Observed observed_;
  const Leftover leftover_;
  const std::vector<Source>::const_iterator start_;
  std::vector<Displacement> known_;
};

// A running sum in a narrow type, to which the sum of so many products is added
// at a time.
struct NarrowSum {
  double Of(const Terms& terms) const {
    const auto narrow = [&](double value) {
      return RoundedTo(type, value, {.rounding = rounding});
    };
    double sum = starts_from_bias ? narrow(terms.start) : 0;
    for (int64_t k = 0; k < terms.size(); k += step) {
      const double part = terms.Products(k, std::min(k + step, terms.size()));
      sum = narrow(sum + (rounds_parts ? narrow(part) : part));
    }
    return starts_from_bias ? sum : sum + terms.start;
  }

  DataType type;
  Rounding rounding;
  int64_t step;
  bool rounds_parts;
  bool starts_from_bias;
};

std::vector<NarrowSum> NarrowSums(int64_t depth, bool has_bias) {
  std::set<int64_t> steps = {24, 48, 96};
  for (int64_t power = 1; power < depth; power *= 2)
    steps.insert({power, CeilDiv(depth, power)});
  std::vector<NarrowSum> sums;
  for (const DataType type : {DataType::kFloat16, DataType::kBFloat16}) {
    for (const Rounding rounding : {Rounding::kRint, Rounding::kTrunc}) {
      for (auto step = steps.begin(); step != steps.lower_bound(depth);
           ++step) {
        for (const bool rounds_parts : {false, true}) {
          NarrowSum sum = {.type = type,
                           .rounding = rounding,
                           .step = *step,
                           .rounds_parts = rounds_parts,
                           .starts_from_bias = true};
          sums.push_back(sum);
          sum.starts_from_bias = false;
          if (has_bias) sums.push_back(sum);
        }
      }
    }
  }
  return sums;
}

}  // namespace

void StaleAccumulator(const Evidence& evidence, BestCause& best) {
  using enum StaleSearch::Leftover;
  if (!evidence.model) return;
  // The first sum of all has nothing to start from, so a tensor without a right
  // element has another fault.
  if (evidence.right.empty()) return;
  for (const StaleSearch::Leftover leftover :
       {kDevicesSum, kDevicesProducts, kDevicesSumForBias, kGoldenSum}) {
    const std::optional<std::pair<Place, Place>> example =
        StaleSearch(evidence, leftover).Run();
    if (!example) continue;
    return best.OfferWith(
        {{"how", "stale"}}, 1, "accumulator",
        "the accumulator was not cleared: the sum of ",
        ToString(evidence.model->CoordinateOf(example->first)),
        " started from that of ",
        ToString(evidence.model->CoordinateOf(example->second)));
  }
}

void NarrowAccumulator(const Evidence& evidence, BestCause& best) {
  // Even bfloat16 leaves the errors well below the values.
  constexpr double kLargestError = 0.5;
  if (!evidence.model || !evidence.derivation().SumsFloats()) return;
  const SumModel& model = *evidence.model;
  double errors = 0;
  double values = 0;
  for (const Element& element : evidence.more_wrong) {
    errors += std::fabs(element.actual - element.golden);
    values += std::fabs(element.golden);
  }
  if (!(errors < kLargestError * values)) return;
  for (const NarrowSum& narrow :
       NarrowSums(model.depth(), model.contraction().start.has_value())) {
    const Confirmation confirmed =
        evidence.Confirm([&](const Element& element) {
          const Place place = model.PlaceOf(element.coordinate);
          const double sum = narrow.Of(model.TermsOf(place));
          Prediction prediction = model.PredictFrom(place, {.start = sum});
          // A device's own order within a step may tip a rounding, and the
          // later steps carry that on.
          prediction.slack += std::fabs(element.actual - element.golden) / 2;
          return prediction;
        });
    if (!confirmed) continue;
    return best.OfferWith(
        {{"how", "narrow"},
         {"dtype", Name(narrow.type)},
         {"step", narrow.step}},
        confirmed.share, "accumulator", "the running sum was kept in ",
        Name(narrow.type), ", and rounded after ",
        narrow.step == 1 ? "each product"
                         : absl::StrCat("every ", narrow.step, " products"));
  }
}

}  // namespace npuref
