#include "npuref/verdict/residual/lines.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <utility>
#include <vector>

#include "npuref/base/status.h"
#include "npuref/kernels/widest.h"
#include "npuref/layout/program.h"
#include "npuref/layout/views.h"
#include "npuref/ops/gemm/factors.h"
#include "npuref/ops/gemm/product.h"

namespace npuref {
namespace {

void ZeroNonFinite(FloatMatrix& matrix) {
  float* values = matrix.Row(0);
  const int64_t count = matrix.rows() * matrix.columns();
  WithWidestVectors([=]() NPUREF_INLINED {
    for (int64_t i = 0; i < count; ++i)
      values[i] = std::fabs(values[i]) <= FLT_MAX ? values[i] : 0;
  });
}

// Gives the values a mean of 0 and a norm of 1. Returns false, and leaves
// zeros, if they are all alike.
bool Standardise(float* values, int64_t count) {
  const double norm = NormOf(values, count);
  const double mean =
      std::accumulate(values, values + count, 0.0) / static_cast<double>(count);
  for (int64_t k = 0; k < count; ++k)
    values[k] = static_cast<float>(values[k] - mean);
  const double spread = NormOf(values, count);
  const bool varies = spread > 0x1p-20 * norm;
  const double scale = varies ? 1 / spread : 0;
  for (int64_t k = 0; k < count; ++k)
    values[k] = static_cast<float>(values[k] * scale);
  return varies;
}

}  // namespace

absl::StatusOr<FloatMatrix> FloatMatrix::Allocate(int64_t rows,
                                                  int64_t columns) {
  FloatMatrix matrix;
  NPUREF_RETURN_IF_ERROR(CheckShape({rows, columns}));
  NPUREF_ASSIGN_OR_RETURN(matrix.memory_, Buffer::Allocate(4 * rows * columns));
  matrix.rows_ = rows;
  matrix.columns_ = columns;
  return matrix;
}

TensorRef FloatMatrix::Columns(int64_t first, int64_t count) const {
  // Allocate has checked the shape.
  const Layout whole = *Layout::Make(DataType::kFloat32, {rows_, columns_});
  return {.layout = UncheckedSlice(whole, {0, first}, {rows_, count}),
          .bytes = memory_.bytes()};
}

TensorRef Transposed(const TensorRef& matrix) {
  return {.layout = matrix.layout.Transposed(), .bytes = matrix.bytes};
}

absl::StatusOr<FloatMatrix> ProductOf(const TensorRef& a, const TensorRef& b) {
  const Shape shape = {a.layout.shape()[0], b.layout.shape()[1]};
  NPUREF_ASSIGN_OR_RETURN(FloatMatrix product,
                          FloatMatrix::Allocate(shape[0], shape[1]));
  const Contraction contraction = {.a = {.source = a},
                                   .b = {.source = b},
                                   .box = Slice::All(shape),
                                   .k_end = a.layout.shape()[1]};
  NPUREF_RETURN_IF_ERROR(
      RunProduct(contraction, product.ref().layout,
                 reinterpret_cast<std::byte*>(product.Row(0)), nullptr));
  return product;
}

absl::StatusOr<FloatMatrix> ScaledFactors(const Factors& factors,
                                          const Shape& batch,
                                          const Rect& rect) {
  NPUREF_ASSIGN_OR_RETURN(FloatMatrix matrix,
                          FloatMatrix::Allocate(rect.rows, rect.columns));
  if (rect.rows == 0 || rect.columns == 0) return matrix;
  NPUREF_RETURN_IF_ERROR(
      FactorReader(factors, DataType::kFloat32)
          .Read(batch, rect, reinterpret_cast<std::byte*>(matrix.Row(0))));
  if (!factors.block_scale) return matrix;
  std::vector<float> scales(rect.columns);
  for (int64_t i = 0; i < rect.rows; ++i) {
    factors.block_scale->Expand(batch, rect.row + i, rect.column, rect.columns,
                                scales.data());
    for (int64_t j = 0; j < rect.columns; ++j) matrix.Row(i)[j] *= scales[j];
  }
  return matrix;
}

absl::StatusOr<Lines> Lines::Of(const Contraction& contraction,
                                const Shape& batch, const Rect& rect) {
  const int64_t begin = contraction.k_begin;
  const int64_t depth = contraction.depth();
  Lines lines;
  NPUREF_ASSIGN_OR_RETURN(
      lines.of_a,
      ScaledFactors(contraction.a, batch, {rect.row, begin, rect.rows, depth}));
  NPUREF_ASSIGN_OR_RETURN(
      const FloatMatrix columns,
      ScaledFactors(contraction.b, batch,
                    {begin, rect.column, depth, rect.columns}));
  NPUREF_ASSIGN_OR_RETURN(lines.of_b,
                          FloatMatrix::Allocate(rect.columns, depth));
  const TensorRef turned = Transposed(columns.ref());
  NPUREF_ASSIGN_OR_RETURN(
      const Program turn,
      Program::Make(turned.layout, lines.of_b.ref().layout));
  turn.Run(turned.bytes, reinterpret_cast<std::byte*>(lines.of_b.Row(0)));
  ZeroNonFinite(lines.of_a);
  ZeroNonFinite(lines.of_b);
  return lines;
}

double NormOf(const float* values, int64_t count) {
  // A fixed number of running sums gives the same bits on every target.
  constexpr int64_t kLanes = 16;
  double squares[kLanes] = {};
  WithWidestVectors([&]() NPUREF_INLINED {
    int64_t k = 0;
    for (; k + kLanes <= count; k += kLanes) {
      for (int64_t lane = 0; lane < kLanes; ++lane)
        squares[lane] += double{values[k + lane]} * values[k + lane];
    }
    for (; k < count; ++k) squares[0] += double{values[k]} * values[k];
  });
  return std::sqrt(std::accumulate(squares, squares + kLanes, 0.0));
}

// n lines count as n^2 over the sum of their squared correlations.
absl::StatusOr<double> IndependentShare(
    std::span<const FloatMatrix* const> matrices) {
  constexpr int64_t kMostLines = 128;
  constexpr int64_t kMostValues = 512;
  const int64_t lines = std::min(matrices[0]->rows(), kMostLines);
  const int64_t depth = matrices[0]->columns();
  const int64_t all_values = std::ssize(matrices) * depth;
  const int64_t count = std::min(all_values, kMostValues);
  if (count == 0) return 0;
  NPUREF_ASSIGN_OR_RETURN(FloatMatrix standard,
                          FloatMatrix::Allocate(lines, count));
  std::vector<std::pair<const FloatMatrix*, int64_t>> places;
  for (int64_t n = 0; n < count; ++n) {
    const int64_t place = n * all_values / count;
    places.emplace_back(matrices[place / depth], place % depth);
  }
  int64_t varying = 0;
  for (int64_t line = 0; line < lines; ++line) {
    float* values = standard.Row(line);
    for (const auto& [matrix, k] : places) *values++ = matrix->Row(line)[k];
    varying += Standardise(standard.Row(line), count) ? 1 : 0;
  }
  NPUREF_ASSIGN_OR_RETURN(
      const FloatMatrix correlations,
      ProductOf(standard.ref(), Transposed(standard.ref())));
  const double norm = NormOf(correlations.Row(0), lines * lines);
  const auto alike = static_cast<double>(lines - varying);
  return static_cast<double>(lines) / (norm * norm + alike * alike);
}

}  // namespace npuref
