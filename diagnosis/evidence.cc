#include "npuref/diagnosis/evidence.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

#include "npuref/base/status.h"
#include "npuref/verdict/element.h"
#include "npuref/verdict/rule.h"

namespace npuref {
namespace {

constexpr int64_t kWrongSamples = 64;
constexpr int64_t kRightSamples = 24;
// So few values can agree by chance.
constexpr size_t kLeastEvidence = 3;

// The ranks of `wanted` out of `total` items: one from each equal part, at a
// place that follows no stride.
std::vector<int64_t> Spread(int64_t total, int64_t wanted) {
  std::vector<int64_t> picks;
  wanted = std::min(wanted, total);
  for (int64_t i = 0; i < wanted; ++i) {
    const int64_t begin = i * total / wanted;
    const uint64_t scrambled = (i + 1) * 0x9E3779B97F4A7C15 >> 16;
    picks.push_back(
        begin +
        static_cast<int64_t>(scrambled % ((i + 1) * total / wanted - begin)));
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

absl::StatusOr<Evidence> Evidence::Make(const Expectation& expectation,
                                        Bytes actual, const Findings* findings,
                                        const RankContext& ranks) {
  Evidence evidence;
  evidence.expectation = &expectation;
  evidence.actual = actual;
  evidence.findings = findings;
  evidence.ranks = &ranks;
  const Derivation* derivation = expectation.derivation;
  if (derivation == nullptr) {
    evidence.copy_of_golden_ = std::make_unique<Derivation>(
        Derivation{.operands = {expectation.golden},
                   .box = Slice::All(evidence.layout().shape())});
    derivation = evidence.copy_of_golden_.get();
  }
  evidence.reader.emplace(*derivation);
  const int64_t elements = ElementCount(evidence.layout().shape());
  const int64_t mismatches =
      findings == nullptr ? elements : findings->comparison.mismatches;
  for (const uint8_t mark : {1, 0}) {
    std::vector<int64_t> picks =
        mark == 1 ? Spread(mismatches, kWrongSamples)
                  : Spread(elements - mismatches, kRightSamples);
    if (findings != nullptr)
      picks = Select(findings->failed, mark, std::move(picks));
    for (const int64_t index : picks)
      (mark == 1 ? evidence.wrong : evidence.right)
          .push_back(evidence.SampleAt(index));
  }
  for (const Sample& sample : evidence.wrong) {
    const double slack = evidence.OfSum(sample, sample.sum).slack -
                         Spacing(evidence.type(), sample.golden);
    if (std::isfinite(slack)) evidence.noise = std::max(evidence.noise, slack);
  }
  return evidence;
}

Sample Evidence::SampleAt(int64_t index) const {
  Sample sample = {index, Unravel(index, layout().shape())};
  sample.golden = GoldenAt(sample.coordinate);
  sample.actual = findings == nullptr ? NAN : ActualAt(sample.coordinate);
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
  switch (rule.kind) {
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

bool Evidence::Explains(const Sample& sample, const Prediction& prediction) {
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

}  // namespace npuref
