#define NPUREF_WITH_SVE

#include "npuref/kernels/depthwise.h"

#include <utility>

#include "npuref/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/depthwise.cc"
#include "hwy/foreach_target.h"  // Must precede highway.h.

#include "hwy/highway.h"
#include "npuref/kernels/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

// Sums one vector of channels, of which `lanes` exist, for a few pixels. They
// share each weight, and hide each other's latency.
template <bool kIsWhole, int... kPixel, typename... Sum>
HWY_INLINE void SumPixels(const DepthwiseLine& line, int64_t pixel,
                          int64_t channel, int64_t lanes,
                          std::integer_sequence<int, kPixel...> /*pixels*/,
                          Sum... sum) {
  const auto load = [&](const float* from) HWY_ATTR {
    return kIsWhole ? hn::LoadU(D(), from) : hn::LoadN(D(), from, lanes);
  };
  const auto store = [&](V values, float* to) HWY_ATTR {
    if (kIsWhole) return hn::StoreU(values, D(), to);
    hn::StoreN(values, D(), to, lanes);
  };
  ((sum = load(line.start + channel)), ...);
  const float* patch = line.patches + pixel * line.patch_step + channel;
  const float* weights = line.weights + channel;
  for (const int64_t tap : line.taps) {
    const V weight = load(weights);
    ((sum = Fused(load(patch + tap + kPixel * line.patch_step), weight, sum)),
     ...);
    weights += line.channels;
  }
  float* sums = line.sums + pixel * line.channels + channel;
  (store(WithOneNan(sum), sums + kPixel * line.channels), ...);
}

// A pack of these stands for an array of vectors, which SVE lacks.
template <int kPixel>
HWY_INLINE V SumOf() {
  return hn::Zero(D());
}

// Takes the pixels from `pixel` on, kCount at a time, and then the rest.
template <int kCount>
HWY_INLINE void SumFrom(const DepthwiseLine& line, int64_t pixel) {
  [&]<int... kPixel>(std::integer_sequence<int, kPixel...> all) HWY_ATTR {
    for (; pixel + kCount <= line.pixels; pixel += kCount) {
      int64_t channel = 0;
      for (; channel + kFloatLanes <= line.channels; channel += kFloatLanes)
        SumPixels<true>(line, pixel, channel, kFloatLanes, all,
                        SumOf<kPixel>()...);
      if (channel < line.channels)
        SumPixels<false>(line, pixel, channel, line.channels - channel, all,
                         SumOf<kPixel>()...);
    }
  }(std::make_integer_sequence<int, kCount>());
  if constexpr (kCount > 1) SumFrom<kCount / 2>(line, pixel);
}

void SumLine(const DepthwiseLine& line) {
  // Stores cannot change a copy, so its fields stay in registers.
  const DepthwiseLine own = line;
  // It divides the usual sides of images: 7, 14, 28, 56 and 112.
  constexpr int kPixelsAtOnce = 7;
  SumFrom<kPixelsAtOnce>(own, 0);
}

}  // namespace
}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace npuref {

HWY_EXPORT(SumLine);

void SumDepthwise(const DepthwiseLine& line) {
  HWY_DYNAMIC_DISPATCH(SumLine)(line);
}

}  // namespace npuref
#endif
