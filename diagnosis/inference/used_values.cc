#include "npuref/diagnosis/inference/used_values.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "npuref/diagnosis/inference/least_squares.h"
#include "npuref/verdict/element.h"

namespace npuref {
namespace {

// A fit needs so many more equations than unknowns.
constexpr int64_t kLeastSpare = 4;
// A solved value lies within so many deviations of the truth.
constexpr double kDeviations = 7;

double RootMeanSquare(std::span<const double> values) {
  return std::sqrt(InnerProduct(values, values) /
                   static_cast<double>(std::max<size_t>(values.size(), 1)));
}

// By batch, the lines of one side to solve for: first those of some wrong
// outputs, then their neighbours and the telling ones.
std::vector<std::pair<int64_t, std::vector<int64_t>>> LinesToSolve(
    const SumModel& model, Side side, const Observed& observed,
    int64_t most_lines, int64_t most_batches) {
  constexpr size_t kWrongLines = 6;
  constexpr int64_t kNeighbours = 16;
  constexpr int64_t kLinesOfLaterBatch = 8;
  const int64_t first = model.FirstLine(side);
  const int64_t count = model.LineCount(side);
  std::vector<std::pair<int64_t, std::vector<int64_t>>> batches;
  const auto add = [&](int64_t batch, int64_t line) {
    auto found = std::ranges::find(
        batches, batch, [](const auto& entry) { return entry.first; });
    if (found == batches.end() && std::ssize(batches) == most_batches) return;
    if (found == batches.end())
      found = batches.insert(batches.end(), {batch, {}});
    if (line < first + count && std::ranges::count(found->second, line) == 0)
      found->second.push_back(line);
  };
  const Place& seed = observed.wrong[0];
  for (size_t i = 0; i < std::min(kWrongLines, observed.wrong.size()); ++i) {
    if (observed.wrong[i].batch == seed.batch)
      add(model.BatchIndex(seed.batch), observed.wrong[i].Line(side));
  }
  for (int64_t i = 0; i < kNeighbours; ++i)
    add(model.BatchIndex(seed.batch), first + ((seed.Line(side) - first) ^ i));
  for (const int64_t line : TellingIndices(count, most_lines))
    add(0, first + line);
  for (const int64_t batch : TellingIndices(model.BatchCount(), most_batches)) {
    for (int64_t line = 0; line < kLinesOfLaterBatch; ++line)
      add(batch, first + line);
  }
  return batches;
}

// The other side's lines whose outputs are the equations. A fault may spare
// some tiles, so wrong ones come first.
std::vector<int64_t> EquationLines(const SumModel& model, Side side,
                                   const Observed& observed, Place place,
                                   int64_t unknowns) {
  const Side other = Opposite(side);
  const int64_t wanted = unknowns + std::max<int64_t>(unknowns / 2, 24);
  const int64_t count = model.LineCount(other);
  std::vector<int64_t> wrong;
  std::vector<int64_t> right;
  // A prime step spreads them over the images of a convolution.
  constexpr int64_t kStep = 2'654'435'761;
  for (int64_t i = 0;
       i < std::min(count, 16 * wanted) && std::ssize(wrong) < wanted; ++i) {
    place.Line(other) = model.FirstLine(other) + i * kStep % count;
    (observed.is_wrong(place) ? wrong : right).push_back(place.Line(other));
  }
  const bool spares_some = std::ssize(wrong) >= unknowns + kLeastSpare &&
                           8 * right.size() > wrong.size() &&
                           std::ssize(wrong) >= wanted / 2;
  if (!spares_some) wrong.insert(wrong.end(), right.begin(), right.end());
  wrong.resize(std::min(std::ssize(wrong), wanted));
  return wrong;
}

// Keeps count of the lines that a fit explains.
class FitTally {
 public:
  // Returns whether this line's fit leaves only rounding.
  bool Add(const LeastSquares::Solution& solution,
           std::span<const double> errors, std::span<const double> slacks) {
    // Of errors that are plainly there, no more than this share may be left.
    constexpr double kMostLeft = 0.06;
    const double size = RootMeanSquare(errors);
    const double left = std::sqrt(solution.variance);
    const bool fits = left <= RootMeanSquare(slacks) + 1e-7 * size;
    if (fits && left < kMostLeft * size) ++explained_;
    if (!fits) ++misfits_;
    ++lines_;
    return fits;
  }

