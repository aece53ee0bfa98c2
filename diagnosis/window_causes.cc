// A convolution's window lay elsewhere: it had other pads, strides or
// dilations.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/job.h"
#include "npuref/base/text.h"
#include "npuref/diagnosis/hypotheses.h"

namespace npuref {
namespace {

// Strides and dilations are tried up to this, or up to the case's own.
constexpr int64_t kLargestStep = 4;
// More windows than this are not tried.
constexpr int64_t kMostWindows = 1 << 16;

// `own` first, so that a parameter which makes no difference keeps its value.
std::vector<int64_t> ValuesToTry(int64_t own, int64_t least, int64_t most) {
  std::vector<int64_t> values = {own};
  for (int64_t value = least; value <= most; ++value) {
    if (value != own) values.push_back(value);
  }
  return values;
}

// Calls `visit` with each way to take one value from every list, until it
// returns true.
bool VisitCombinations(const std::vector<std::vector<int64_t>>& lists,
                       absl::FunctionRef<bool(const Shape&)> visit) {
  Shape sizes;
  int64_t count = 1;
  for (const std::vector<int64_t>& list : lists) {
    if (sizes.full()) return false;
    sizes.push_back(std::ssize(list));
    count = CappedProduct(count, std::ssize(list));
  }
  for (int64_t index = 0; index < std::min(count, kMostWindows); ++index) {
    Shape chosen = Unravel(index, sizes);
    for (int i = 0; i < chosen.size(); ++i) chosen[i] = lists[i][chosen[i]];
    if (visit(chosen)) return true;
  }
  return false;
}

// The first pixel's window does not depend on the strides, so that pixel gives
// the pads and the dilations, and the others then the strides.
class WindowSearch {
 public:
  WindowSearch(const Evidence& evidence, const ConvGeometry& own)
      : evidence_(evidence),
        model_(*evidence.model),
        x_(evidence.inputs[0]),
        file_(x_.File()),
        map_(IndexMap::Of(x_.layout())),
        own_(own) {}

  // The window that the device used, and how well that is borne out.
  std::optional<std::pair<ConvGeometry, Confirmation>> Run() {
    // With more, the first pixel has told nothing.
    constexpr int kMostCorners = 64;
    if (!map_) return std::nullopt;
    const int axes = own_.spatial_axes();
    const int64_t most_dilation =
        std::max(kLargestStep, std::ranges::max(own_.dilations));
    std::vector<std::vector<int64_t>> corners;
    std::vector<std::vector<int64_t>> strides;
    for (int axis = 0; axis < axes; ++axis) {
      corners.push_back(ValuesToTry(own_.dilations[axis], 1,
                                    TapsAlong(axis) == 1 ? 0 : most_dilation));
      corners.push_back(ValuesToTry(
          own_.pads[2 * axis], 0,
          std::max(own_.Reach(axis) - 1, std::ranges::max(own_.pads) + 1)));
      strides.push_back(
          ValuesToTry(own_.strides[axis], 1,
                      std::max(kLargestStep, std::ranges::max(own_.strides))));
    }
    std::optional<std::pair<ConvGeometry, Confirmation>> found;
    int corners_tried = 0;
    VisitCombinations(corners, [&](const Shape& corner) {
      ConvGeometry window = own_;
      for (int axis = 0; axis < axes; ++axis) {
        window.dilations[axis] = corner[2 * axis];
        window.pads[2 * axis] = corner[2 * axis + 1];
      }
      if (!FitsFirstPixel(window)) return false;
      return ++corners_tried > kMostCorners ||
             VisitCombinations(strides, [&](const Shape& steps) {
               window.strides = steps;
               const Change change = ReadingBy(window);
               if (const Confirmation confirmed =
                       evidence_.Confirm({&change, 1}))
                 found = {window, confirmed};
               return found.has_value();
             });
    });
    return found;
  }

 private:
  int64_t TapsAlong(int axis) const {
    return own_.filter[ConvGeometry::kFirstSpatialAxis + axis];
  }

  Change ReadingBy(const ConvGeometry& window) const {
    return {
        .source = &x_.source(),
        .apply = [this, &window](const Place& place, std::span<double> values) {
          x_.CoordinatesFor(place, window).Gather(file_, *map_, values);
        }};
  }

