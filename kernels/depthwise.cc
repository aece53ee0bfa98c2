#define NPUREF_WITH_SVE

#include "npuref/kernels/depthwise.h"

#include <type_traits>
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

// Loads a vector of sums, or of factors that widen to them. Unless it is whole,
// only `lanes` exist.
template <bool kIsWhole, typename Sum, typename T>
HWY_INLINE auto LoadLanes(const T* from, int64_t lanes) {
  const hn::ScalableTag<Sum> wide;
  const hn::Rebind<T, decltype(wide)> own;
  const auto values =
      kIsWhole ? hn::LoadU(own, from) : hn::LoadN(own, from, lanes);
  if constexpr (std::is_same_v<T, Sum>) {
    return values;
  } else {
    return hn::PromoteTo(wide, values);
  }
}

// Sums one vector of channels, of which `lanes` exist, for a few pixels. They
// share each weight, and hide each other's latency.
template <bool kIsWhole, typename Factor, typename Sum, int... kPixel,
          typename... Vector>
HWY_INLINE void SumPixels(const DepthwiseLine<Factor, Sum>& line, int64_t pixel,
                          int64_t channel, int64_t lanes,
                          std::integer_sequence<int, kPixel...> /*pixels*/,
                          Vector... sum) {
  const hn::ScalableTag<Sum> d;
  using V = hn::Vec<decltype(d)>;
  const auto add_product = [&](const Factor* from, V weight, V to) HWY_ATTR {
    const V factor = LoadLanes<kIsWhole, Sum>(from, lanes);
    if constexpr (std::is_integral_v<Sum>) {
      return hn::Add(hn::Mul(factor, weight), to);
    } else {
      return Fused(factor, weight, to);
    }
  };
  const auto store = [&](V values, Sum* to) HWY_ATTR {
    if constexpr (!std::is_integral_v<Sum>) values = WithOneNan(values);
    if (kIsWhole) return hn::StoreU(values, d, to);
    hn::StoreN(values, d, to, lanes);
  };
  ((sum = LoadLanes<kIsWhole, Sum>(line.start + channel, lanes)), ...);
  const Factor* patch = line.patches + pixel * line.patch_step + channel;
  const Sum* weights = line.weights + channel;
  for (const int64_t tap : line.taps) {
    const V weight = LoadLanes<kIsWhole, Sum>(weights, lanes);
    ((sum = add_product(patch + tap + kPixel * line.patch_step, weight, sum)),
     ...);
    weights += line.channels;
  }
  Sum* sums = line.sums + pixel * line.channels + channel;
  (store(sum, sums + kPixel * line.channels), ...);
}

// A pack of these stands for an array of vectors, which SVE lacks.
template <typename Sum, int kPixel>
HWY_INLINE auto SumOf() {
  return hn::Zero(hn::ScalableTag<Sum>());
}

// Takes the pixels from `pixel` on, kCount at a time, and then the rest.
template <int kCount, typename Factor, typename Sum>
HWY_INLINE void SumFrom(const DepthwiseLine<Factor, Sum>& line, int64_t pixel) {
  [&]<int... kPixel>(std::integer_sequence<int, kPixel...> all) HWY_ATTR {
    for (; pixel + kCount <= line.pixels; pixel += kCount) {
      int64_t channel = 0;
      for (; channel + kFloatLanes <= line.channels; channel += kFloatLanes)
        SumPixels<true>(line, pixel, channel, kFloatLanes, all,
                        SumOf<Sum, kPixel>()...);
      if (channel < line.channels)
        SumPixels<false>(line, pixel, channel, line.channels - channel, all,
                         SumOf<Sum, kPixel>()...);
    }
  }(std::make_integer_sequence<int, kCount>());
  if constexpr (kCount > 1) SumFrom<kCount / 2>(line, pixel);
}

// It divides the usual sides of images: 7, 14, 28, 56 and 112.
constexpr int kPixelsAtOnce = 7;

// Stores cannot change a copy of the line, so its fields stay in registers.
void SumFloatLine(DepthwiseLine<float, float> line) {
  SumFrom<kPixelsAtOnce>(line, 0);
}

void SumIntegerLine(DepthwiseLine<int8_t, int32_t> line) {
  SumFrom<kPixelsAtOnce>(line, 0);
}

}  // namespace
}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace npuref {

HWY_EXPORT(SumFloatLine);
HWY_EXPORT(SumIntegerLine);

void SumDepthwise(const DepthwiseLine<float, float>& line) {
  HWY_DYNAMIC_DISPATCH(SumFloatLine)(line);
}

void SumDepthwise(const DepthwiseLine<int8_t, int32_t>& line) {
  HWY_DYNAMIC_DISPATCH(SumIntegerLine)(line);
}

}  // namespace npuref
#endif
