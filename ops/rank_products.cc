#include "npuref/ops/rank_products.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/ops/gemm/product.h"
#include "npuref/ops/gemm/unit.h"

namespace npuref {
namespace {

absl::StatusOr<Tensor> FloatMatrix(int64_t rows, int64_t columns) {
  NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                          Layout::Make(DataType::kFloat32, {rows, columns}));
  NPUREF_ASSIGN_OR_RETURN(Tensor matrix, Tensor::Allocate(layout));
  std::ranges::fill(matrix.bytes(), std::byte{0});
  return matrix;
}

float* FloatsOf(Tensor& tensor) {
  return reinterpret_cast<float*>(tensor.bytes().data());
}

// The rank's A or B as float32, with the scales of its rows or its columns
// multiplied in.
absl::StatusOr<Tensor> ScaledOperand(const Contraction& rank, bool is_a) {
  const int64_t rows = is_a ? rank.box.shape[0] : rank.depth();
  const int64_t columns = is_a ? rank.depth() : rank.box.shape[1];
  NPUREF_ASSIGN_OR_RETURN(Tensor matrix, FloatMatrix(rows, columns));
  if (rows * columns == 0) return matrix;
  FactorReader reader(is_a ? rank.a : rank.b, DataType::kFloat32);
  NPUREF_RETURN_IF_ERROR(reader.Read({}, {.rows = rows, .columns = columns},
                                     matrix.bytes().data()));
  std::vector<float> scales(columns);
  for (const EpilogueStep& step : rank.epilogue.steps) {
    if (step.kind != EpilogueStep::kMultiply ||
        is_a != (step.values->rows_per_value() == 1))
      continue;
    for (int64_t row = 0; row < rows; ++row) {
      step.values->Expand({}, row, 0, columns, scales.data());
      float* values = FloatsOf(matrix) + row * columns;
      for (int64_t i = 0; i < columns; ++i) values[i] *= scales[i];
    }
  }
  return matrix;
}

absl::StatusOr<Factors> JoinedAlongK(std::span<const Contraction> ranks,
                                     bool is_a) {
  const Contraction& first = ranks[0];
  const int64_t depth = first.depth() * std::ssize(ranks);
  const Shape shape = is_a ? Shape{first.box.shape[0], depth}
                           : Shape{depth, first.box.shape[1]};
  NPUREF_ASSIGN_OR_RETURN(Tensor joined, FloatMatrix(shape[0], shape[1]));
  int64_t k = 0;
  for (const Contraction& rank : ranks) {
    NPUREF_ASSIGN_OR_RETURN(const Tensor own, ScaledOperand(rank, is_a));
    NPUREF_RETURN_IF_ERROR(
        joined.Paste(own.ref(), is_a ? Shape{0, k} : Shape{k, 0}));
    k += rank.depth();
  }
  return Factors::Owning(std::move(joined), shape);
}

// What a rank gives in float32, with or without its products.
absl::StatusOr<Tensor> UnroundedResult(Contraction rank, bool with_products) {
  if (!with_products) rank.k_end = rank.k_begin;
  std::erase_if(rank.epilogue.steps, [](const EpilogueStep& step) {
    return step.kind == EpilogueStep::kCast;
  });
  rank.out_type = DataType::kFloat32;
  return RunProduct(rank, nullptr);
}

// The sum of all that the ranks add to their products. The cuts of K cover the
// roundings of the products alone. An addend is in a rank's own roundings and
// in each later one, and the slack covers that.
absl::StatusOr<EpilogueStep> AddendsOf(std::span<const Contraction> ranks) {
  const Shape& shape = ranks[0].box.shape;
  const DataType type = ranks[0].out_type;
  const float rounding = std::ldexp(0.5F, -PrecisionOf(type).fraction_bits);
  const auto roundings = static_cast<float>(ranks.size() + 1);
  NPUREF_ASSIGN_OR_RETURN(Tensor total, FloatMatrix(shape[0], shape[1]));
  NPUREF_ASSIGN_OR_RETURN(Tensor slack, FloatMatrix(shape[0], shape[1]));
  for (const Contraction& rank : ranks) {
    NPUREF_ASSIGN_OR_RETURN(Tensor addend,
                            UnroundedResult(rank, /*with_products=*/false));
    for (int64_t i = 0; i < ElementCount(shape); ++i) {
      FloatsOf(total)[i] += FloatsOf(addend)[i];
      FloatsOf(slack)[i] +=
          rounding * roundings * std::fabs(FloatsOf(addend)[i]);
    }
    if (std::ranges::count(rank.epilogue.steps, EpilogueStep::kCast,
                           &EpilogueStep::kind) == 0)
      continue;
    // This rank rounds its result twice.
    NPUREF_ASSIGN_OR_RETURN(Tensor result,
                            UnroundedResult(rank, /*with_products=*/true));
    for (int64_t i = 0; i < ElementCount(shape); ++i)
      FloatsOf(slack)[i] += rounding * std::fabs(FloatsOf(result)[i]);
  }
  EpilogueStep step = {.kind = EpilogueStep::kAdd};
  NPUREF_ASSIGN_OR_RETURN(
      step.values,
      BlockwiseValues::Make(total.ref(), DataType::kFloat32, shape));
  NPUREF_ASSIGN_OR_RETURN(
      step.slack,
      BlockwiseValues::Make(slack.ref(), DataType::kFloat32, shape));
  return step;
}

}  // namespace

absl::StatusOr<Contraction> SumOverRanks(std::span<const Contraction> ranks) {
  const DefaultFloatMode float_mode;
  const Contraction& first = ranks[0];
  NPUREF_ASSIGN_OR_RETURN(Factors a, JoinedAlongK(ranks, /*is_a=*/true));
  NPUREF_ASSIGN_OR_RETURN(Factors b, JoinedAlongK(ranks, /*is_a=*/false));
  Contraction sums = {
      .a = std::move(a),
      .b = std::move(b),
      .box = first.box,
      .k_end = first.depth() * std::ssize(ranks),
      .cuts = {.ranks = std::ssize(ranks), .reduction_type = first.out_type},
      .out_type = first.out_type};
  // A device need not round its weights as we have.
  sums.b.steps.rounded_to = first.b.steps.rounded_to;
  float cut_share = 0;
  bool adds = first.start.has_value();
  for (const Contraction& rank : ranks) {
    for (const EpilogueStep& step : rank.epilogue.steps) {
      adds |= step.kind == EpilogueStep::kAdd;
      cut_share = std::max(cut_share, step.cut_share);
    }
  }
  // Nor need it cut a lone scale, which changes the weights as little.
  if (cut_share > 0) sums.b.steps.rounded_to = DataType::kFloat16;
  if (adds) {
    NPUREF_ASSIGN_OR_RETURN(EpilogueStep step, AddendsOf(ranks));
    sums.epilogue.steps.push_back(std::move(step));
  }
  return sums;
}

}  // namespace npuref
