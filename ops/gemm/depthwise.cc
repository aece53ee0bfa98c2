#include "npuref/ops/gemm/depthwise.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "npuref/base/float_mode.h"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/kernels/depthwise.h"
#include "npuref/layout/views.h"

namespace npuref {
namespace {

// One value from each group's matrix, as a row. Without values, it has zeros.
absl::StatusOr<Tensor> ChannelRow(const std::optional<BlockwiseValues>& values,
                                  DataType type, int64_t channels) {
  NPUREF_ASSIGN_OR_RETURN(const Layout layout, Layout::Make(type, {channels}));
  NPUREF_ASSIGN_OR_RETURN(Tensor row, Tensor::Allocate(layout));
  std::ranges::fill(row.bytes(), std::byte{0});
  for (int64_t channel = 0; values && channel < channels; ++channel)
    values->Expand({channel}, 0, 0, 1, &row.bytes()[ByteSize(type, channel)]);
  return row;
}

}  // namespace

bool DepthwiseSums::Serves(const Contraction& contraction,
                           const ConvGeometry& geometry) {
  const auto is_plain = [](const Factors& factors) {
    const OperandSteps& steps = factors.steps;
    return !steps.offset && !steps.scale && !steps.last_step &&
           steps.fraction_bits == OperandSteps().fraction_bits;
  };
  const Unit& unit = contraction.arithmetic.unit;
  return geometry.groups > 1 && geometry.group_channels() == 1 &&
         geometry.group_outputs() == 1 &&
         (unit == Unit() || unit.kind == Unit::kInt32) &&
         contraction.cuts.split_k == 1 && is_plain(contraction.a) &&
         is_plain(contraction.b);
}

absl::StatusOr<DepthwiseSums> DepthwiseSums::Make(
    const Contraction& contraction) {
  TensorRef by_tap = std::get<TensorRef>(contraction.b.source);
  const int64_t channels = by_tap.layout.shape()[0];
  by_tap.layout = Permuted(by_tap.layout, {1, 2, 0});
  const DataType type = contraction.sum_type;
  NPUREF_ASSIGN_OR_RETURN(Tensor weights, ToPlain(by_tap, type));
  NPUREF_ASSIGN_OR_RETURN(Tensor start,
                          ChannelRow(contraction.start, type, channels));
  Epilogue epilogue = contraction.epilogue;
  for (EpilogueStep& step : epilogue.steps) {
    if (!step.values) continue;
    NPUREF_ASSIGN_OR_RETURN(
        const Tensor row,
        ChannelRow(step.values, DataType::kFloat32, channels));
    NPUREF_ASSIGN_OR_RETURN(
        step.values,
        BlockwiseValues::Make(row.ref(), DataType::kFloat32, {1, channels}));
  }
  return DepthwiseSums(std::move(weights), std::move(start),
                       std::move(epilogue));
}

template <typename Factor, typename Sum>
void DepthwiseSums::SumLine(const Patches& patches, int64_t pixel,
                            std::span<const int64_t> taps,
                            std::byte* sums) const {
  SumDepthwise(DepthwiseLine<Factor, Sum>{
      .pixels = patches.line_pixels(),
      .channels = start_.layout().shape()[0],
      .patches = reinterpret_cast<const Factor*>(patches.PatchOf(pixel)),
      .patch_step = patches.patch_step(),
      .taps = taps,
      .weights = reinterpret_cast<const Sum*>(weights_.bytes().data()),
      .start = reinterpret_cast<const Sum*>(start_.bytes().data()),
      .sums = reinterpret_cast<Sum*>(sums)});
}

absl::StatusOr<Tensor> DepthwiseSums::Run(const Contraction& box) const {
  const auto& patches = std::get<Patches>(box.a.source);
  const DataType type = box.sum_type;
  NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                          box.OutputLayout(epilogue_.ResultType(type)));
  NPUREF_ASSIGN_OR_RETURN(Tensor sums, Tensor::Allocate(layout));
  std::vector<int64_t> taps(box.depth());
  for (int64_t k = 0; k < box.depth(); ++k) taps[k] = patches.PlaceOf(k);
  const int64_t channels = start_.layout().shape()[0];
  const auto sums_of = [&](int64_t pixel) {
    return &sums.bytes()[ByteSize(type, pixel * channels)];
  };
  std::vector<float> scratch(channels);
  const DefaultFloatMode float_mode;
  for (int64_t first = 0; first < box.box.shape[1];
       first += patches.line_pixels()) {
    LeaveIfStopped();
    if (type == DataType::kInt32) {
      SumLine<int8_t, int32_t>(patches, first, taps, sums_of(first));
    } else {
      SumLine<float, float>(patches, first, taps, sums_of(first));
    }
    if (epilogue_.steps.empty()) continue;
    for (int64_t pixel = first; pixel < first + patches.line_pixels(); ++pixel)
      epilogue_.Apply({}, 0, 0, channels, type, sums_of(pixel), scratch.data());
  }
  return sums;
}

}  // namespace npuref
