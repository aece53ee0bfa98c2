// A convolution in which each channel is a group of its own. Its matrices have
// one column, which would leave the GEMM's vectors nearly empty.

#ifndef NPUREF_OPS_GEMM_DEPTHWISE_H_
#define NPUREF_OPS_GEMM_DEPTHWISE_H_

#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/gemm/contraction.h"
#include "npuref/ops/gemm/conv_geometry.h"

namespace npuref {

// It gives the bits that RunProduct would. Threads may share it.
class DepthwiseSums {
 public:
  // Whether the sums are the plain fp32 unit's, with no step before or after.
  static bool Serves(const Contraction& contraction,
                     const ConvGeometry& geometry);

  // Takes the weights and the bias, which all boxes of an output share.
  static absl::StatusOr<DepthwiseSums> Make(const Contraction& contraction);

  // The float32 sums of one whole box, in its OutputLayout.
  absl::StatusOr<Tensor> Run(const Contraction& box) const;

 private:
  explicit DepthwiseSums(Tensor weights) : weights_(std::move(weights)) {}

  // [taps, channels]
  Tensor weights_;
  std::vector<float> start_;
};

}  // namespace npuref

#endif  // NPUREF_OPS_GEMM_DEPTHWISE_H_
