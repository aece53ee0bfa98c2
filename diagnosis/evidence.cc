#include "npuref/diagnosis/evidence.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <utility>

#include "npuref/base/status.h"
#include "npuref/verdict/element.h"
#include "npuref/verdict/rule.h"

namespace npuref {
namespace {

constexpr int64_t kWrongSamples = 64;
constexpr int64_t kRightSamples = 24;
constexpr int64_t kConfirmingElements = 160;
constexpr int64_t kBorderElements = 8;
// So few values can agree by chance.
constexpr size_t kLeastEvidence = 3;

uint64_t Scrambled(int64_t number) {
  return (number + 1) * 0x9E3779B97F4A7C15 >> 16;
}

// The ranks of `wanted` out of `total` items: one from each equal part, at a
// place that follows no stride.
std::vector<int64_t> Spread(int64_t total, int64_t wanted) {
  std::vector<int64_t> picks;
  wanted = std::min(wanted, total);
  for (int64_t i = 0; i < wanted; ++i) {
    const int64_t begin = i * total / wanted;

    picks.push_back(begin +
                    static_cast<int64_t>(Scrambled(i) %
                                         ((i + 1) * total / wanted - begin)));
  }
  return picks;
}

// Turns rising ranks among the elements with this mark into their indices.
std::vector<int64_t> Select(const std::vector<uint8_t>& marks, uint8_t mark,
                            std::vector<int64_t> picks) {
  constexpr int64_t kBlock = 1024;
  int64_t index = 0;
  int64_t seen = 0;
  for (int64_t& pick : picks) {
    while (index + kBlock <= std::ssize(marks)) {
      const int64_t count =
          std::count(&marks[index], &marks[index] + kBlock, mark);
      if (seen + count > pick) break;
      seen += count;
      index += kBlock;
    }
    while (seen <= pick) seen += marks[index++] == mark ? 1 : 0;
    pick = index - 1;
  }
  return picks;
}

}  // namespace

Evidence::Evidence(const Expectation& expected, Bytes device_bytes,
                   const Findings* found,
                   const std::vector<uint8_t>* wrong_marks,
                   const RankContext& among_ranks, const CaseContext& of_case)
    : expectation(&expected),
      actual(device_bytes),
      findings(found),
      ranks(&among_ranks),
      context(&of_case),
      marks(wrong_marks) {
  if (expected.derivation == nullptr) {
    copy_of_golden_ = std::make_unique<Derivation>(Derivation{
        .operands = {expected.golden}, .box = Slice::All(layout().shape())});
  }
  reader.emplace(copy_of_golden_ ? *copy_of_golden_ : *expected.derivation);
  for (const int64_t index : Pick(1, kWrongSamples))
    wrong.push_back(SampleAt(index));
  for (const int64_t index : Pick(0, kRightSamples))
    right.push_back(SampleAt(index));
  for (const Sample& sample : wrong) {
    const double slack =
        OfSum(sample, sample.sum).slack - Spacing(type(), sample.golden);
    if (std::isfinite(slack)) noise = std::max(noise, slack);
  }
  if (wrong.empty() || Info(type()).kind == TypeKind::kOpaque) return;
  PickBorders();
  if (findings == nullptr) return;
  PickMoreWrong();
  MakeModel();
}

std::vector<int64_t> Evidence::Pick(uint8_t mark, int64_t wanted) const {
  if (marks == nullptr)
    return Spread(mark == 1 ? ElementCount(layout().shape()) : 0, wanted);
  return Select(*marks, mark, Spread(std::ranges::count(*marks, mark), wanted));
}

void Evidence::PickMoreWrong() {
  for (const int64_t index : Pick(1, kConfirmingElements))
    more_wrong.push_back(ElementAt(Unravel(index, layout().shape())));
  const auto error_of = [](const Element& element) {
    const double error = std::fabs(element.actual - element.golden);
    return std::isnan(error) ? INFINITY : error;
  };
  // The very largest errors may be another fault's.
  const auto large = more_wrong.begin() + std::ssize(more_wrong) * 3 / 4;
  std::ranges::stable_sort(more_wrong, {}, error_of);
  std::iter_swap(more_wrong.begin(), large);
  std::ranges::stable_sort(
      more_wrong.begin() + 1, more_wrong.end(), {},
      [](const Element& element) { return Scrambled(element.index); });
}

void Evidence::PickBorders() {
  const Shape& shape = layout().shape();
  for (int axis = 0; axis < shape.size(); ++axis) {
    Shape face = shape;
    face[axis] = 1;
    if (shape[axis] == 1 || ElementCount(face) < kBorderElements / 2) continue;
    for (const int64_t end : {int64_t{0}, shape[axis] - 1}) {
      std::vector<Element>& border = borders.emplace_back();
      for (const int64_t index : Spread(ElementCount(face), kBorderElements)) {
        Shape at = Unravel(index, face);
        at[axis] = end;
        border.push_back(ElementAt(at));
      }
    }
  }
}

void Evidence::MakeModel() {
  if (!derivation().products || derivation().products->depth() == 0) return;
  auto made = std::make_unique<const SumModel>(derivation(), type());
  // A golden that is not these sums, or that overflowed, gives nothing to infer
  // from.
  const size_t probes = std::min<size_t>(wrong.size(), 8);
  const auto is_modelled = [&](const Sample& sample) {
    return Matches(sample.golden,
                   made->Predict(made->PlaceOf(sample.coordinate)));
  };
  if (4 * std::ranges::count_if(std::span(wrong).first(probes), is_modelled) <
      3 * static_cast<int64_t>(probes))
    return;
  model = std::move(made);
  inputs = SourceInput::AllOf(*model, context->inputs);
}

Element Evidence::ElementAt(const Shape& coordinate) const {
  const int64_t index = Ravel(coordinate, layout().shape());
  if (findings == nullptr)
    return {.index = index,
            .coordinate = coordinate,
            .golden = GoldenAt(coordinate),
            .actual = NAN};
  return {.index = index,
          .coordinate = coordinate,
          .golden = ElementNumber(type(), findings->want->ref.bytes, index),
          .actual = ElementNumber(type(), findings->got->ref.bytes, index)};
}

Observed Evidence::Observe() const {
  // A sum's likely error, and the same as a share of a sum's usual size.
  double sum_error = 0;
  double squares = 0;
  const std::span<const Element> probes =
      std::span(more_wrong).first(std::min<size_t>(more_wrong.size(), 8));
  for (const Element& element : probes) {
    const Place place = model->PlaceOf(element.coordinate);
    const Prediction golden = model->Predict(place);
    const double gain = std::fabs(model->AffineOf(place).gain);
    if (gain == 0 || !std::isfinite(golden.value + golden.slack)) continue;
    sum_error = std::max(sum_error,
                         (golden.slack - Spacing(type(), golden.value)) / gain);
    squares +=
        std::pow(golden.value / gain, 2) / static_cast<double>(probes.size());
  }
  const double relative =
      std::min(sum_error / (std::sqrt(squares) + 1e-300), 1e-2);
  const auto at = [this](const Place& place) {
    return ElementAt(model->CoordinateOf(place));
  };
  const auto rounding_of = [this](const Element& element) {
    return derivation().MayRound() ? 2 * (Spacing(type(), element.actual) +
                                          Spacing(type(), element.golden))
                                   : 0;
  };
  Observed observed = {
      .error =
          [=, this](const Place& place) {
            const Element element = at(place);
            const double error = model->LinearOfOutput(element.actual) -
                                 model->LinearOfOutput(element.golden);
            return Prediction{
                .value = error,
                .slack = rounding_of(element) / 2 +
                         sum_error * std::fabs(model->AffineOf(place).gain) +
                         relative * std::fabs(error)};
          },
      .rounding = [=](const Place& place) { return rounding_of(at(place)); },
      .is_wrong = [=, this](const Place& place) { return IsWrong(at(place)); }};
  for (const Element& element : more_wrong)
    observed.wrong.push_back(model->PlaceOf(element.coordinate));
  return observed;
}

Sample Evidence::SampleAt(int64_t index) const {
  Sample sample = {ElementAt(Unravel(index, layout().shape()))};
  sample.terms = reader->At(sample.coordinate);
  sample.sum = sample.terms.Sum();
  sample.error = reader->Error(sample.terms);
  return sample;
}

double Evidence::GoldenAt(const Shape& coordinate) const {
  return ElementNumber(type(), expectation->golden.bytes,
                       *layout().Offset(coordinate));
}

double Evidence::ActualAt(const Shape& coordinate) const {
  return ElementNumber(type(), actual, *layout().Offset(coordinate));
}

Prediction Evidence::Moved(double golden) const {
  if (noise > 0) return {golden, noise + Spacing(type(), golden)};
  const Rule& rule = expectation->rule;
  switch (context->may_round ? Rule::kResidual : rule.kind) {
    case Rule::kExact:
      return {golden};
    case Rule::kUlp:
      return {golden, rule.numbers[0] * Spacing(type(), golden)};
    case Rule::kClose:
      return {golden, rule.numbers[1] + rule.numbers[0] * std::fabs(golden)};
    default:
      return {golden, 1e-3 * std::fabs(golden) + Spacing(type(), golden)};
  }
}

Prediction Evidence::WithError(const Sample& sample, double sum,
                               double error) const {
  const double value =
      reader->Output(sample.coordinate, sum, type(), derivation().cast);
  if (error == 0) return {value};
  const double middle = reader->Scaled(sample.coordinate, sum);
  const double reach = std::max(
      std::fabs(reader->Scaled(sample.coordinate, sum + error) - middle),
      std::fabs(reader->Scaled(sample.coordinate, sum - error) - middle));
  return {value, reach + Spacing(type(), value)};
}

Prediction Evidence::OfSum(const Sample& sample, double sum) const {
  return WithError(sample, sum, sample.error);
}

Prediction Evidence::OfTerms(const Sample& sample, const Terms& terms) const {
  return WithError(sample, terms.Sum(), reader->Error(terms));
}

bool Evidence::Matches(double value, const Prediction& prediction) {
  if (std::isnan(value) || std::isnan(prediction.value))
    return std::isnan(value) && std::isnan(prediction.value);
  return value == prediction.value ||
         (std::isfinite(value - prediction.value) &&
          std::fabs(value - prediction.value) <= prediction.slack);
}

bool Evidence::Explains(const Element& sample, const Prediction& prediction) {
  if (!Matches(sample.actual, prediction)) return false;
  const double golden_misses_by = std::fabs(sample.actual - sample.golden);
  return !std::isfinite(golden_misses_by) ||
         4 * std::fabs(sample.actual - prediction.value) < golden_misses_by;
}

double Evidence::Share(absl::FunctionRef<Prediction(const Sample&)> predict,
                       bool everywhere) const {
  if (wrong.size() + (everywhere ? right.size() : 0) < kLeastEvidence) return 0;
  const auto share = [](const std::vector<Sample>& samples, const auto& holds) {
    const auto total = static_cast<double>(samples.size());
    double left = total;
    for (const Sample& sample : samples) {
      if (!holds(sample) && --left < kEnough * total) return 0.0;
    }
    return samples.empty() ? 1 : left / total;
  };
  const double explained =
      share(wrong, [&](const Sample& s) { return Explains(s, predict(s)); });
  if (explained == 0 || !everywhere) return explained;
  return share(right,
               [&](const Sample& s) {
                 const Prediction prediction = predict(s);
                 return Matches(s.actual, {prediction.value,
                                           prediction.slack +
                                               std::fabs(s.actual - s.golden)});
               }) > 0
             ? explained
             : 0;
}

Confirmation Evidence::Confirm(
    absl::FunctionRef<Prediction(const Element&)> predict) const {
  // Some errors are too near the rounding for a prediction to come much closer
  // than the golden.
  constexpr double kMostNotCloser = 0.2;
  constexpr double kMostMissed = 0.02;
  if (more_wrong.size() < kLeastEvidence) return {};
  const auto total = static_cast<double>(more_wrong.size());
  // Among few, that share would let chance through.
  const double most_not_closer = total < 32 ? kMostMissed : kMostNotCloser;
  double missed = 0;
  double not_closer = 0;
  double seen = 0;
  for (const Element& element : more_wrong) {
    const Prediction prediction = predict(element);
    ++seen;
    if (!Matches(element.actual, prediction)) ++missed;
    if (!Explains(element, prediction)) ++not_closer;
    if (missed > kMostMissed * total || not_closer > most_not_closer * total ||
        3 * not_closer > 2 * seen)
      return {};
  }
  const auto misses = [&](const Element& element) {
    Prediction prediction = predict(element);
    if (!IsWrong(element))
      prediction.slack += std::fabs(element.actual - element.golden);
    return !Matches(element.actual, prediction);
  };
  Confirmation confirmation = {
      .share = 1 - missed / total,
      .everywhere = std::ranges::none_of(right, misses)};
  for (const std::vector<Element>& border : borders) {
    size_t wrong_ones_missed = 0;
    for (const Element& element : border) {
      if (!misses(element)) continue;
      confirmation.everywhere = false;
      if (IsWrong(element)) ++wrong_ones_missed;
    }
    if (2 * wrong_ones_missed >= border.size()) return {};
  }
  return confirmation;
}

Confirmation Evidence::Confirm(Changes changes) const {
  return Confirm([&](const Element& element) {
    return model->Predict(model->PlaceOf(element.coordinate), changes);
  });
}

}  // namespace npuref
