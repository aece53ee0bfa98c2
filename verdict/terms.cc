#include "npuref/verdict/terms.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "absl/status/statusor.h"
#include "npuref/kernels/cast.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/views.h"
#include "npuref/ops/gemm/blockwise_values.h"
#include "npuref/ops/gemm/factors.h"
#include "npuref/verdict/element.h"
#include "npuref/verdict/residual/error_model.h"
#include "npuref/verdict/residual/lines.h"
#include "npuref/verdict/sum_error.h"

namespace npuref {
namespace {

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

}  // namespace

double Terms::Products(int64_t begin, int64_t end) const {
  double sum = 0;
  for (int64_t k = begin; k < end; ++k) sum += a[k] * b[k];
  return sum;
}

const std::vector<double>& TermReader::Line(Operand operand,
                                            const Shape& place) const {
  const Contraction& products = *derivation_->products;
  const bool of_a = operand == Operand::kA;
  const int64_t index = of_a ? place[place.size() - 2] : place.back();
  const Shape batch = BatchOf(place);
  std::vector<int64_t> key(batch.begin(), batch.end());
  key.push_back(index);
  const auto [line, added] = (of_a ? rows_ : columns_).try_emplace(key);
  if (!added) return line->second;

  const int64_t begin = products.k_begin;
  const int64_t depth = products.depth();
  const absl::StatusOr<FloatMatrix> factors =
      of_a ? ScaledFactors(products.a, batch, {index, begin, 1, depth})
           : ScaledFactors(products.b, batch, {begin, index, depth, 1});
  for (int64_t k = 0; k < depth; ++k) {
    // Want of memory costs a sample, and no verdict.
    if (!products.a.IsPadding(begin + k))
      line->second.push_back(factors.ok() ? factors->Row(0)[k] : 0);
  }
  return line->second;
}

Terms TermReader::ProductTerms(const Shape& coordinate, int64_t first) const {
  const Contraction& products = *derivation_->products;
  const Shape place = products.PlaceOf(coordinate);
  const std::vector<double>& row = Line(Operand::kA, place);
  const std::vector<double>& column = Line(Operand::kB, place);
  Terms terms = {.a = {row.begin() + first, row.end()},
                 .b = {column.begin() + first, column.end()}};
  if (products.start) {
    std::byte start[4];
    products.start->Expand(BatchOf(place), 0, place.back(), 1, start);
    terms.start = ElementNumber(products.sum_type, start, 0);
  }
  return terms;
}

Terms TermReader::At(const Shape& coordinate, int64_t first) const {
  if (derivation_->products) return ProductTerms(coordinate, first);
  Shape whole = coordinate;
  for (int axis = 0; axis < whole.size(); ++axis)
    whole[axis] += derivation_->box.offset[axis];
  Terms terms;
  for (const TensorRef& operand : derivation_->operands) {
    if (!derivation_->over_ranks) {
      terms.a.push_back(Broadcast(operand, whole));
      continue;
    }
    for (int64_t rank = 0; rank < operand.layout.shape()[0]; ++rank) {
      const Layout own = Indexed(operand.layout, {rank});
      terms.a.push_back(Broadcast({own, operand.bytes}, whole));
    }
  }
  terms.b.assign(terms.a.size(), 1);
  return terms;
}

double TermReader::Scaled(const Shape& coordinate, double sum) const {
  if (!derivation_->products) return sum;
  const Contraction& products = *derivation_->products;
  const Epilogue& epilogue = products.epilogue;
  const DataType type =
      epilogue.NeedsFloat32() ? products.sum_type : DataType::kFloat64;
  alignas(double) std::byte value[sizeof(double)];
  CastElements({DataType::kFloat64, type}, reinterpret_cast<std::byte*>(&sum),
               1, value);
  const Shape place = products.PlaceOf(coordinate);
  float scratch = 0;
  epilogue.Apply(BatchOf(place), place[place.size() - 2], place.back(), 1, type,
                 value, &scratch);
  return ElementNumber(epilogue.ResultType(type), value, 0);
}

double TermReader::Output(const Shape& coordinate, double sum, DataType type,
                          CastOptions cast) const {
  const double value = Scaled(coordinate, sum);
  const bool whole =
      IsInteger(derivation_->input_type()) && !derivation_->MayRound();
  if (!whole || !IsInteger(type) || !(std::fabs(value) < 0x1p62))
    return RoundedTo(type, value, cast);
  const auto integer = static_cast<int64_t>(value);
  std::byte element[8] = {};
  CastElements({DataType::kInt64, type, cast},
               reinterpret_cast<const std::byte*>(&integer), 1, element);
  return ElementNumber(type, element, 0);
}

double TermReader::Error(const Terms& terms, bool worst) const {
  const DataType type = derivation_->input_type();
  const bool reduces_floats = derivation_->over_ranks && IsFloat(type);
  if (!derivation_->SumsFloats() && !reduces_floats) return 0;
  const double least =
      reduces_floats
          ? 0
          : std::ldexp(1, derivation_->products->arithmetic.a.min_exponent);
  double weights = std::fabs(terms.start);
  double squares = weights * weights;
  for (int64_t k = 0; k < terms.size(); ++k) {
    const double product =
        WeightOf(terms.a[k], least) * WeightOf(terms.b[k], least);
    weights += product;
    squares += product * product;
  }
  if (reduces_floats)
    return static_cast<double>(terms.size()) * Spacing(type, weights) / 2;
  const SumError error = SumError::Of(*derivation_->products);
  return worst ? error.Worst(weights)
               : error.Likely(weights, squares, terms.Sum());
}

}  // namespace npuref