  // The first line has a wrong output.
  bool IsHopeless() const { return misfits_ > 0 && 8 * misfits_ > lines_; }
  bool Holds() const { return explained_ > 0 && !IsHopeless(); }

 private:
  int64_t lines_ = 0;
  int64_t explained_ = 0;
  int64_t misfits_ = 0;
};

// Turns the changes of a line's scaled factors into the values of the operand
// itself.
class FactorLine {
 public:
  FactorLine(const SumModel& model, const SourceInput& input,
             const Place& place)
      : line_(place.Line(input.source().side)),
        given_(model.ValuesOf(input.source(), place)),
        size_(RootMeanSquare(given_)) {
    const Side side = input.source().side;
    const Change plus_one = {
        .source = &input.source(),
        .apply = [](const Place&, std::span<double> values) {
          for (double& value : values) ++value;
        }};
    scaled_ = model.ScaledLine(side, place);
    scales_ = model.ScaledLine(side, place, {&plus_one, 1});
    for (size_t k = 0; k < scales_.size(); ++k) scales_[k] -= scaled_[k];
    const OperandSteps& steps =
        (side == Side::kA ? model.contraction().a : model.contraction().b)
            .steps;
    rounding_ = (steps.scale ? 2 * Spacing(steps.rounded_to, 1) : 0) +
                std::ldexp(2, -steps.fraction_bits);
    if (input.IsKnown()) coordinates_ = input.CoordinatesFor(place);
  }

  void Add(int64_t k, double change, double slack, SolvedInput& solved) const {
    if (coordinates_ && coordinates_->is_padding[k]) return;
    slack +=
        rounding_ * (std::fabs(scaled_[k]) + std::fabs(scaled_[k] + change));
    const UsedValue used = {
        .at = coordinates_ ? coordinates_->At(k) : Shape{line_, k},
        .value = given_[k] + change / scales_[k],
        .slack = slack / std::fabs(scales_[k]) + 1e-7 * size_,
        .given = given_[k]};
    if (!std::isfinite(used.value + used.slack)) return;
    if (used.IsChanged()) solved.changed_ks.insert(k);
    solved.values.push_back(used);
  }

