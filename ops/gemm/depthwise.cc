#include "npuref/ops/gemm/depthwise.h"

#include "npuref/base/float_mode.h"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/kernels/depthwise.h"
#include "npuref/layout/views.h"

namespace npuref {

bool DepthwiseSums::Serves(const Contraction& contraction,
                           const ConvGeometry& geometry) {
  const auto is_plain = [](const Factors& factors) {
    const OperandSteps& steps = factors.steps;
    return !steps.offset && !steps.scale && !steps.last_step &&
           steps.fraction_bits == OperandSteps().fraction_bits;
  };
  return geometry.groups > 1 && geometry.group_channels() == 1 &&
         geometry.group_outputs() == 1 &&
         contraction.arithmetic.unit == Unit() &&
         contraction.cuts.split_k == 1 && contraction.epilogue.steps.empty() &&
         is_plain(contraction.a) && is_plain(contraction.b);
}

absl::StatusOr<DepthwiseSums> DepthwiseSums::Make(
    const Contraction& contraction) {
  TensorRef by_tap = std::get<TensorRef>(contraction.b.source);
  const int64_t channels = by_tap.layout.shape()[0];
  by_tap.layout = Permuted(by_tap.layout, {1, 2, 0});
  NPUREF_ASSIGN_OR_RETURN(Tensor weights, ToPlain(by_tap, DataType::kFloat32));
  DepthwiseSums sums(std::move(weights));
  sums.start_.resize(channels);
  for (int64_t channel = 0; contraction.start && channel < channels; ++channel)
    contraction.start->Expand({channel}, 0, 0, 1, &sums.start_[channel]);
  return sums;
}

absl::StatusOr<Tensor> DepthwiseSums::Run(const Contraction& box) const {
  const auto& patches = std::get<Patches>(box.a.source);
  NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                          box.OutputLayout(DataType::kFloat32));
  NPUREF_ASSIGN_OR_RETURN(Tensor sums, Tensor::Allocate(layout));
  std::vector<int64_t> taps(box.depth());
  for (int64_t k = 0; k < box.depth(); ++k) taps[k] = patches.PlaceOf(k);
  const int64_t channels = std::ssize(start_);
  const DefaultFloatMode float_mode;
  for (int64_t pixel = 0; pixel < box.box.shape[1];
       pixel += patches.line_pixels()) {
    LeaveIfStopped();
    SumDepthwise(
        {.pixels = patches.line_pixels(),
         .channels = channels,
         .patches = reinterpret_cast<const float*>(patches.PatchOf(pixel)),
         .patch_step = patches.patch_step(),
         .taps = taps,
         .weights = reinterpret_cast<const float*>(weights_.bytes().data()),
         .start = start_.data(),
         .sums =
             reinterpret_cast<float*>(sums.bytes().data()) + pixel * channels});
  }
  return sums;
}

}  // namespace npuref
