// A few rectangles of a device's output, with their true sums and their
// factors. A fault of the whole output shows in any sample of it, so the tests
// that look for one cost little whatever the output's size.

#ifndef NPUREF_VERDICT_RESIDUAL_SAMPLE_H_
#define NPUREF_VERDICT_RESIDUAL_SAMPLE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/gemm/block_mover.h"
#include "npuref/ops/gemm/contraction.h"
#include "npuref/verdict/residual/error_model.h"
#include "npuref/verdict/residual/float_list.h"
#include "npuref/verdict/residual/lines.h"
#include "npuref/verdict/residual/output_ranges.h"
#include "npuref/verdict/residual/true_sums.h"

namespace npuref {

// One value for each output of a sample: patch by patch, and row by row.
using SampleValues = FloatList;

// How much of a pattern is in a residual, by least squares.
struct PatternFit {
  double share = 0;
  // The root mean square of the pattern.
  double size = 0;
  // Whether the share differs from the one that was stated beyond doubt.
  bool is_significant = false;
};

// Everything here is in the units of a sum whose row of A and column of B were
// scaled to a norm of 1, which makes all sums about equally noisy. Outputs that
// tell nothing of their sums count as 0. The caller holds a DefaultFloatMode.
class ResidualSample {
 public:
  struct Patch {
    SumFactLists facts;
    OutputRanges ranges;
    // Scaled to a norm of 1, and then centred: the mean line is taken from
    // each.
    Lines lines;
  };

  // `actual` is the matrices of the contraction's box, which is not empty.
  static absl::StatusOr<ResidualSample> Take(const Contraction& contraction,
                                             const TensorRef& actual);

  const Contraction& contraction() const { return contraction_; }
  const ErrorModel& model() const { return model_; }
  std::span<const Patch> patches() const { return patches_; }
  int64_t patch_rows() const { return rows_; }
  int64_t patch_columns() const { return columns_; }
  int64_t size() const { return std::ssize(actual_); }
  // The share of the outputs that tell something.
  double telling_share() const {
    return telling_ / static_cast<double>(size());
  }

  // The device's outputs.
  const SampleValues& actual() const { return actual_; }

  // Outputs minus the cast true outputs. The cast's own error cancels in that.
  SampleValues Residual(const SampleValues& outputs) const;
  // What a device would store if `change` were added to its sums: one with this
  // device's noise, or one with none.
  enum class Noise : uint8_t { kOfDevice, kNone };
  SampleValues Changed(const SampleValues& change, Noise noise) const;
  // Whether one of the outputs is beyond its own limit.
  bool AnyOutside(const SampleValues& outputs) const;

  // A size or a value of each sum, such as the sum itself.
  template <typename OfFacts>
  SampleValues OfEachSum(const OfFacts& of_facts) const {
    SampleValues values(size());
    int64_t n = 0;
    for (const Patch& patch : patches_) {
      for (int64_t i = 0; i < patch.facts.size(); ++i, ++n)
        values[n] = scales_[n] == 0 ? 0 : of_facts(patch.facts[i]) * scales_[n];
    }
    return values;
  }
  // The most that the roundings after each sum move it.
  SampleValues LateRoundings() const;
  // The sums over `count` k from column `first` of the lines on. With
  // `centred`, of the centred lines.
  absl::StatusOr<SampleValues> PartOfSums(int64_t first, int64_t count,
                                          bool centred) const;

  // Whether some product of these k is not zero.
  bool HasProducts(int64_t first, int64_t count) const;

  // Takes from the values the means of their rows, and then of their columns.
  void Centre(SampleValues& values) const;
  // Over the outputs that tell something.
  double RootMeanSquare(const SampleValues& values) const;

  // Tests the fitted share against the nearest one from `least` to `most`. A
  // correct device is significant with a chance under e^-log_odds.
  PatternFit Fit(const SampleValues& residual, const SampleValues& pattern,
                 double least, double most, double log_odds) const;

 private:
  // The mean lines that were taken from a patch's.
  struct MeanLines {
    FloatList of_a;
    FloatList of_b;
  };

  explicit ResidualSample(const Contraction& contraction);

  absl::Status AddPatch(TrueSums& sums, BlockMover& reader, Bytes actual,
                        const Shape& corner);
  // Chooses the axis whose lines are the separate pieces of evidence.
  absl::Status ChooseClusters();

  const Contraction& contraction_;
  ErrorModel model_;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  std::vector<Patch> patches_;
  std::vector<MeanLines> means_;
  SampleValues actual_;
  // From a sum's own units to the sample's, or 0 where it tells nothing.
  SampleValues scales_;
  double telling_ = 0;
  // For each k.
  std::vector<uint8_t> has_products_;
  bool clusters_are_rows_ = false;
  double independent_share_ = 0;
};

}  // namespace npuref

#endif  // NPUREF_VERDICT_RESIDUAL_SAMPLE_H_
