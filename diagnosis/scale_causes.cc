// A bias, a scale or a zero point had its own values, but acted otherwise. Or
// the output has a factor that no input explains.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"
#include "npuref/diagnosis/hypotheses.h"
#include "npuref/diagnosis/inference/least_squares.h"
#include "npuref/verdict/element.h"

namespace npuref {
namespace {

Change ForEachValue(const Source& source, std::function<double(double)> law) {
  return {
      .source = &source,
      .apply = [law = std::move(law)](const Place&, std::span<double> values) {
        for (double& value : values) value = law(value);
      }};
}

void TryPowers(const Evidence& evidence, const SourceInput& input,
               BestCause& best) {
  const std::pair<double, const char*> powers[] = {
      {0, " is missing"},
      {2, " was applied twice"},
      {-1, " divided where it should multiply"},
      {3, " was applied three times"},
      {-2, " divided twice"},
      {4, " was applied four times"},
      {0.5, " was applied by its square root"},
      {-0.5, " divided by its square root"}};
  for (const auto& [power, words] : powers) {
    const Change change = ForEachValue(input.source(), [power](double scale) {
      return std::pow(scale, power);
    });
    if (const Confirmation confirmed = evidence.Confirm({&change, 1})) {
      const Json number = power == std::round(power)
                              ? Json(static_cast<int>(power))
                              : Json(power);
      return best.OfferWith({{"operand", input.name()}, {"power", number}},
                            confirmed.share, "scale", input.name(), words);
    }
  }
}

// The device used times x value + plus.
struct AffineLaw {
  double times;
  double plus;
};

// Both are rounded to quarters, which a device's slip always is.
std::optional<AffineLaw> FitAffineLaw(const Evidence& evidence,
                                      const Source& source, bool may_add) {
  constexpr size_t kEquations = 48;
  const SumModel& model = *evidence.model;
  const Observed observed = evidence.Observe();
  const Change doubled =
      ForEachValue(source, [](double value) { return 2 * value; });
  const Change raised =
      ForEachValue(source, [](double value) { return value + 1; });
  std::vector<std::vector<double>> regressors(may_add ? 2 : 1);
  std::vector<double> errors;
  for (const Place& place : observed.wrong) {
    const double error = observed.error(place).value;
    if (std::isnan(error) || errors.size() == kEquations) continue;
    const double linear = model.Linear(place);
    regressors[0].push_back(model.Linear(place, {&doubled, 1}) - linear);
    if (may_add)
      regressors[1].push_back(model.Linear(place, {&raised, 1}) - linear);
    errors.push_back(error);
  }
  if (errors.size() <= regressors.size() + 1) return std::nullopt;
  const LeastSquares design(std::move(regressors));
  const std::vector<double> unknowns = design.Solve(errors).unknowns;
  const auto to_quarter = [](double value) {
    return std::round(4 * value) / 4 + 0.0;
  };
  return AffineLaw{.times = to_quarter(1 + unknowns[0]),
                   .plus = may_add ? to_quarter(unknowns[1]) : 0};
}

void TryAffineLaw(const Evidence& evidence, const SourceInput& input,
                  BestCause& best) {
  const Source& source = input.source();
  const bool is_zero_point = source.kind == Source::kOffset ||
                             absl::StrContains(input.name(), "offset");
  // A plain multiple comes first: where all values are one number, that cannot
  // be told from an addition.
  for (const bool may_add : {false, true}) {
    const std::optional<AffineLaw> law =
        may_add && !is_zero_point ? std::nullopt
                                  : FitAffineLaw(evidence, source, may_add);
    if (!law) continue;
    const Change change = ForEachValue(
        source, [&](double value) { return law->times * value + law->plus; });
    const Confirmation confirmed = evidence.Confirm({&change, 1});
    if (!confirmed) continue;
    Json detail = {{"operand", input.name()}, {"times", law->times}};
    if (is_zero_point) {
      detail["plus"] = law->plus;
      const bool is_ignored = law->times == 0 && law->plus == 0;
      return best.OfferWith(
          detail, confirmed.share, "zero-point", input.name(),
          is_ignored ? " was ignored"
                     : absl::StrFormat(" was used as %g x its value %+g",
                                       law->times, law->plus));
    }
    if (law->times == 0)
      return best.OfferWith(detail, confirmed.share, "bias-missing",
                            "the bias is missing");
    if (law->times > 1 && law->times == std::round(law->times))
      return best.OfferWith(detail, confirmed.share, "bias-doubled",
                            "the bias was added ", law->times, " times");
    return best.Note(
        absl::StrFormat("the output has %g times the bias", law->times));
  }
}

// The largest values give the most precise ratio. NaN if there are too few.
double RatioOf(std::span<const Element> elements) {
  std::vector<std::pair<double, double>> ratios;
  for (const Element& element : elements) {
    if (std::isfinite(element.actual / element.golden) &&
        std::isfinite(element.golden))
      ratios.emplace_back(std::fabs(element.golden),
                          element.actual / element.golden);
  }
  if (ratios.size() < 3) return NAN;
  std::ranges::sort(ratios, std::greater<>());
  ratios.resize(std::max<size_t>(ratios.size() / 4, 3));
  std::ranges::sort(ratios, {}, &std::pair<double, double>::second);
  return ratios[ratios.size() / 2].second;
}

Prediction TimesGolden(const Evidence& evidence, const Element& element,
                       double factor) {
  const double rounding =
      Spacing(evidence.type(), element.actual) +
      std::fabs(factor) * Spacing(evidence.type(), element.golden);
  return {.value = factor * element.golden,
          .slack = std::fabs(factor) * evidence.noise + 2 * rounding};
}

// Each element is predicted by the ratio of others that have its index along
// the axis.
Confirmation ConfirmFactorsAlong(const Evidence& evidence, int axis) {
  constexpr int64_t kOthers = 12;
  constexpr int64_t kStep = 2'654'435'761;
  Shape face = evidence.layout().shape();
  face[axis] = 1;
  const int64_t count = ElementCount(face);
  bool only_zeros = true;
  const Confirmation confirmed = evidence.Confirm([&](const Element& element) {
    std::vector<Element> others;
    for (int64_t i = 0; i < std::min(kOthers, count); ++i) {
      Shape at = Unravel(i * kStep % count, face);
      at[axis] = element.coordinate[axis];
      if (at != element.coordinate) others.push_back(evidence.ElementAt(at));
    }
    const double factor = RatioOf(others);
    if (factor != 0 && evidence.IsWrong(element)) only_zeros = false;
    return std::isnan(factor) ? Prediction{.value = element.golden}
                              : TimesGolden(evidence, element, factor);
  });
  return only_zeros ? Confirmation() : confirmed;
}

}  // namespace

void MisappliedValues(const Evidence& evidence, BestCause& best) {
  for (const SourceInput& input : evidence.inputs) {
    if (best.cause() || input.source().kind == Source::kFactor) continue;
    (input.source().Multiplies() ? TryPowers : TryAffineLaw)(evidence, input,
                                                             best);
  }
}

void OtherFactor(const Evidence& evidence, BestCause& best) {
  constexpr size_t kLeastWrong = 4;
  if (evidence.more_wrong.size() < kLeastWrong) return;
  const double factor = RatioOf(evidence.more_wrong);
  const auto times_factor = [&](const Element& element) {
    return TimesGolden(evidence, element, factor);
  };
  const Confirmation constant = factor != 0 && !std::isnan(factor)
                                    ? evidence.Confirm(times_factor)
                                    : Confirmation();
  const int rank = evidence.layout().shape().size();
  for (int axis = rank - 1; axis >= 0 && !constant.everywhere; --axis) {
    const Confirmation confirmed = evidence.layout().shape()[axis] > 1
                                       ? ConfirmFactorsAlong(evidence, axis)
                                       : Confirmation();
    if (!confirmed.everywhere) continue;
    return best.OfferWith(
        {{"axis", axis}}, confirmed.share, "factor", "each index of axis ",
        axis, " has its own factor, which no input explains",
        constant ? absl::StrFormat(": %.5g or 1", factor) : "");
  }
  best.Offer(constant.share, "factor",
             absl::StrFormat("the values are %.5g times the golden", factor));
}

}  // namespace npuref
