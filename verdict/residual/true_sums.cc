#include "npuref/verdict/residual/true_sums.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

#include "npuref/base/data_type.h"
#include "npuref/base/status.h"
#include "npuref/kernels/cast.h"
#include "npuref/kernels/tile.h"
#include "npuref/kernels/widest.h"

namespace npuref {
namespace {

// A chunk of B with so many columns stays in the L2 cache, and its product with
// so many rows does until it is added.
constexpr int64_t kPackedColumns = 256;
constexpr int64_t kMultipliedRows = 2 * kGemmRows;

// The k that share a norm. Small products can afford 1, which makes the bounds
// exact. At 32, the two GEMMs of norms cost a sixteenth of the product.
int64_t SegmentDepth(const Contraction& contraction) {
  const Shape& shape = contraction.box.shape;
  const int64_t depth = contraction.depth();
  const int64_t sums = ElementCount(shape);
  const int64_t lines =
      sums /
      std::max<int64_t>(std::min(shape.back(), shape[shape.size() - 2]), 1);
  const int64_t by_cost = std::max(CappedProduct(sums, depth) >> 21,
                                   CappedProduct(lines, depth) >> 16);
  constexpr int64_t kMostSegments = 4096;
  return std::max(std::clamp<int64_t>(by_cost, 1, 32),
                  std::min(depth / kMostSegments, TrueSums::kDeepestChunk));
}

float LeastWeight(const Contraction& contraction, const Precision& precision) {
  return contraction.SumsFloats() ? std::ldexp(1.0F, precision.min_exponent)
                                  : 0;
}

}  // namespace

void SumFactLists::Resize(int64_t size) {
  for (FloatList* list : {&sum, &start, &peak, &rank_mass, &weight, &spread,
                          &count, &a_balance, &b_balance})
    list->resize(size);
}

void SumFactLists::Limits(const ErrorModel& model, FloatList& limits) const {
  limits.resize(size());
  WithWidestVectors([&, model, sums = size()]() NPUREF_INLINED {
    // Most products have neither ranks nor integer weights, and skip their
    // terms.
    if (model.members == 1 && model.dequantising == 0) {
      NPUREF_VECTORIZE
      for (int64_t i = 0; i < sums; ++i)
        limits[i] = model.Limit<true>((*this)[i]);
      return;
    }
    NPUREF_VECTORIZE
    for (int64_t i = 0; i < sums; ++i) limits[i] = model.Limit((*this)[i]);
  });
}

std::vector<TrueSums::Chunk> TrueSums::ChunksOf(const Contraction& contraction,
                                                int64_t chunk_depth,
                                                int64_t segment_depth) {
  const CutsOfK& cuts = contraction.cuts;
  const int64_t rank_depth = contraction.depth() / cuts.ranks;
  std::vector<Chunk> chunks;
  int64_t segments = 0;
  int64_t k = contraction.k_begin;
  while (k < contraction.k_end) {
    const int64_t rank_end =
        contraction.k_begin + RoundUp(k - contraction.k_begin + 1, rank_depth);
    int64_t end = std::min(k + chunk_depth, rank_end);
    if (cuts.scale_block != 0)
      end = std::min(end, RoundUp(k + 1, cuts.scale_block));
    chunks.push_back({.begin = k,
                      .depth = end - k,
                      .first_segment = segments,
                      .ends_rank = cuts.ranks > 1 && end == rank_end});
    segments += CeilDiv(end - k, segment_depth);
    k = end;
  }
  return chunks;
}

int64_t TrueSums::SegmentCount() const {
  if (chunks_.empty()) return 0;
  const Chunk& last = chunks_.back();
  return last.first_segment + CeilDiv(last.depth, segment_depth_);
}

TrueSums::TrueSums(const Contraction& contraction, int64_t rows,
                   int64_t columns, int64_t chunk_depth)
    : contraction_(contraction),
      kernel_(GemmKernel::Of(Unit::kFp32)),
      panel_(GemmPanelWidth()),
      most_rows_(rows),
      pitch_(RoundUp(columns, panel_)),
      segment_depth_(SegmentDepth(contraction)),
      chunks_(ChunksOf(contraction, chunk_depth, segment_depth_)),
      segments_(SegmentCount()),
      a_reader_(contraction.a, DataType::kFloat32),
      b_reader_(contraction.b, DataType::kFloat32, panel_),
      rows_(panel_, segments_,
            LeastWeight(contraction, contraction.arithmetic.a)),
      columns_(panel_, segments_,
               LeastWeight(contraction, contraction.arithmetic.b)),
      starts_(pitch_),
      start_sizes_(pitch_),
      scales_(std::max(pitch_, panel_)),
      zeros_(pitch_) {}

absl::Status TrueSums::Allocate() {
  const int64_t depth = std::min(contraction_.depth(), kDeepestChunk);
  const int64_t sums = most_rows_ * pitch_;
  const int64_t rank_sums = contraction_.cuts.ranks > 1 ? sums : 0;
  const std::pair<Buffer*, int64_t> bytes_of[] = {
      {&a_, 4 * most_rows_ * depth},
      {&b_, 4 * std::min(pitch_, kPackedColumns) * depth},
      {&turned_, 4 * panel_ * depth},
      {&totals_, 8 * sums},
      {&peaks_, 4 * sums},
      {&rank_masses_, 4 * rank_sums},
      {&earlier_ranks_, 4 * rank_sums}};
  for (const auto& [buffer, bytes] : bytes_of) {
    NPUREF_ASSIGN_OR_RETURN(*buffer, Buffer::Allocate(bytes));
  }
  NPUREF_RETURN_IF_ERROR(rows_.Allocate(RoundUp(most_rows_, panel_)));
  return columns_.Allocate(pitch_);
}

void TrueSums::WeighPanel(LineWeights& lines, int64_t first, const Chunk& chunk,
                          const float* values, const float* scales) const {
  int64_t segment = chunk.first_segment;
  for (int64_t k = 0; k < chunk.depth; k += segment_depth_) {
    lines.Add(first, segment++, values + k * panel_,
              std::min(segment_depth_, chunk.depth - k), scales);
  }
}

absl::Status TrueSums::ReadRows(const Shape& batch, const Rect& block,
                                const Chunk& chunk) {
  const int64_t depth = chunk.depth;
  NPUREF_RETURN_IF_ERROR(a_reader_.Read(
      batch, {block.row, chunk.begin, block.rows, depth}, a_.data()));
  const auto& block_scale = contraction_.a.block_scale;
  float* turned = turned_.as<float>();
  for (int64_t first = 0; first < block.rows; first += panel_) {
    const int64_t count = std::min(panel_, block.rows - first);
    if (count < panel_) std::fill_n(turned, panel_ * depth, 0.0F);
    float* rows = a_.as<float>() + first * depth;
    const Tile turn = {.loops = {{.extent = count, .src = 4 * depth, .dst = 4},
                                 {.extent = depth, .src = 4, .dst = 4 * panel_},
                                 {.extent = 1},
                                 {.extent = 1}},
                       .width = 4};
    Transpose(turn, reinterpret_cast<std::byte*>(rows), a_.data() + a_.size(),
              turned_.data(), /*stream=*/false);
    for (int64_t i = 0; block_scale && i < count; ++i) {
      block_scale->Expand(batch, block.row + first + i, chunk.begin, 1,
                          &scales_[i]);
      for (int64_t k = 0; k < depth; ++k) rows[i * depth + k] *= scales_[i];
    }
    WeighPanel(rows_, first, chunk, turned,
               block_scale ? scales_.data() : nullptr);
  }
  return absl::OkStatus();
}

absl::Status TrueSums::ReadColumns(const Shape& batch, const Rect& block,
                                   const Chunk& chunk, int64_t first,
                                   int64_t count) {
  NPUREF_RETURN_IF_ERROR(b_reader_.Read(
      batch, {chunk.begin, block.column + first, chunk.depth, count},
      b_.data()));
  const auto& block_scale = contraction_.b.block_scale;
  if (block_scale) {
    block_scale->Expand(batch, chunk.begin, block.column + first, count,
                        scales_.data());
  }
  for (int64_t column = 0; column < count; column += panel_) {
    float* values = b_.as<float>() + column * chunk.depth;
    const float* scales = block_scale ? &scales_[column] : nullptr;
    WeighPanel(columns_, first + column, chunk, values, scales);
    for (int64_t k = 0; scales != nullptr && k < chunk.depth; ++k) {
      for (int64_t j = 0; j < panel_; ++j) values[k * panel_ + j] *= scales[j];
    }
  }
  return absl::OkStatus();
}

void TrueSums::Multiply(const float* a, const float* b, int64_t rows,
                        int64_t depth, int64_t columns) {
  const int64_t padded = RoundUp(columns, panel_);
  if (std::ssize(part_) < rows * padded) part_.resize(rows * padded);
  kernel_.multiply({}, {.m = rows,
                        .k = depth,
                        .n = padded,
                        .a = reinterpret_cast<const std::byte*>(a),
                        .a_pitch = depth,
                        .b = reinterpret_cast<const std::byte*>(b),
                        .start = reinterpret_cast<std::byte*>(zeros_.data()),
                        .start_pitch = 0,
                        .sums = reinterpret_cast<std::byte*>(part_.data()),
                        .sums_pitch = padded});
}

void TrueSums::AddPart(const Rect& part, const Chunk& chunk) {
  const bool is_first = chunk.begin == contraction_.k_begin;
  const int64_t count = RoundUp(part.columns, panel_);
  WithWidestVectors([&]() NPUREF_INLINED {
    for (int64_t i = 0; i < part.rows; ++i) {
      const int64_t place = (part.row + i) * pitch_ + part.column;
      const float* added = &part_[i * count];
      double* totals = totals_.as<double>() + place;
      float* peaks = peaks_.as<float>() + place;
      const double* before = is_first ? &starts_[part.column] : totals;
      const float* peaks_before = is_first ? zeros_.data() : peaks;
      NPUREF_VECTORIZE
      for (int64_t j = 0; j < count; ++j) {
        const double total = before[j] + added[j];
        totals[j] = total;
        peaks[j] =
            std::max(peaks_before[j], std::fabs(static_cast<float>(total)));
      }
      if (!chunk.ends_rank) continue;
      float* masses = rank_masses_.as<float>() + place;
      float* earlier = earlier_ranks_.as<float>() + place;
      NPUREF_VECTORIZE
      for (int64_t j = 0; j < count; ++j) {
        const auto total = static_cast<float>(totals[j]);
        masses[j] += std::fabs(total - earlier[j]);
        earlier[j] = total;
      }
    }
  });
}

absl::Status TrueSums::Sum(const Shape& batch, const Rect& block) {
  if (contraction_.start) {
    contraction_.start->Expand(batch, 0, block.column, block.columns,
                               scales_.data());
    CastElements({contraction_.sum_type, DataType::kFloat64},
                 reinterpret_cast<std::byte*>(scales_.data()), block.columns,
                 reinterpret_cast<std::byte*>(starts_.data()));
    for (int64_t j = 0; j < block.columns; ++j)
      start_sizes_[j] = std::fabs(static_cast<float>(starts_[j]));
  }
  std::ranges::fill(rank_masses_.bytes(), std::byte{0});
  std::ranges::fill(earlier_ranks_.bytes(), std::byte{0});
  for (int64_t i = 0; chunks_.empty() && i < block.rows; ++i) {
    std::ranges::copy(starts_, totals_.as<double>() + i * pitch_);
    std::ranges::copy(zeros_, peaks_.as<float>() + i * pitch_);
  }
  rows_.Start(RoundUp(block.rows, panel_));
  columns_.Start(RoundUp(block.columns, panel_));
  for (const Chunk& chunk : chunks_) {
    NPUREF_RETURN_IF_ERROR(ReadRows(batch, block, chunk));
    for (int64_t j = 0; j < block.columns; j += kPackedColumns) {
      const int64_t columns = std::min(kPackedColumns, block.columns - j);
      NPUREF_RETURN_IF_ERROR(ReadColumns(batch, block, chunk, j, columns));
      for (int64_t i = 0; i < block.rows; i += kMultipliedRows) {
        const int64_t rows = std::min(kMultipliedRows, block.rows - i);
        Multiply(a_.as<float>() + i * chunk.depth, b_.as<float>(), rows,
                 chunk.depth, columns);
        AddPart({i, j, rows, columns}, chunk);
      }
    }
  }
  rows_.Finish();
  columns_.Finish();
  return absl::OkStatus();
}

// An integer sum wraps, as it does in the kernel.
void TrueSums::WrapIntegers(const double* totals, int64_t count,
                            float* sums) const {
  const DataType type =
      contraction_.cuts.reduction_type.value_or(DataType::kInt32);
  std::vector<std::byte> wrapped(ByteSize(type, count));
  CastElements({DataType::kFloat64, type},
               reinterpret_cast<const std::byte*>(totals), count,
               wrapped.data());
  CastElements({type, DataType::kFloat32}, wrapped.data(), count,
               reinterpret_cast<std::byte*>(sums));
}

void TrueSums::ReadWeights(const Rect& part, SumFactLists& facts) {
  const int64_t padded = RoundUp(part.columns, panel_);
  row_norms_.resize(part.rows * segments_);
  for (const bool of_squares : {false, true}) {
    const auto norms_of = [&](const LineWeights& lines) {
      return of_squares ? lines.square_norms() : lines.norms();
    };
    for (int64_t i = 0; i < part.rows; ++i) {
      const int64_t row = part.row + i;
      const float* norms =
          norms_of(rows_) + row / panel_ * panel_ * segments_ + row % panel_;
      for (int64_t segment = 0; segment < segments_; ++segment)
        row_norms_[i * segments_ + segment] = norms[segment * panel_];
    }
    Multiply(row_norms_.data(), norms_of(columns_) + part.column * segments_,
             part.rows, segments_, part.columns);
    float* results = (of_squares ? facts.spread : facts.weight).data();
    const float* column_sizes = columns_.sizes() + part.column;
    const int64_t count = part.columns;
    WithWidestVectors([&]() NPUREF_INLINED {
      for (int64_t i = 0; i < part.rows; ++i) {
        float* shares = &part_[i * padded];
        float* out = results + i * count;
        const float row_size = rows_.sizes()[part.row + i];
        if (of_squares) {
          for (int64_t j = 0; j < count; ++j) shares[j] = std::sqrt(shares[j]);
        }
        NPUREF_VECTORIZE
        for (int64_t j = 0; j < count; ++j)
          out[j] = shares[j] * row_size * column_sizes[j];
      }
    });
  }
}

void TrueSums::Read(const Rect& part, SumFactLists& facts) {
  const int64_t count = part.columns;
  facts.Resize(part.rows * count);
  ReadWeights(part, facts);
  const float* start_sizes = &start_sizes_[part.column];
  const float* column_counts = columns_.counts() + part.column;
  const float* column_balances = columns_.balances() + part.column;
  const bool has_ranks = contraction_.cuts.ranks > 1;
  WithWidestVectors([&]() NPUREF_INLINED {
    for (int64_t i = 0; i < part.rows; ++i) {
      const int64_t place = (part.row + i) * pitch_ + part.column;
      const double* totals = totals_.as<double>() + place;
      const float* peaks = peaks_.as<float>() + place;
      const float* masses =
          has_ranks ? rank_masses_.as<float>() + place : zeros_.data();
      const float row_count = rows_.counts()[part.row + i];
      const float row_balance = rows_.balances()[part.row + i];
      const int64_t first = i * count;
      float* sums = &facts.sum[first];
      for (int64_t j = 0; j < count; ++j)
        sums[j] = static_cast<float>(totals[j]);
      NPUREF_VECTORIZE
      for (int64_t j = 0; j < count; ++j) {
        const float column_count = column_counts[j];
        const float mass = masses[j];
        const float size = std::fabs(sums[j]);
        facts.start[first + j] = start_sizes[j];
        facts.peak[first + j] = peaks[j];
        facts.rank_mass[first + j] = std::max(mass, size);
        facts.count[first + j] = std::min(row_count, column_count) + 1;
        facts.a_balance[first + j] = row_balance;
        facts.b_balance[first + j] = column_balances[j];
      }
      if (!contraction_.SumsFloats())
        WrapIntegers(totals, count, &facts.sum[first]);
    }
  });
}

}  // namespace npuref