 private:
  int64_t line_;
  std::vector<double> given_;
  double size_;
  std::vector<double> scaled_;
  std::vector<double> scales_;
  double rounding_;
  std::optional<InputCoordinates> coordinates_;
};

// An output's error as one of its sum.
Prediction SumErrorAt(const SumModel& model, const Observed& observed,
                      const Place& place) {
  const Prediction error = observed.error(place);
  const double gain = model.AffineOf(place).gain;
  return {.value = error.value / gain, .slack = error.slack / std::fabs(gain)};
}

// For each index into SumModel::ks, which of a line's values it takes. A source
// that is not along K has one.
std::vector<int64_t> GroupsOf(const SumModel& model, const Source& source) {
  if (!source.IsAlongK()) return {0};
  const int64_t size = source.side == Side::kA
                           ? source.values->columns_per_value()
                           : source.values->rows_per_value();
  std::vector<int64_t> groups;
  for (const int64_t k : model.ks())
    groups.push_back(k / size - model.ks()[0] / size);
  return groups;
}

// How an output moves with each of its line's values.
std::vector<double> SlopesOf(const SumModel& model, const Source& source,
                             const Place& place,
                             const std::vector<int64_t>& groups) {
  const auto set_to = [&](double value) {
    return Change{.source = &source,
                  .apply = [=](const Place&, std::span<double> values) {
                    std::ranges::fill(values, value);
                  }};
  };
  const Change zero = set_to(0);
  const Change one = set_to(1);
  if (!source.IsAlongK())
    return {model.Linear(place, {&one, 1}) - model.Linear(place, {&zero, 1})};
  const std::vector<double> low =
      model.ScaledLine(source.side, place, {&zero, 1});
  const std::vector<double> high =
      model.ScaledLine(source.side, place, {&one, 1});
  const std::vector<double> other =
      model.ScaledLine(Opposite(source.side), place);
  const double gain = model.AffineOf(place).gain;
  std::vector<double> slopes(groups.back() + 1);
  for (size_t k = 0; k < groups.size(); ++k)
    slopes[groups[k]] += gain * (high[k] - low[k]) * other[k];
  return slopes;
}

void SolveOneLine(const SumModel& model, const SourceInput& input,
                  const Observed& observed, Place place, FitTally& tally,
                  SolvedInput& solved) {
  const Source& source = input.source();
  const std::vector<int64_t> groups = GroupsOf(model, source);
  const int64_t unknowns = groups.back() + 1;
  std::vector<std::vector<double>> regressors(unknowns);
  std::vector<double> errors;
  std::vector<double> slacks;
  for (const int64_t other :
       EquationLines(model, source.side, observed, place, unknowns)) {
    place.Line(Opposite(source.side)) = other;
    const Prediction error = observed.error(place);
    if (std::isnan(error.value)) continue;
    const std::vector<double> slopes = SlopesOf(model, source, place, groups);
    for (int64_t group = 0; group < unknowns; ++group)
      regressors[group].push_back(slopes[group]);
    errors.push_back(error.value);
    slacks.push_back(error.slack);
  }
  if (std::ssize(errors) < unknowns + kLeastSpare) return;
  const LeastSquares design(std::move(regressors));
  const LeastSquares::Solution solution = design.Solve(errors);
  if (!tally.Add(solution, errors, slacks)) return;
  const std::vector<double> deviations = design.Deviations();
  const std::vector<double> given = model.ValuesOf(source, place);
  const InputCoordinates coordinates = input.CoordinatesFor(place);
  for (int64_t k = 0; k < std::ssize(groups); ++k) {
    if (k > 0 && groups[k] == groups[k - 1]) continue;
    const double value = given[k] + solution.unknowns[groups[k]];
    // An error that is the same all along the line, as in rounding a bias, is
    // no part of the variance.
    const double slack =
        (kDeviations * std::sqrt(solution.variance) + RootMeanSquare(slacks)) *
        deviations[groups[k]];
    solved.values.push_back({.at = coordinates.At(k),
                             .value = value,
                             .slack = slack + 1e-3 * std::fabs(value),
                             .given = given[k]});
  }
}

}  // namespace

std::vector<int64_t> TellingIndices(int64_t extent, int64_t most_taken_whole) {
  constexpr int64_t kFirstFew = 8;
  std::set<int64_t> indices = {extent - 1};
  for (int64_t i = 0; i < (extent <= most_taken_whole ? extent : kFirstFew);
       ++i)
    indices.insert(i);
  for (int64_t power = 1; power < extent; power *= 2)
    indices.insert({power, 3 * power, 5 * power, 7 * power, 9 * power});
  for (const int64_t parts : {2, 3, 4, 6, 8}) indices.insert(extent / parts);
  return {indices.begin(), indices.lower_bound(extent)};
}

std::optional<SolvedInput> SolveFactors(const SumModel& model,
                                        const SourceInput& input,
                                        const Observed& observed,
                                        std::span<const int64_t> ks) {
  // Both bound the work: the values that are solved for, and the steps of all
  // factorisations.
  constexpr int64_t kMostValues = 1 << 15;
  constexpr int64_t kMostSteps = 1 << 29;
  const Side side = input.source().side;
  const int64_t unknowns = std::ssize(ks);
  if (unknowns == 0 || unknowns > kMostSolvedK ||
      model.LineCount(Opposite(side)) < unknowns + kLeastSpare)
    return std::nullopt;
  const int64_t most_batches =
      std::clamp<int64_t>(kMostSteps / (unknowns * unknowns * unknowns), 2, 24);
  SolvedInput solved;
  FitTally tally;
  for (const auto& [batch, lines] : LinesToSolve(
           model, side, observed,
           std::min<int64_t>(kMostValues / unknowns, 512), most_batches)) {
    Place place = {.batch = model.BatchAt(batch)};
    place.Line(side) = lines[0];
    const std::vector<int64_t> equations =
        EquationLines(model, side, observed, place, unknowns);
    std::vector<std::vector<double>> regressors(unknowns);
    for (const int64_t other : equations) {
      place.Line(Opposite(side)) = other;
      const std::vector<double> factors =
          model.ScaledLine(Opposite(side), place);
      for (int64_t i = 0; i < unknowns; ++i)
        regressors[i].push_back(factors[ks[i]]);
    }
    const LeastSquares design(std::move(regressors));
    std::vector<double> deviations;
    for (const int64_t line : lines) {
      place.Line(side) = line;
      std::vector<double> errors;
      std::vector<double> slacks;
      for (const int64_t other : equations) {
        place.Line(Opposite(side)) = other;
        const Prediction error = SumErrorAt(model, observed, place);
        errors.push_back(error.value);
        slacks.push_back(error.slack);
      }
      const LeastSquares::Solution solution = design.Solve(errors);
      const bool fits = tally.Add(solution, errors, slacks);
      if (tally.IsHopeless()) return std::nullopt;
      if (!fits) continue;
      if (deviations.empty()) deviations = design.Deviations();
      // A few spare equations tell little of the variance.
      const double doubt = std::ssize(equations) - unknowns < 16 ? 3 : 1;
      const FactorLine factors(model, input, place);
      for (int64_t i = 0; i < unknowns; ++i)
        factors.Add(
            ks[i], solution.unknowns[i],
            doubt * kDeviations * std::sqrt(solution.variance) * deviations[i],
            solved);
    }
  }
  if (!tally.Holds()) return std::nullopt;
  return solved;
}

SolvedInput ReadTracedFactors(const SumModel& model, const SourceInput& input,
                              const Observed& observed) {
  // A tracer case has its tracers among the first lines.
  constexpr int64_t kLinesSearched = 128;
  constexpr int64_t kLinesProbed = 3;
  constexpr int64_t kMostLines = 256;
  constexpr int64_t kMostBatches = 24;
  const Side side = input.source().side;
  const Side other = Opposite(side);
  SolvedInput solved;
  for (const auto& [batch, lines] :
       LinesToSolve(model, side, observed, kMostLines, kMostBatches)) {
    Place place = {.batch = model.BatchAt(batch)};
    place.Line(side) = lines[0];
    // By k, the tracer's line and its value.
    std::map<int64_t, std::pair<int64_t, double>> tracers;
    for (int64_t i = 0;
         i < std::min(model.LineCount(other),
                      tracers.empty() ? kLinesProbed : kLinesSearched);
         ++i) {
      place.Line(other) = model.FirstLine(other) + i;
      const std::vector<double> factors = model.ScaledLine(other, place);
      if (std::ranges::count(factors, 0.0) != model.depth() - 1) continue;
      const auto nonzero = std::ranges::find_if(
          factors, [](double value) { return value != 0; });
      tracers.try_emplace(nonzero - factors.begin(), place.Line(other),
                          *nonzero);
    }
    if (tracers.empty()) break;
    for (const int64_t line : lines) {
      place.Line(side) = line;
      const FactorLine factors(model, input, place);
      for (const auto& [k, tracer] : tracers) {
        place.Line(other) = tracer.first;
        const Prediction error = observed.error(place);
        // A sum of one product is exact, so only the roundings after it count.
        const double per_factor = model.AffineOf(place).gain * tracer.second;
        factors.Add(k, error.value / per_factor,
                    std::fabs(observed.rounding(place) / per_factor), solved);
      }
    }
  }
  return solved;
}

std::optional<SolvedInput> SolveLineValues(const SumModel& model,
                                           const SourceInput& input,
                                           const Observed& observed) {
  constexpr int64_t kMostGroups = 128;
  constexpr int64_t kMostLines = 128;
  constexpr int64_t kMostBatches = 24;
  const Source& source = input.source();
  const bool has_value_for_each_output =
      !source.IsAlongK() && source.values->rows_per_value() == 1 &&
      source.values->columns_per_value() == 1;
  if (has_value_for_each_output ||
      GroupsOf(model, source).back() >= kMostGroups)
    return std::nullopt;
  SolvedInput solved;
  FitTally tally;
  for (const auto& [batch, lines] :
       LinesToSolve(model, source.side, observed, kMostLines, kMostBatches)) {
    for (const int64_t line : lines) {
      Place place = {.batch = model.BatchAt(batch)};
      place.Line(source.side) = line;
      SolveOneLine(model, input, observed, place, tally, solved);
      if (tally.IsHopeless()) return std::nullopt;
    }
  }
  if (!tally.Holds()) return std::nullopt;
  return solved;
}

}  // namespace npuref
