#include "npuref/verdict/terms.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "npuref/base/status.h"
#include "npuref/base/tensor_view.h"
#include "npuref/kernels/cast.h"
#include "npuref/layout/binding.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/layout_internals.h"
#include "npuref/ops/conv2d.h"
#include "npuref/ops/grid.h"
#include "npuref/ops/unit.h"
#include "npuref/verdict/element.h"
#include "npuref/verdict/sum_error.h"

namespace npuref {
namespace {

// Empty if memory is short, which costs a sample and no verdict.
std::vector<double> Doubles(const absl::StatusOr<Tensor>& plain) {
  if (!plain.ok()) return {};
  std::vector<double> numbers(ElementCount(plain->layout().shape()));
  CastElements({plain->layout().type(), DataType::kFloat64},
               plain->bytes().data(), std::ssize(numbers),
               reinterpret_cast<std::byte*>(numbers.data()));
  return numbers;
}

std::vector<double> Doubles(const Layout& layout, Bytes bytes,
                            const Slice& box) {
  return Doubles(
      ToPlain({LayoutInternals::Window(layout, box.offset, box.shape), bytes},
              DataType::kFloat64));
}

// The element that broadcasts to `coordinate`.
double Broadcast(const TensorRef& tensor, const Shape& coordinate) {
  const Shape& shape = tensor.layout.shape();
  Shape own;
  for (int axis = 0; axis < shape.size(); ++axis)
    own.push_back(shape[axis] == 1
                      ? 0
                      : coordinate[coordinate.size() - shape.size() + axis]);
  return ElementNumber(tensor.layout.type(), tensor.bytes,
                       tensor.layout.Offset(own).value_or(0));
}

Shape BatchOf(Shape coordinate) {
  coordinate.pop_back();
  coordinate.pop_back();
  return coordinate;
}

}  // namespace

double Terms::Products(int64_t begin, int64_t end) const {
  double sum = 0;
  for (int64_t k = begin; k < end; ++k) sum += a[k] * b[k];
  return sum;
}

absl::StatusOr<Tensor> Factors(const MatMulProblem::Operand& operand,
                               const Slice& box,
                               std::optional<int> weights_from) {
  NPUREF_ASSIGN_OR_RETURN(const TensorRef window, Window(operand.tensor, box));
  NPUREF_ASSIGN_OR_RETURN(Tensor plain, ToPlain(window, DataType::kFloat32));
  const int last = box.shape.size() - 1;
  const int64_t columns = box.shape[last];
  std::vector<float> scratch(columns);
  auto* values = reinterpret_cast<float*>(plain.bytes().data());
  const auto least =
      static_cast<float>(std::ldexp(1, weights_from.value_or(0)));
  for (int64_t first = 0; first < ElementCount(box.shape);
       first += columns, values += columns) {
    Shape at = Unravel(first, box.shape);
    for (int axis = 0; axis <= last; ++axis) at[axis] += box.offset[axis];
    operand.steps.Apply(BatchOf(at), {at[last - 1], at[last], 1, columns},
                        columns, values, scratch.data());
    for (int64_t i = 0; weights_from && i < columns; ++i)
      values[i] = WeightOf(values[i], least);
    if (!operand.block_scale) continue;
    operand.block_scale->Expand(BatchOf(at), at[last - 1], at[last], columns,
                                scratch.data());
    for (int64_t i = 0; i < columns; ++i)
      values[i] *= weights_from ? std::fabs(scratch[i]) : scratch[i];
  }
  return plain;
}

absl::StatusOr<TermReader> TermReader::Make(const Computation& computation) {
  TermReader reader(computation);
  if (computation.kind == Computation::kMatMul) {
    NPUREF_ASSIGN_OR_RETURN(
        reader.problem_,
        MatMulProblem::Make(computation.operands[0], computation.operands[1],
                            computation.options));
  }
  return reader;
}

const std::vector<double>& TermReader::Line(int side,
                                            const Shape& coordinate) const {
  const MatMulProblem::Operand& operand = side == 0 ? problem_->a : problem_->b;
  const Shape& shape = operand.tensor.layout.shape();
  Slice box = {BroadcastIndex(BatchOf(coordinate), shape),
               Shape(shape.size(), 1)};
  box.offset.push_back(side == 0 ? coordinate[coordinate.size() - 2] : 0);
  box.offset.push_back(side == 0 ? 0 : coordinate.back());
  box.shape[shape.size() - 1 - side] = problem_->depth();
  const auto [line, added] =
      lines_[side].try_emplace({box.offset.begin(), box.offset.end()});
  if (added) {
    line->second = Doubles(Factors(operand, box));
    line->second.resize(problem_->depth());
  }
  return line->second;
}

Terms TermReader::ConvTerms(const Shape& coordinate) const {
  const TensorRef& x = computation_.operands[0];
  const TensorRef& filter = computation_.operands[1];
  const Conv2DOptions& window = computation_.window;
  const Layout image = LayoutInternals::AsNchw(x.layout);
  const Layout taps = LayoutInternals::AsNchw(filter.layout);
  const Shape& size = taps.shape();
  Shape at;
  for (const char letter : {'N', 'C', 'H', 'W'})
    at.push_back(coordinate[LayoutInternals::AxisOf(x.layout, letter)]);
  Slice under = {{at[0], at[1] / (size[0] / window.groups) * size[1]},
                 {1, size[1]}};
  for (const int i : {0, 1}) {
    under.offset.push_back(at[2 + i] * window.strides[i] - window.pads[2 * i]);
    under.shape.push_back((size[2 + i] - 1) * window.dilations[i] + 1);
  }
  const Slice inside = under.Overlap(Slice::All(image.shape()));
  const std::vector<double> patch = ElementCount(inside.shape) > 0
                                        ? Doubles(image, x.bytes, inside)
                                        : std::vector<double>();
  const std::vector<double> weights = Doubles(
      taps, filter.bytes, {{at[1], 0, 0, 0}, {1, size[1], size[2], size[3]}});
  Terms terms;
  if (const std::optional<TensorRef>& bias = computation_.options.bias)
    terms.start = Broadcast(*bias, {at[0], at[2], at[3], at[1]});
  const int64_t c0 = DefaultC0(x.layout.type());
  const int64_t area = size[2] * size[3];
  for (int64_t block = 0; block < size[1] && !weights.empty(); block += c0) {
    for (int64_t tap = 0; tap < area; ++tap) {
      const int64_t h = under.offset[2] + tap / size[3] * window.dilations[0] -
                        inside.offset[2];
      const int64_t w = under.offset[3] + tap % size[3] * window.dilations[1] -
                        inside.offset[3];
      const bool seen = !patch.empty() && h >= 0 && h < inside.shape[2] &&
                        w >= 0 && w < inside.shape[3];
      for (int64_t c = block; c < std::min(size[1], block + c0); ++c) {
        terms.a.push_back(
            seen ? patch[(c * inside.shape[2] + h) * inside.shape[3] + w] : 0);
        terms.b.push_back(weights[c * area + tap]);
      }
    }
  }
  return terms;
}

Terms TermReader::At(const Shape& coordinate, int64_t first) const {
  if (computation_.kind == Computation::kConv2D) return ConvTerms(coordinate);
  Terms terms;
  if (problem_) {
    const std::vector<double>& row = Line(0, coordinate);
    const std::vector<double>& column = Line(1, coordinate);
    terms = {{row.begin() + first, row.end()},
             {column.begin() + first, column.end()}};
    if (problem_->start)
      terms.start = Broadcast(*computation_.options.bias, coordinate);
    return terms;
  }
  for (const TensorRef& operand : computation_.operands) {
    if (computation_.kind != Computation::kSum)
      terms.a.push_back(Broadcast(operand, coordinate));
    for (int64_t rank = 0; computation_.kind == Computation::kSum &&
                           rank < operand.layout.shape()[0];
         ++rank)
      terms.a.push_back(Broadcast(
          {LayoutInternals::At(operand.layout, {rank}), operand.bytes},
          coordinate));
  }
  terms.b.assign(terms.a.size(), 1);
  return terms;
}

double TermReader::Scaled(const Shape& coordinate, double sum) const {
  if (problem_ && problem_->epilogue.NeedsFloat32()) {
    std::byte value[4];
    float scratch = 0;
    CastElements({DataType::kFloat64, problem_->sum_type},
                 reinterpret_cast<std::byte*>(&sum), 1, value);
    problem_->epilogue.Apply(
        BatchOf(coordinate), coordinate[coordinate.size() - 2],
        coordinate.back(), 1, problem_->sum_type, value, &scratch);
    sum = ElementNumber(DataType::kFloat32, value, 0);
  }
  if (sum < 0 && computation_.options.relu) return 0;
  return sum < 0 && computation_.slope ? sum * *computation_.slope : sum;
}

double TermReader::Output(const Shape& coordinate, double sum, DataType type,
                          CastOptions cast) const {
  const double value = Scaled(coordinate, sum);
  const bool whole = IsInteger(computation_.operands[0].layout.type()) &&
                     !(problem_ && problem_->epilogue.NeedsFloat32());
  if (!whole || !IsInteger(type) || !(std::fabs(value) < 0x1p62))
    return RoundedTo(type, value, cast);
  const auto integer = static_cast<int64_t>(value);
  std::byte element[8] = {};
  CastElements({DataType::kInt64, type, cast},
               reinterpret_cast<const std::byte*>(&integer), 1, element);
  return ElementNumber(type, element, 0);
}

double TermReader::Error(const Terms& terms, bool worst) const {
  const DataType type = computation_.operands[0].layout.type();
  const bool float_sum =
      computation_.kind == Computation::kSum && IsFloat(type);
  if (!computation_.SumsFloats() && !float_sum) return 0;
  const double least =
      float_sum ? 0 : std::ldexp(1, PrecisionOf(type).min_exponent);
  double weights = std::fabs(terms.start);
  double squares = weights * weights;
  for (int64_t k = 0; k < terms.size(); ++k) {
    const double product =
        WeightOf(terms.a[k], least) * WeightOf(terms.b[k], least);
    weights += product;
    squares += product * product;
  }
  if (float_sum)
    return static_cast<double>(terms.size()) * Spacing(type, weights) / 2;
  const SumError error = SumError::Of(computation_, terms.size());
  return worst ? error.Worst(weights)
               : error.Likely(weights, squares, terms.Sum());
}

}  // namespace npuref
