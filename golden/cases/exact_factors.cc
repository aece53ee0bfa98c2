#include "npuref/golden/cases/exact_factors.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/golden/values/random_tensor.h"
#include "npuref/layout/views.h"

namespace npuref {
namespace {

constexpr int64_t kTile = 16;
// Float32 factors stay within tf32, which a device may narrow them to.
constexpr int64_t kLargestFactor = 2048;

constexpr char kRaggedWarning[] =
    "these exact sums are so sparse that the smaller tiles at the output's "
    "edge "
    "do not use every k";

// The lines in the smallest tile along an axis.
int64_t EdgeTile(int64_t extent) { return (extent + kTile - 1) % kTile + 1; }

// The largest sizes of the two factors, if one product may have `room`.
struct FactorSizes {
  static FactorSizes Within(int64_t room, int64_t a_most, int64_t b_most) {
    a_most = std::clamp<int64_t>(a_most, 1, kLargestFactor);
    b_most = std::clamp<int64_t>(b_most, 1, kLargestFactor);
    const auto root =
        static_cast<int64_t>(std::sqrt(static_cast<double>(room)));
    const int64_t b = std::min(b_most, room / std::min(a_most, root));
    return {.a = std::min(a_most, room / b), .b = b};
  }

  int64_t a;
  int64_t b;
};

// Counts up by 1 from each index to the next within a period, and from each
// period to the next.
int64_t Diagonal(int64_t index, int64_t period) {
  return index % period + index / period;
}

// Which factors of a MatMul are not zero. Each pair of a row and a column meets
// at one k in every `rows` times `columns`.
struct Sparsity {
  bool HasA(int64_t row, int64_t k) const { return row % rows == k % rows; }
  bool HasB(int64_t k, int64_t column) const {
    return column % columns == Diagonal(k, rows) % columns;
  }
  bool HasDy(int64_t row, int64_t column) const {
    return (Diagonal(row, rows) + Diagonal(column, columns)) % dy == 0;
  }

  // The periods of A along M, of B along N, and of dY along both.
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t dy = 1;
  // The products from this k on cancel those from k = 0 on, one for one. They
  // add nothing to the larger of the positive and the negative total.
  int64_t mirror = kMaxElements;
  // Whether a tile at the edge is smaller than a period.
  bool is_ragged = false;
};

// The sums of a MatMul, and of its gradients.
struct MatMulSizes {
  int64_t m;
  int64_t k;
  int64_t n;
  // How many matrices of dY are summed into one of dA, and of dB.
  int64_t da_batches;
  int64_t db_batches;
};

// The terms in a gradient's sum over `extent`, for a factor of this period.
int64_t GradientTerms(int64_t batches, int64_t extent, int64_t period,
                      const Sparsity& sparsity) {
  const int64_t terms = CeilDiv(CeilDiv(extent, period), sparsity.dy);
  return std::max<int64_t>(CappedProduct(batches, terms), 1);
}

// Fills in the rest of a sparsity with these periods, or names the sums that
// it cannot keep exact.
absl::Status Complete(const ExactMatMul& problem, const MatMulSizes& sizes,
                      Sparsity& sparsity) {
  const int64_t period = sparsity.rows * sparsity.columns;
  const int64_t terms = CeilDiv(sizes.k, period);
  const int64_t most = problem.limit.most;
  // An eighth of the terms stays uncancelled, or the output would be zeros.
  if (most < 1 || terms > 2 * most - CeilDiv(most, 8))
    return problem.limit.TooSmallFor(sizes.k);
  if (terms > most) sparsity.mirror = most * period;
  sparsity.is_ragged =
      sparsity.rows > EdgeTile(sizes.m) || sparsity.columns > EdgeTile(sizes.n);
  if (!problem.backward) return absl::OkStatus();
  // A tile of dA then has every column of B. A tile of dB has every row of A.
  sparsity.is_ragged |=
      sparsity.columns > sparsity.rows || sparsity.rows > EdgeTile(sizes.k);
  const auto& [dy, da, db] = *problem.backward;
  if (GradientTerms(sizes.da_batches, sizes.n, sparsity.columns, sparsity) >
      da.most)
    return da.TooSmallFor(sizes.da_batches * sizes.n);
  if (GradientTerms(sizes.db_batches, sizes.m, sparsity.rows, sparsity) >
      db.most)
    return db.TooSmallFor(sizes.db_batches * sizes.m);
  return absl::OkStatus();
}

// Of those that fit: one that leaves no tile out, then one that needs no
// cancelling, then the densest, and then the most even.
absl::StatusOr<Sparsity> BestSparsity(const ExactMatMul& problem,
                                      const MatMulSizes& sizes) {
  const auto badness = [](const Sparsity& s) {
    return std::tuple(s.is_ragged, s.mirror != kMaxElements,
                      s.rows * s.columns * s.dy, std::abs(s.rows - s.columns));
  };
  std::optional<Sparsity> best;
  absl::Status last_misfit;
  for (int64_t rows = 1; rows <= std::clamp<int64_t>(sizes.m, 1, kTile);
       ++rows) {
    for (int64_t columns = 1; columns <= std::clamp<int64_t>(sizes.n, 1, kTile);
         ++columns) {
      const int64_t most_dy = problem.backward ? std::min(rows, columns) : 1;
      for (int64_t dy = 1; dy <= most_dy; ++dy) {
        Sparsity sparsity = {.rows = rows, .columns = columns, .dy = dy};
        last_misfit = Complete(problem, sizes, sparsity);
        if (last_misfit.ok() && (!best || badness(sparsity) < badness(*best)))
          best = sparsity;
      }
    }
  }
  if (!best) return last_misfit;
  return *best;
}

// One operand of a MatMul, by its logical coordinates.
struct OperandFormula {
  double operator()(Shape at, ElementWords& words) const {
    // A vector is one column, or one row that is stored as a column.
    if (at.size() == 1) at.push_back(0);
    const int k_axis = at.size() - (k_is_last ? 1 : 2);
    const int64_t line = at[at.size() - (k_is_last ? 2 : 1)];
    const int64_t k = at[k_axis];
    if (!(is_a ? sparsity.HasA(line, k) : sparsity.HasB(k, line))) return 0;
    double sign = 1;
    if (k >= sparsity.mirror) {
      at[k_axis] -= sparsity.mirror;
      // Both operands change sign at random, and B once more.
      const bool flips = (*mirror_flips)[at[k_axis]];
      sign = flips == is_a ? -1 : 1;
    }
    return sign * SignedValue(words.At(at), most, line + at[k_axis]);
  }

