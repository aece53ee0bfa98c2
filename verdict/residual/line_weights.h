// Norms of A's rows or of B's columns, over short segments of K.
//
// Summing the sizes of every output's products would cost a second GEMM, and
// their squares a third. By the Cauchy-Schwarz inequality, a product of two
// segments' norms bounds that segment's share of either sum. So GEMMs with one
// k for each segment give upper bounds on both.

#ifndef NPUREF_VERDICT_RESIDUAL_LINE_WEIGHTS_H_
#define NPUREF_VERDICT_RESIDUAL_LINE_WEIGHTS_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "npuref/base/buffer.h"

namespace npuref {

// Lines come in panels, as the GEMM takes columns of B.
class LineWeights {
 public:
  // `least` is the smallest weight of a factor that is not zero.
  LineWeights(int64_t panel, int64_t segments, float least)
      : panel_(panel), segments_(segments), least_(least) {}

  // For up to `lines`, which is whole panels.
  absl::Status Allocate(int64_t lines);
  // Forgets the earlier lines, and starts on so many.
  void Start(int64_t lines);

  // Takes in one segment of the panel that begins at line `first`. `values` is
  // [depth][panel]. `scales` is null, or has a block scale for each line.
  void Add(int64_t first, int64_t segment, const float* values, int64_t depth,
           const float* scales);

  // Divides each line's norms by its size, so that their products stay within
  // float32's range.
  void Finish();

  // After Finish, as [panels][segments][panel]: the 2-norms, and the squares of
  // the 4-norms.
  const float* norms() const { return norms_.as<float>(); }
  const float* square_norms() const { return square_norms_.as<float>(); }

  // For each line: its largest 2-norm, how many of its factors are not zero,
  // and their mean sign. Factors that are not finite count as zero.
  const float* sizes() const { return sizes_.data(); }
  const float* counts() const { return counts_.data(); }
  const float* balances() const { return balances_.data(); }

 private:
  const int64_t panel_;
  const int64_t segments_;
  const float least_;
  Buffer norms_;
  Buffer square_norms_;
  std::vector<float> sizes_;
  std::vector<float> counts_;
  std::vector<float> balances_;
  // Exact, which float32 would not be in a very long line.
  std::vector<int64_t> nonzeros_;
  std::vector<int64_t> signs_;
};

}  // namespace npuref

#endif  // NPUREF_VERDICT_RESIDUAL_LINE_WEIGHTS_H_
