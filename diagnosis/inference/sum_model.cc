#include "npuref/diagnosis/inference/sum_model.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <utility>

#include "npuref/diagnosis/inference/least_squares.h"
#include "npuref/verdict/element.h"

namespace npuref {
namespace {

// The lines that are kept hold no more values than this.
constexpr int64_t kMostKeptValues = 1 << 23;

double ValueAt(const BlockwiseValues& values, bool is_integer,
               const Shape& batch, int64_t row, int64_t column) {
  float real = 0;
  int32_t whole = 0;
  values.Expand(batch, row, column, 1,
                is_integer ? static_cast<void*>(&whole) : &real);
  return is_integer ? whole : static_cast<double>(real);
}

// How far an operand's steps round each of its values, relative to its size.
double StepRounding(const OperandSteps& steps) {
  const double narrowed =
      steps.fraction_bits < 23 ? std::ldexp(1, -steps.fraction_bits) : 0;
  return narrowed +
         (steps.scale || steps.offset ? Spacing(steps.rounded_to, 1) : 0);
}

}  // namespace

SumModel::SumModel(const Derivation& derivation, DataType out_type)
    : errors_(derivation), out_type_(out_type) {
  const Contraction& sums = contraction();
  for (int64_t k = sums.k_begin; k < sums.k_end; ++k) {
    if (!sums.a.IsPadding(k)) ks_.push_back(k);
  }
  sources_ = {{.kind = Source::kFactor, .side = Side::kA},
              {.kind = Source::kFactor, .side = Side::kB}};
  const auto add = [&](Source::Kind kind, Side side,
                       const std::optional<BlockwiseValues>& values) {
    if (values)
      sources_.push_back({.kind = kind, .side = side, .values = &*values});
  };
  for (const Side side : {Side::kA, Side::kB}) {
    const Factors& factors = side == Side::kA ? sums.a : sums.b;
    add(Source::kOffset, side, factors.steps.offset);
    add(Source::kScale, side, factors.steps.scale);
    add(Source::kScale, side, factors.block_scale);
    Factors& bare = bare_.emplace_back(factors);
    bare.steps.offset = bare.steps.scale = bare.block_scale = std::nullopt;
  }
  for (const Factors& bare : bare_)
    readers_.push_back(
        std::make_unique<FactorReader>(bare, DataType::kFloat32));
  add(Source::kStart, Side::kB, sums.start);
  for (const EpilogueStep& step : sums.epilogue.steps) {
    const bool follows_rows =
        step.values &&
        step.values->rows_per_value() < step.values->columns_per_value();
    add(step.kind == EpilogueStep::kMultiply ? Source::kMultiplier
                                             : Source::kAddend,
        follows_rows ? Side::kA : Side::kB, step.values);
  }
}

Place SumModel::PlaceOf(const Shape& coordinate) const {
  const Shape place = contraction().PlaceOf(coordinate);
  return {.batch = BatchOf(place),
          .row = place[place.size() - 2],
          .column = place.back()};
}

Shape SumModel::CoordinateOf(const Place& place) const {
  Shape all = place.batch;
  all.push_back(place.row);
  all.push_back(place.column);
  return contraction().CoordinateOf(all);
}

int64_t SumModel::FirstLine(Side side) const {
  const Shape& offset = contraction().box.offset;
  return offset[offset.size() - (side == Side::kA ? 2 : 1)];
}

int64_t SumModel::LineCount(Side side) const {
  const Shape& shape = contraction().box.shape;
  return shape[shape.size() - (side == Side::kA ? 2 : 1)];
}

int64_t SumModel::BatchCount() const {
  return ElementCount(BatchOf(contraction().box.shape));
}

Shape SumModel::BatchAt(int64_t index) const {
  Shape batch = Unravel(index, BatchOf(contraction().box.shape));
  for (int axis = 0; axis < batch.size(); ++axis)
    batch[axis] += contraction().box.offset[axis];
  return batch;
}

int64_t SumModel::BatchIndex(const Shape& batch) const {
  const Slice& box = contraction().box;
  int64_t index = 0;
  for (int axis = 0; axis < batch.size(); ++axis)
    index = index * box.shape[axis] + batch[axis] - box.offset[axis];
  return index;
}

std::vector<double> SumModel::ReadLine(const Source& source,
                                       const Place& place) const {
  const bool of_a = source.side == Side::kA;
  std::vector<double> line;
  line.reserve(ks_.size());
  if (source.values != nullptr) {
    const int64_t group = of_a ? source.values->columns_per_value()
                               : source.values->rows_per_value();
    for (const int64_t k : ks_) {
      const bool repeats = !line.empty() && k % group != 0;
      line.push_back(repeats ? line.back()
                             : ValueAt(*source.values, /*is_integer=*/false,
                                       place.batch, of_a ? place.row : k,
                                       of_a ? k : place.column));
    }
    return line;
  }
  const int64_t begin = contraction().k_begin;
  const int64_t count = contraction().depth();
  const Rect rect =
      of_a
          ? Rect{.row = place.row, .column = begin, .rows = 1, .columns = count}
          : Rect{.row = begin,
                 .column = place.column,
                 .rows = count,
                 .columns = 1};
  // A line that cannot be read stays NaN, and so bears out no cause.
  std::vector<float> values(count, NAN);
  readers_[of_a ? 0 : 1]
      ->Read(place.batch, rect, reinterpret_cast<std::byte*>(values.data()))
      .IgnoreError();
  for (const int64_t k : ks_) line.push_back(values[k - begin]);
  return line;
}

std::vector<double> SumModel::ValuesOf(const Source& source, const Place& place,
                                       Changes changes) const {
  std::vector<double> values;
  if (source.IsAlongK()) {
    if (std::ssize(lines_) * depth() > kMostKeptValues) lines_.clear();
    const auto [line, is_new] = lines_.try_emplace(
        {&source, BatchIndex(place.batch), place.Line(source.side)});
    if (is_new) line->second = ReadLine(source, place);
    values = line->second;
  } else {
    const bool is_integer =
        source.kind == Source::kStart && !contraction().SumsFloats();
    values = {ValueAt(*source.values, is_integer, place.batch, place.row,
                      place.column)};
  }
  for (const Change& change : changes) {
    if (change.source == &source) change.apply(place, values);
  }
  return values;
}

std::vector<double> SumModel::ScaledLine(Side side, const Place& place,
                                         Changes changes) const {
  std::vector<double> line = ValuesOf(factor(side), place, changes);
  for (const Source& source : sources_) {
    if (source.side != side || source.kind == Source::kFactor ||
        !source.IsAlongK())
      continue;
    const std::vector<double> values = ValuesOf(source, place, changes);
    for (size_t k = 0; k < line.size(); ++k)
      line[k] = source.Multiplies() ? line[k] * values[k] : line[k] + values[k];
  }
  return line;
}

Terms SumModel::TermsOf(const Place& place, Changes changes) const {
  Terms terms = {.a = ScaledLine(Side::kA, place, changes),
                 .b = ScaledLine(Side::kB, place, changes)};
  const auto start = std::ranges::find(sources_, Source::kStart, &Source::kind);
  if (start != sources_.end())
    terms.start = ValuesOf(*start, place, changes)[0];
  return terms;
}

SumModel::Affine SumModel::AffineOf(const Place& place, Changes changes) const {
  Affine affine;
  for (const Source& source : sources_) {
    if (source.kind < Source::kMultiplier) continue;
    const double value = ValuesOf(source, place, changes)[0];
    if (source.Multiplies()) affine.gain *= value;
    affine.shift =
        source.Multiplies() ? affine.shift * value : affine.shift + value;
  }
  return affine;
}

double SumModel::Linear(const Place& place, Changes changes) const {
  const Terms terms = TermsOf(place, changes);
  const Affine affine = AffineOf(place, changes);
  return affine.gain * (terms.start + InnerProduct(terms.a, terms.b)) +
         affine.shift;
}

double SumModel::LinearOfOutput(double output) const {
  if (!std::isfinite(output)) return NAN;
  if (IsInteger(out_type_) && Bits(out_type_) <= 16) {
    const double end = std::ldexp(1, Bits(out_type_) - 1);
    if (output <= -end || output >= end - 1) return NAN;
  }
  for (const EpilogueStep& step : contraction().epilogue.steps) {
    if (step.kind == EpilogueStep::kLeakyRelu && output <= 0)
      return step.slope > 0 ? output / step.slope : NAN;
  }
  return output;
}

Prediction SumModel::Predict(const Place& place, Changes changes) const {
  return PredictFrom(place, TermsOf(place, changes), changes);
}

Prediction SumModel::PredictFrom(const Place& place, const Terms& terms,
                                 Changes changes) const {
  const Contraction& sums = contraction();
  double value = terms.start + InnerProduct(terms.a, terms.b);
  double slack = errors_.Error(terms);
  if (const double rounding =
          StepRounding(sums.a.steps) + StepRounding(sums.b.steps);
      rounding > 0) {
    double squares = 0;
    for (int64_t k = 0; k < terms.size(); ++k)
      squares += terms.a[k] * terms.a[k] * terms.b[k] * terms.b[k];
    slack += 2 * rounding * std::sqrt(squares);
  }
  // The steps' values are the last sources, in the order of the steps.
  auto source = std::ranges::find_if(sources_, [](const Source& any) {
    return any.kind >= Source::kMultiplier;
  });
  for (const EpilogueStep& step : sums.epilogue.steps) {
    const double operand =
        step.values ? ValuesOf(*source++, place, changes)[0] : 0;
    if (sums.MayRound()) slack += Spacing(DataType::kFloat32, value);
    if (step.kind == EpilogueStep::kMultiply) {
      value *= operand;
      slack = slack * std::fabs(operand) + std::fabs(value * step.cut_share);
    } else if (step.kind == EpilogueStep::kAdd) {
      value += operand;
      if (step.slack)
        slack += std::fabs(ValueAt(*step.slack, /*is_integer=*/false,
                                   place.batch, place.row, place.column));
    } else if (step.kind == EpilogueStep::kLeakyRelu) {
      if (value <= 0) value *= step.slope;
    } else if (step.kind == EpilogueStep::kCast) {
      slack += Spacing(step.type, value);
    } else if (step.kind == EpilogueStep::kRoundTo9Bits) {
      value = RoundTo9Bits(static_cast<float>(value));
    }
  }
  value = RoundedTo(out_type_, value, derivation().cast);
  return {.value = value,
          .slack = sums.MayRound() ? slack + Spacing(out_type_, value) : 0};
}

}  // namespace npuref
