// The true sums of a block of a contraction, with the facts from which their
// limits follow, for little more than the cost of one float32 GEMM.
//
// K is summed in chunks by the fp32 unit, and the chunks are added in float64.
// That is exact for integers. For floats its error is far inside the limits,
// which also allow for it.

#ifndef NPUREF_VERDICT_RESIDUAL_TRUE_SUMS_H_
#define NPUREF_VERDICT_RESIDUAL_TRUE_SUMS_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "npuref/base/buffer.h"
#include "npuref/base/shape.h"
#include "npuref/kernels/gemm.h"
#include "npuref/ops/gemm/contraction.h"
#include "npuref/ops/gemm/factors.h"
#include "npuref/verdict/residual/error_model.h"
#include "npuref/verdict/residual/float_list.h"
#include "npuref/verdict/residual/line_weights.h"

namespace npuref {

// The SumFacts of a rectangle of sums in row-major order, a list for each
// field.
struct SumFactLists {
  int64_t size() const { return std::ssize(sum); }
  void Resize(int64_t count);
  // The model's Limit for each sum.
  void Limits(const ErrorModel& model, FloatList& limits) const;

  SumFacts operator[](int64_t i) const {
    return {.sum = sum[i],
            .start = start[i],
            .peak = peak[i],
            .rank_mass = rank_mass[i],
            .weight = weight[i],
            .spread = spread[i],
            .count = count[i],
            .a_balance = a_balance[i],
            .b_balance = b_balance[i]};
  }

  FloatList sum;
  FloatList start;
  FloatList peak;
  FloatList rank_mass;
  FloatList weight;
  FloatList spread;
  FloatList count;
  FloatList a_balance;
  FloatList b_balance;
};

// For one thread, which holds a DefaultFloatMode.
class TrueSums {
 public:
  // Float32 holds the sum of so many products of int8 values exactly.
  static constexpr int64_t kDeepestChunk = 512;

  // For blocks of at most `rows` by `columns`. A sum's peak is looked for after
  // each `chunk_depth` products, so a smaller one sees more and takes longer.
  TrueSums(const Contraction& contraction, int64_t rows, int64_t columns,
           int64_t chunk_depth = kDeepestChunk);

  absl::Status Allocate();

  // `batch` and `block` count as the contraction's box does.
  absl::Status Sum(const Shape& batch, const Rect& block);

  // `part` counts from the corner of the last block. It starts at a multiple of
  // GemmPanelWidth() columns.
  void Read(const Rect& part, SumFactLists& facts);

 private:
  // A run of k that is summed in float32. It lies within one rank's part of K,
  // and within one block of scales.
  struct Chunk {
    int64_t begin;
    int64_t depth;
    int64_t first_segment;
    bool ends_rank;
  };

  static std::vector<Chunk> ChunksOf(const Contraction& contraction,
                                     int64_t chunk_depth,
                                     int64_t segment_depth);
  int64_t SegmentCount() const;

  absl::Status ReadRows(const Shape& batch, const Rect& block,
                        const Chunk& chunk);
  absl::Status ReadColumns(const Shape& batch, const Rect& block,
                           const Chunk& chunk, int64_t first, int64_t count);
  // `values` is [chunk.depth][panel].
  void WeighPanel(LineWeights& lines, int64_t first, const Chunk& chunk,
                  const float* values, const float* scales) const;
  // Leaves a times b in part_, as dense rows of whole panels.
  void Multiply(const float* a, const float* b, int64_t rows, int64_t depth,
                int64_t columns);
  void AddPart(const Rect& part, const Chunk& chunk);
  void ReadWeights(const Rect& part, SumFactLists& facts);
  void WrapIntegers(const double* totals, int64_t count, float* sums) const;

  const Contraction& contraction_;
  const GemmKernel kernel_;
  const int64_t panel_;
  const int64_t most_rows_;
  // The most columns, in whole panels.
  const int64_t pitch_;
  const int64_t segment_depth_;
  const std::vector<Chunk> chunks_;
  const int64_t segments_;
  FactorReader a_reader_;
  FactorReader b_reader_;
  LineWeights rows_;
  LineWeights columns_;

  // The packed factors of a chunk, and rows of A turned into a panel.
  Buffer a_;
  Buffer b_;
  Buffer turned_;
  // For each sum of the block: float64, float32, and with ranks, float32 twice.
  Buffer totals_;
  Buffer peaks_;
  Buffer rank_masses_;
  Buffer earlier_ranks_;
  // One value for each line of the block.
  std::vector<double> starts_;
  FloatList start_sizes_;
  FloatList scales_;
  FloatList zeros_;
  FloatList part_;
  FloatList row_norms_;
};

}  // namespace npuref

#endif  // NPUREF_VERDICT_RESIDUAL_TRUE_SUMS_H_
