// The fp32 and int32 units for a convolution in which each channel is a group
// of its own. As matrices it has a single column, so here the lanes run across
// channels.

#ifndef NPUREF_KERNELS_DEPTHWISE_H_
#define NPUREF_KERNELS_DEPTHWISE_H_

#include <cstdint>
#include <span>

namespace npuref {

// One line of output pixels. Every array has its channels last.
template <typename Factor, typename Sum>
struct DepthwiseLine {
  int64_t pixels;
  int64_t channels;
  // The first pixel's patch, and the elements from one patch to the next.
  const Factor* patches;
  int64_t patch_step;
  // Where each tap lies in a patch, in the order of k.
  std::span<const int64_t> taps;
  const Sum* weights;  // [taps][channels]
  const Sum* start;    // [channels]
  Sum* sums;           // [pixels][channels]
};

// The caller holds a DefaultFloatMode.
void SumDepthwise(const DepthwiseLine<float, float>& line);

// These sums wrap.
void SumDepthwise(const DepthwiseLine<int8_t, int32_t>& line);

}  // namespace npuref

#endif  // NPUREF_KERNELS_DEPTHWISE_H_