  bool is_a;
  bool k_is_last;
  int64_t most;
  Sparsity sparsity;
  std::shared_ptr<const std::vector<bool>> mirror_flips;
};

std::shared_ptr<const std::vector<bool>> MirrorFlips(uint64_t seed,
                                                     int64_t count) {
  auto flips = std::make_shared<std::vector<bool>>();
  // No input has an empty name.
  ElementWords words(StreamKey(seed, ""), {count});
  for (int64_t k = 0; k < count; ++k) flips->push_back(words.At({k}) % 2 != 0);
  return flips;
}

// -1, 0 or 1, by the coordinate within the tensor of offsets.
double WeightOffset(const Shape& at) {
  return static_cast<double>(
      std::accumulate(at.begin(), at.end(), int64_t{0}) % 3 - 1);
}

// Integer weights that the offsets turn into the values of `dequantised`.
ValueFormula LessOffsets(ValueFormula dequantised, const ExactMatMul& problem) {
  const Shape weights = problem.shapes.b;
  Shape offsets = *problem.b_offset->tensor->shape;
  // A vector has a value for each column, however B is stored.
  if (problem.is_stacked && offsets.size() == 2)
    offsets = problem.shapes.transpose_b ? Shape{offsets[0], offsets[1], 1}
                                         : Shape{offsets[0], 1, offsets[1]};
  const bool is_along_rows = offsets.size() == 1 && problem.shapes.transpose_b;
  const int skipped = weights.size() - offsets.size() - (is_along_rows ? 1 : 0);
  return [=, group = problem.group_size](Shape at, ElementWords& words) {
    Shape own = offsets;
    for (int axis = 0; axis < own.size(); ++axis) {
      const int64_t index = at[skipped + axis];
      const bool is_whole = offsets[axis] == weights[skipped + axis];
      own[axis] = is_whole ? index : std::min(index / group, offsets[axis] - 1);
    }
    return dequantised(at, words) - WeightOffset(own);
  };
}

int64_t BatchesOf(const Shape& matrices) {
  return std::max<int64_t>(ElementCount(BatchOf(matrices)), 1);
}

}  // namespace

absl::Status ExactMatMul::Draw(uint64_t seed, Warnings& warnings) const {
  NPUREF_ASSIGN_OR_RETURN(const Shape result, shapes.ResultShape());
  NPUREF_RETURN_IF_ERROR(CheckShape(result));
  const MatMulSizes sizes = {
      .m = result[result.size() - 2],
      .k = shapes.a[shapes.a.size() - (shapes.transpose_a ? 2 : 1)],
      .n = result.back(),
      .da_batches = BatchesOf(result) / BatchesOf(shapes.a),
      .db_batches = BatchesOf(result) / BatchesOf(shapes.b)};
  NPUREF_ASSIGN_OR_RETURN(const Sparsity sparsity, BestSparsity(*this, sizes));
  if (sparsity.is_ragged) warnings.emplace_back(kRaggedWarning);

  const int64_t terms = std::clamp<int64_t>(
      CeilDiv(sizes.k, sparsity.rows * sparsity.columns), 1, limit.most);
  int64_t a_most = a.most;
  int64_t b_most = b.most - (b_offset ? 1 : 0);
  if (backward) {
    const int64_t da_room =
        backward->da.most /
        GradientTerms(sizes.da_batches, sizes.n, sparsity.columns, sparsity);
    const int64_t db_room =
        backward->db.most /
        GradientTerms(sizes.db_batches, sizes.m, sparsity.rows, sparsity);
    const int64_t dy_most =
        FactorSizes::Within(std::min(da_room, db_room), backward->dy.most,
                            kLargestFactor)
            .a;
    b_most = std::min(b_most, da_room / dy_most);
    a_most = std::min(a_most, db_room / dy_most);
    if (*backward->dy.tensor->shape != result)
      return Invalid("the gradient's shape is not the result's");
    backward->dy.tensor->formula = [=](Shape at, ElementWords& words) {
      const int64_t row = at[at.size() - 2];
      if (!sparsity.HasDy(row, at.back())) return 0.0;
      return SignedValue(words.At(at), dy_most, row + at.back());
    };
  }
  const FactorSizes most =
      FactorSizes::Within(limit.most / terms, a_most, b_most);
  const auto flips = MirrorFlips(seed, sizes.k - sparsity.mirror);
  a.tensor->formula = OperandFormula{.is_a = true,
                                     .k_is_last = !shapes.transpose_a,
                                     .most = most.a,
                                     .sparsity = sparsity,
                                     .mirror_flips = flips};
  b.tensor->formula = OperandFormula{.is_a = false,
                                     .k_is_last = shapes.transpose_b,
                                     .most = most.b,
                                     .sparsity = sparsity,
                                     .mirror_flips = flips};
  if (!b_offset) return absl::OkStatus();
  if (b_offset->tensor->shape->size() > shapes.b.size())
    return Invalid("b_offset has more axes than B");
  b.tensor->formula = LessOffsets(b.tensor->formula, *this);
  b_offset->tensor->formula = [](const Shape& at, ElementWords&) {
    return WeightOffset(at);
  };
  return absl::OkStatus();
}

// The filter uses each k in one output channel out of every few. If that is not
// sparse enough, x uses each channel at one pixel in every few along W.
absl::Status ExactConvolution::Draw(Warnings& warnings) const {
  NPUREF_ASSIGN_OR_RETURN(const Shape output, geometry.OutputShape());
  const int64_t channels = std::max<int64_t>(geometry.group_channels(), 1);
  const int64_t outputs = std::max<int64_t>(geometry.group_outputs(), 1);
  const auto terms_with = [&](int64_t pixels, int64_t columns) {
    return std::max<int64_t>(
        CeilDiv(geometry.taps() * CeilDiv(channels, pixels), columns), 1);
  };
  // Any 16 pixels in a row-major run have 8 neighbours in one row, or a whole
  // row.
  const int64_t most_pixels = std::clamp<int64_t>(output.back(), 1, kTile / 2);
  // By whether it is ragged, and then by its two periods.
  std::optional<std::tuple<bool, int64_t, int64_t>> best;
  for (int64_t pixels = 1; pixels <= most_pixels; ++pixels) {
    if (std::gcd(pixels, geometry.strides.back()) != 1) continue;
    for (int64_t columns = 1; columns <= std::min(outputs, kTile); ++columns) {
      const bool is_ragged = columns > EdgeTile(outputs) ||
                             pixels > EdgeTile(ElementCount(output) /
                                               std::max<int64_t>(output[1], 1));
      const std::tuple candidate(is_ragged, pixels, columns);
      if (terms_with(pixels, columns) <= limit.most &&
          (!best || candidate < *best))
        best = candidate;
    }
  }
  if (!best) return limit.TooSmallFor(channels * geometry.taps());
  const auto [is_ragged, pixels, columns] = *best;
  if (is_ragged) warnings.emplace_back(kRaggedWarning);
  const FactorSizes most = FactorSizes::Within(
      limit.most / terms_with(pixels, columns), x.most, filter.most);

  const auto sum_of = [](const Shape& at) {
    return std::accumulate(at.begin(), at.end(), int64_t{0});
  };
  x.tensor->formula = [=, order = axes.x](Shape at, ElementWords& words) {
    const auto along = [&](int axis) {
      return at[static_cast<int>(order[axis])];
    };
    if ((along(order.size() - 1) + along(1) % channels) % pixels != 0)
      return 0.0;
    return SignedValue(words.At(at), most.a, sum_of(at));
  };
  filter.tensor->formula = [=, order = axes.filter, extents = geometry.filter](
                               Shape at, ElementWords& words) {
    const auto along = [&](int axis) {
      return at[static_cast<int>(order[axis])];
    };
    int64_t tap = 0;
    for (int axis = ConvGeometry::kFirstSpatialAxis; axis < order.size();
         ++axis)
      tap = tap * extents[axis] + along(axis);
    const int64_t term = tap * CeilDiv(channels, pixels) + along(1) / pixels;
    if (along(0) % outputs % columns != term % columns) return 0.0;
    return SignedValue(words.At(at), most.b, sum_of(at));
  };
  return absl::OkStatus();
}

}  // namespace npuref