  // For each tap, the sum of its products with the input's pixel at `position`,
  // for the first output.
  const std::vector<double>& TapSums(const Place& first,
                                     const Shape& position) {
    const auto [sums, is_new] = tap_sums_.try_emplace(
        std::vector<int64_t>(position.begin(), position.end()));
    if (!is_new) return sums->second;
    LeaveIfStopped();
    // A window whose taps all fall on that pixel.
    ConvGeometry point = own_;
    for (int axis = 0; axis < position.size(); ++axis) {
      point.dilations[axis] = 0;
      point.pads[2 * axis] = -position[axis];
    }
    const Change change = ReadingBy(point);
    const Terms terms = model_.TermsOf(first, {&change, 1});
    sums->second.resize(own_.taps());
    for (int64_t i = 0; i < terms.size(); ++i)
      sums->second[own_.TermOf(model_.ks()[i]).tap] += terms.a[i] * terms.b[i];
    return sums->second;
  }

  bool FitsFirstPixel(const ConvGeometry& window) {
    if (!first_) {
      const Place place = {.batch = model_.BatchAt(0)};
      const Terms terms = model_.TermsOf(place);
      first_ = {
          .place = place,
          .start = terms.start,
          .slack = 4 * model_.PredictFrom(place, terms).slack,
          .actual = evidence_.ElementAt(model_.CoordinateOf(place)).actual};
    }
    Shape taps;
    for (int axis = 0; axis < own_.spatial_axes(); ++axis)
      taps.push_back(TapsAlong(axis));
    double sum = first_->start;
    for (int64_t tap = 0; tap < ElementCount(taps); ++tap) {
      Shape position = Unravel(tap, taps);
      for (int axis = 0; axis < taps.size(); ++axis)
        position[axis] =
            position[axis] * window.dilations[axis] - window.pads[2 * axis];
      if (std::ranges::min(position) >= 0)
        sum += TapSums(first_->place, position)[tap];
    }
    Prediction prediction = model_.PredictFrom(first_->place, {.start = sum});
    prediction.slack += first_->slack;
    if (!Evidence::Matches(first_->actual, prediction)) return false;
    // One value may fit by chance, or be hidden by a ReLU.
    constexpr int64_t kChannels = 4;
    const Change change = ReadingBy(window);
    Place place = first_->place;
    for (; place.column < std::min(kChannels, model_.LineCount(Side::kB));
         ++place.column) {
      if (!Evidence::Matches(
              evidence_.ElementAt(model_.CoordinateOf(place)).actual,
              model_.Predict(place, {&change, 1})))
        return false;
    }
    return true;
  }

  struct FirstOutput {
    Place place;
    double start;
    double slack;
    double actual;
  };

  const Evidence& evidence_;
  const SumModel& model_;
  const SourceInput& x_;
  const FileValues file_;
  const std::optional<IndexMap> map_;
  const ConvGeometry& own_;
  std::optional<FirstOutput> first_;
  std::map<std::vector<int64_t>, std::vector<double>> tap_sums_;
};

// Those at the start of each axis. The others only decide the output's size.
Shape LeadingPads(const ConvGeometry& geometry) {
  Shape pads;
  for (int axis = 0; axis < geometry.spatial_axes(); ++axis)
    pads.push_back(geometry.pads[2 * axis]);
  return pads;
}

}  // namespace

void OtherWindow(const Evidence& evidence, BestCause& best) {
  if (!evidence.model || !evidence.inputs[0].IsKnown()) return;
  const auto* patches =
      std::get_if<Patches>(&evidence.model->contraction().a.source);
  if (patches == nullptr) return;
  const ConvGeometry& own = patches->geometry();
  const auto found = WindowSearch(evidence, own).Run();
  if (!found) return;
  const auto& [used, confirmed] = *found;
  std::vector<std::string> differences;
  const auto compare = [&](std::string_view name, const Shape& theirs,
                           const Shape& ours) {
    if (theirs != ours)
      differences.push_back(
          absl::StrCat(name, " ", ToString(theirs), ", not ", ToString(ours)));
  };
  compare("leading pads", LeadingPads(used), LeadingPads(own));
  compare("strides", used.strides, own.strides);
  compare("dilations", used.dilations, own.dilations);
  best.OfferWith({{"pads", ToJson(LeadingPads(used))},
                  {"strides", ToJson(used.strides)},
                  {"dilations", ToJson(used.dilations)}},
                 confirmed.share, "conv-window", "the window had ",
                 absl::StrJoin(differences, ", and "));
}

}  // namespace npuref
