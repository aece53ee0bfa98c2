#include "npuref/verdict/residual/sample.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstddef>
#include <utility>

#include "npuref/base/status.h"
#include "npuref/kernels/widest.h"
#include "npuref/ops/gemm/block_mover.h"

namespace npuref {
namespace {

// So many outputs show a product that is a tenth of their noise.
constexpr int64_t kSampleOutputs = 16384;
constexpr int64_t kPatchOutputs = kSampleOutputs / 2;
constexpr int64_t kPatchRows = 64;
constexpr int64_t kMostPatches = 64;

// The most lines of one operand that the patches hold together. A long K allows
// fewer, to bound time and memory.
int64_t MostLines(int64_t depth) {
  return std::clamp<int64_t>((1 << 23) / std::max<int64_t>(depth, 1), 256,
                             1024);
}

// The size of equal parts of at most `most`. A few lines may be left over.
int64_t EqualPart(int64_t extent, int64_t most) {
  return extent / CeilDiv(extent, most);
}

// Scales each line to a norm of 1, and gives the factors that did it.
std::vector<double> Normalise(FloatMatrix& lines) {
  std::vector<double> scales;
  const int64_t depth = lines.columns();
  for (int64_t i = 0; i < lines.rows(); ++i) {
    float* values = lines.Row(i);
    const double norm = NormOf(values, depth);
    const double scale = scales.emplace_back(norm > 0 ? 1 / norm : 0);
    WithWidestVectors([=]() NPUREF_INLINED {
      for (int64_t k = 0; k < depth; ++k)
        values[k] = static_cast<float>(values[k] * scale);
    });
  }
  return scales;
}

// For each k, the size of the lines' largest factor.
FloatList LargestFactors(const FloatMatrix& lines) {
  const int64_t depth = lines.columns();
  FloatList largest(depth);
  float* sizes = largest.data();
  WithWidestVectors([&, sizes, depth]() NPUREF_INLINED {
    for (int64_t i = 0; i < lines.rows(); ++i) {
      const float* values = lines.Row(i);
      NPUREF_VECTORIZE
      for (int64_t k = 0; k < depth; ++k) {
        const float size = std::fabs(values[k]);
        const float before = sizes[k];
        sizes[k] = std::max(before, size);
      }
    }
  });
  return largest;
}

// Takes the mean line from each line, and gives it. A lone line stays.
FloatList TakeMeanLine(FloatMatrix& lines) {
  const int64_t depth = lines.columns();
  FloatList mean(depth);
  if (lines.rows() == 1) return mean;
  const float share = 1 / static_cast<float>(lines.rows());
  WithWidestVectors([&]() NPUREF_INLINED {
    for (int64_t i = 0; i < lines.rows(); ++i) {
      const float* values = lines.Row(i);
      for (int64_t k = 0; k < depth; ++k) mean[k] += values[k] * share;
    }
    for (int64_t i = 0; i < lines.rows(); ++i) {
      float* values = lines.Row(i);
      for (int64_t k = 0; k < depth; ++k) values[k] -= mean[k];
    }
  });
  return mean;
}

// Some columns of the lines, with `mean` added unless it is null.
absl::StatusOr<FloatMatrix> PartOfLines(const FloatMatrix& lines, int64_t first,
                                        int64_t count, const float* mean) {
  NPUREF_ASSIGN_OR_RETURN(FloatMatrix part,
                          FloatMatrix::Allocate(lines.rows(), count));
  for (int64_t i = 0; i < lines.rows(); ++i) {
    for (int64_t k = first; k < first + count; ++k)
      part.Row(i)[k - first] = lines.Row(i)[k] + (mean ? mean[k] : 0);
  }
  return part;
}

// The value that Student's t exceeds with a chance under e^-log_odds.
double StudentLimit(double freedom, double log_odds) {
  return std::sqrt(freedom * std::expm1(2 * log_odds / freedom));
}

}  // namespace

ResidualSample::ResidualSample(const Contraction& contraction)
    : contraction_(contraction),
      model_(ErrorModel::Of(contraction)),
      has_products_(contraction.depth()) {
  const Shape& shape = contraction.box.shape;
  const int64_t all_rows = shape[shape.size() - 2];
  const int64_t lines = MostLines(contraction.depth());
  const int64_t most_columns =
      std::min(lines, kPatchOutputs / std::min(all_rows, kPatchRows));
  columns_ = EqualPart(shape.back(), most_columns);
  rows_ = EqualPart(all_rows, std::min(lines, kPatchOutputs / columns_));
}

absl::StatusOr<ResidualSample> ResidualSample::Take(
    const Contraction& contraction, const TensorRef& actual) {
  ResidualSample sample(contraction);
  const int64_t rows = sample.rows_;
  const int64_t columns = sample.columns_;
  Shape grid = contraction.box.shape;
  const int last = grid.size() - 1;
  grid[last - 1] /= rows;
  grid[last] /= columns;
  const int64_t places = ElementCount(grid);
  const int64_t count =
      std::min({places, kMostPatches, kSampleOutputs / (rows * columns),
                MostLines(contraction.depth()) / std::max(rows, columns)});
  // A sum that climbs and comes back is truncated at the size of its peak,
  // which looks like a gain. So the sample looks for peaks at about 16 places
  // or more, where K allows.
  const int64_t chunk_depth = std::clamp<int64_t>(
      RoundUp(contraction.depth() / 16, 32), 32, TrueSums::kDeepestChunk);
  TrueSums sums(contraction, rows, columns, chunk_depth);
  NPUREF_RETURN_IF_ERROR(sums.Allocate());
  BlockMover reader(actual.layout, {.type = DataType::kFloat32});
  sample.patches_.reserve(count);
  for (int64_t n = 0; n < count; ++n) {
    // One from each equal run of the places, and later in each later run.
    const int64_t begin = n * places / count;
    const int64_t run = (n + 1) * places / count - begin;
    Shape corner = Unravel(begin + run * n / count, grid);
    corner[last - 1] *= rows;
    corner[last] *= columns;
    NPUREF_RETURN_IF_ERROR(sample.AddPatch(sums, reader, actual.bytes, corner));
  }
  NPUREF_RETURN_IF_ERROR(sample.ChooseClusters());
  return sample;
}

absl::Status ResidualSample::AddPatch(TrueSums& sums, BlockMover& reader,
                                      Bytes actual, const Shape& corner) {
  const int last = corner.size() - 1;
  const int64_t first = size();
  const int64_t count = rows_ * columns_;
  actual_.resize(first + count);
  NPUREF_RETURN_IF_ERROR(
      reader.Read(actual, BatchOf(corner),
                  {corner[last - 1], corner[last], rows_, columns_},
                  reinterpret_cast<std::byte*>(&actual_[first])));

  Shape whole = corner;
  for (int axis = 0; axis <= last; ++axis)
    whole[axis] += contraction_.box.offset[axis];
  const Shape batch = BatchOf(whole);
  const Rect rect = {whole[last - 1], whole[last], rows_, columns_};
  Patch& patch =
      patches_.emplace_back(Patch{.ranges = OutputRanges(contraction_)});
  NPUREF_RETURN_IF_ERROR(sums.Sum(batch, rect));
  sums.Read({0, 0, rows_, columns_}, patch.facts);
  FloatList limits;
  patch.facts.Limits(model_, limits);
  patch.ranges.Follow(batch, rect, patch.facts.sum, limits);

  NPUREF_ASSIGN_OR_RETURN(patch.lines, Lines::Of(contraction_, batch, rect));
  const std::vector<double> row_scales = Normalise(patch.lines.of_a);
  const std::vector<double> column_scales = Normalise(patch.lines.of_b);
  const FloatList in_a = LargestFactors(patch.lines.of_a);
  const FloatList in_b = LargestFactors(patch.lines.of_b);
  for (size_t k = 0; k < has_products_.size(); ++k)
    has_products_[k] |= in_a[k] > 0 && in_b[k] > 0 ? 1 : 0;
  means_.push_back({.of_a = TakeMeanLine(patch.lines.of_a),
                    .of_b = TakeMeanLine(patch.lines.of_b)});
  int64_t i = 0;
  for (const double row_scale : row_scales) {
    for (const double column_scale : column_scales) {
      const auto scale = static_cast<float>(row_scale * column_scale);
      const bool tells = std::isnormal(scale / patch.ranges.gain[i]) &&
                         std::isfinite(actual_[first + i]) &&
                         std::isfinite(patch.ranges.expected[i]) &&
                         !model_.MayOverflowUnit(patch.facts[i]);
      scales_.push_back(tells ? scale : 0);
      telling_ += tells ? 1 : 0;
      ++i;
    }
  }
  return absl::OkStatus();
}

absl::Status ResidualSample::ChooseClusters() {
  std::vector<const FloatMatrix*> rows;
  std::vector<const FloatMatrix*> columns;
  for (const Patch& patch : patches_) {
    rows.push_back(&patch.lines.of_a);
    columns.push_back(&patch.lines.of_b);
  }
  NPUREF_ASSIGN_OR_RETURN(const double of_rows, IndependentShare(rows));
  NPUREF_ASSIGN_OR_RETURN(const double of_columns, IndependentShare(columns));
  clusters_are_rows_ = of_rows * static_cast<double>(rows_) >
                       of_columns * static_cast<double>(columns_);
  independent_share_ = clusters_are_rows_ ? of_rows : of_columns;
  return absl::OkStatus();
}

SampleValues ResidualSample::Residual(const SampleValues& outputs) const {
  SampleValues residual(size());
  const int64_t count = rows_ * columns_;
  WithWidestVectors([&]() NPUREF_INLINED {
    int64_t first = 0;
    for (const Patch& patch : patches_) {
      NPUREF_VECTORIZE
      for (int64_t i = 0; i < count; ++i) {
        const float scale = scales_[first + i];
        const float error = (outputs[first + i] - patch.ranges.expected[i]) *
                            (scale / patch.ranges.gain[i]);
        residual[first + i] =
            scale != 0 && (std::fabs(error) <= FLT_MAX) ? error : 0;
      }
      first += count;
    }
  });
  return residual;
}

SampleValues ResidualSample::Changed(const SampleValues& change,
                                     Noise noise) const {
  const float share = noise == Noise::kOfDevice ? 1 : 0;
  SampleValues outputs(size());
  const int64_t count = rows_ * columns_;
  WithWidestVectors([&]() NPUREF_INLINED {
    int64_t first = 0;
    for (const Patch& patch : patches_) {
      const OutputRanges& ranges = patch.ranges;
      NPUREF_VECTORIZE
      for (int64_t i = 0; i < count; ++i) {
        const int64_t n = first + i;
        const float actual = actual_[n];
        const float error = share * (actual - ranges.expected[i]);
        const float changed =
            ranges.value[i] + error + change[n] * (ranges.gain[i] / scales_[n]);
        outputs[n] = scales_[n] != 0 ? changed : actual;
      }
      first += count;
    }
  });
  patches_[0].ranges.Cast(outputs);
  return outputs;
}

bool ResidualSample::AnyOutside(const SampleValues& outputs) const {
  int64_t n = 0;
  for (const Patch& patch : patches_) {
    for (int64_t i = 0; i < patch.facts.size(); ++i, ++n) {
      // What the device itself stored has been accepted.
      if (!patch.ranges.Holds(i, outputs[n]) && outputs[n] != actual_[n] &&
          !std::isnan(outputs[n]))
        return true;
    }
  }
  return false;
}

SampleValues ResidualSample::LateRoundings() const {
  SampleValues roundings(size());
  int64_t n = 0;
  for (const Patch& patch : patches_) {
    for (int64_t i = 0; i < patch.facts.size(); ++i, ++n) {
      if (scales_[n] != 0) {
        roundings[n] = patch.ranges.rounding[i] *
                       std::fabs(scales_[n] / patch.ranges.gain[i]);
      }
    }
  }
  return roundings;
}

absl::StatusOr<SampleValues> ResidualSample::PartOfSums(int64_t first,
                                                        int64_t count,
                                                        bool centred) const {
  SampleValues values;
  for (size_t n = 0; n < patches_.size(); ++n) {
    const Lines& lines = patches_[n].lines;
    NPUREF_ASSIGN_OR_RETURN(
        const FloatMatrix a,
        PartOfLines(lines.of_a, first, count,
                    centred ? nullptr : means_[n].of_a.data()));
    NPUREF_ASSIGN_OR_RETURN(
        const FloatMatrix b,
        PartOfLines(lines.of_b, first, count,
                    centred ? nullptr : means_[n].of_b.data()));
    NPUREF_ASSIGN_OR_RETURN(const FloatMatrix sums,
                            ProductOf(a.ref(), Transposed(b.ref())));
    values.insert(values.end(), sums.Row(0), sums.Row(rows_));
  }
  for (int64_t n = 0; n < size(); ++n)
    values[n] = scales_[n] != 0 ? values[n] : 0;
  return values;
}

bool ResidualSample::HasProducts(int64_t first, int64_t count) const {
  const auto begin = has_products_.begin() + first;
  return std::find(begin, begin + count, 1) != begin + count;
}

void ResidualSample::Centre(SampleValues& values) const {
  const auto centre = [&](int64_t first, int64_t count, int64_t stride) {
    float total = 0;
    float telling = 0;
    for (int64_t i = 0, n = first; i < count; ++i, n += stride) {
      total += values[n];
      telling += scales_[n] != 0 ? 1 : 0;
    }
    const float mean = total / telling;
    for (int64_t i = 0, n = first; i < count; ++i, n += stride)
      values[n] = scales_[n] != 0 ? values[n] - mean : 0;
  };
  for (int64_t first = 0; first < size(); first += rows_ * columns_) {
    for (int64_t i = 0; columns_ > 1 && i < rows_; ++i)
      centre(first + i * columns_, columns_, 1);
    for (int64_t j = 0; rows_ > 1 && j < columns_; ++j)
      centre(first + j, rows_, columns_);
  }
}

double ResidualSample::RootMeanSquare(const SampleValues& values) const {
  return NormOf(values.data(), size()) / std::sqrt(std::max(telling_, 1.0));
}

// Two tests must agree. The first assumes independent errors of any
// distribution that is symmetric. The second lets the errors within a line
// depend on each other in any way, and assumes that a line's total is normal.
PatternFit ResidualSample::Fit(const SampleValues& residual,
                               const SampleValues& pattern, double least,
                               double most, double log_odds) const {
  const int64_t clusters = clusters_are_rows_ ? rows_ : columns_;
  std::vector<double> matches(clusters);
  std::vector<double> energies(clusters);
  double match = 0;
  double energy = 0;
  for (int64_t n = 0, row = 0; n < size(); row = (row + 1) % rows_) {
    for (int64_t column = 0; column < columns_; ++column, ++n) {
      const int64_t cluster = clusters_are_rows_ ? row : column;
      matches[cluster] += double{residual[n]} * pattern[n];
      energies[cluster] += double{pattern[n]} * pattern[n];
    }
  }
  for (int64_t cluster = 0; cluster < clusters; ++cluster) {
    match += matches[cluster];
    energy += energies[cluster];
  }
  if (!(energy > 0)) return {};
  PatternFit fit = {.share = match / energy,
                    .size = std::sqrt(energy / telling_)};
  const double stated = std::clamp(fit.share, least, most);
  const double surplus = std::fabs(fit.share - stated) * energy;
  if (!(surplus > 0)) return fit;

  double squares = 0;
  for (int64_t n = 0; n < size(); ++n) {
    const double term = (residual[n] - stated * pattern[n]) * pattern[n];
    squares += term * term;
  }
  if (surplus < std::sqrt(2 * log_odds * squares)) return fit;

  double scatter = 0;
  double concentration = 0;
  for (int64_t cluster = 0; cluster < clusters; ++cluster) {
    const double own = matches[cluster] - fit.share * energies[cluster];
    const double weight = energies[cluster] / energy;
    scatter += own * own;
    concentration += weight * weight;
  }
  const double freedom =
      std::min(independent_share_ * static_cast<double>(clusters),
               1 / concentration) -
      1;
  constexpr double kLeastFreedom = 4;
  fit.is_significant = freedom >= kLeastFreedom &&
                       surplus > StudentLimit(freedom, log_odds) *
                                     std::sqrt(scatter / independent_share_);
  return fit;
}

}  // namespace npuref
