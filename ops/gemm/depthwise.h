// A convolution in which each channel is a group of its own. Its matrices have
// one column, which would leave the GEMM's vectors nearly empty.

#ifndef NPUREF_OPS_GEMM_DEPTHWISE_H_
#define NPUREF_OPS_GEMM_DEPTHWISE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "absl/status/statusor.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/gemm/contraction.h"
#include "npuref/ops/gemm/conv_geometry.h"
#include "npuref/ops/gemm/epilogue.h"

namespace npuref {

// It gives the bits that RunProduct would. Threads may share it.
class DepthwiseSums {
 public:
  // Whether the sums are the plain fp32 or int32 unit's, with no step before.
  static bool Serves(const Contraction& contraction,
                     const ConvGeometry& geometry);

  // Takes the weights, the bias and the epilogue, which all boxes of an output
  // share.
  static absl::StatusOr<DepthwiseSums> Make(const Contraction& contraction);

  // One whole box in its OutputLayout, with all but the last cast.
  absl::StatusOr<Tensor> Run(const Contraction& box) const;

 private:
  DepthwiseSums(Tensor weights, Tensor start, Epilogue epilogue)
      : weights_(std::move(weights)),
        start_(std::move(start)),
        epilogue_(std::move(epilogue)) {}

  // Sums the line of output pixels that begins at `pixel`.
  template <typename Factor, typename Sum>
  void SumLine(const Patches& patches, int64_t pixel,
               std::span<const int64_t> taps, std::byte* sums) const;

  // [taps, channels] and [channels], in the sums' type.
  Tensor weights_;
  Tensor start_;
  // For a pixel's channels as one row.
  Epilogue epilogue_;
};

}  // namespace npuref

#endif  // NPUREF_OPS_GEMM_DEPTHWISE_H_
