// The geometry of a convolution with any number of spatial axes, and its
// patches: the input seen as a matrix with a row for each output pixel.
//
// Every tensor here is seen channels first, as [N, C, spatial axes...]. The k
// of a sum run in FRACTAL_Z's order: C / C0, the taps, C % C0. With three
// spatial axes, the taps along the first come before all of these, as in
// FRACTAL_Z_3D.

#ifndef NPUREF_OPS_GEMM_CONV_GEOMETRY_H_
#define NPUREF_OPS_GEMM_CONV_GEOMETRY_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/gemm/blockwise_values.h"

namespace npuref {

struct ConvGeometry {
  static constexpr int kFirstSpatialAxis = 2;
  static constexpr int64_t kMaxStep = 1 << 14;

  // Fails, naming the list or the axis, unless the fields fit together. The
  // other methods need a geometry that passes.
  absl::StatusOr<Shape> OutputShape() const;

  int spatial_axes() const { return input.size() - kFirstSpatialAxis; }
  int64_t group_channels() const { return filter[1]; }
  int64_t group_outputs() const { return filter[0] / groups; }
  int64_t taps() const;
  // Those that come before the channel blocks in the order of k.
  int64_t outer_taps() const {
    return spatial_axes() == 3 ? filter[kFirstSpatialAxis] : 1;
  }
  // The extent of the input that the filter covers along a spatial axis.
  int64_t Reach(int spatial_axis) const;

  // The products of one sum. Those of the channels that fill up the last block
  // are zeros, and count too.
  int64_t depth() const {
    return RoundUp(group_channels(), channel_block) * taps();
  }
  // Within a group, and among the taps in row-major order.
  struct Term {
    int64_t channel;
    int64_t tap;
  };
  Term TermOf(int64_t k) const;
  bool IsPadding(int64_t k) const {
    return TermOf(k).channel >= group_channels();
  }

  // The box of the input under a box of the output, with all channels. It
  // reaches beyond the input where that is padded.
  Slice InputUnder(const Slice& output) const;

  // The filter as a row-major [outputs / width, depth, width]. The width must
  // divide a group's outputs.
  absl::StatusOr<Tensor> FilterMatrices(const TensorRef& values,
                                        int64_t width) const;

  Shape input;
  // [outputs, channels of a group, taps along each spatial axis...].
  Shape filter;
  // One for each spatial axis.
  Shape strides;
  Shape dilations;
  // Before and after each spatial axis.
  Shape pads;
  int64_t groups = 1;
  // C0.
  int64_t channel_block = 1;
};

// A matrix of [pixels, depth] for each group, which is never stored whole.
class Patches {
 public:
  // For the pixels of one box of the output. It copies the input under them.
  static absl::StatusOr<Patches> Make(const ConvGeometry& geometry,
                                      const TensorRef& input,
                                      const Slice& output);

  const ConvGeometry& geometry() const { return geometry_; }
  // Of the input.
  DataType type() const { return type_; }
  // As the kernels take factors: int8 for integers, and otherwise float32.
  DataType packed_type() const { return pixels_->layout().type(); }

  // Writes dense rows of packed_type().
  void Read(int64_t group, const Rect& rect, std::byte* block) const;

  // The patches in place, as elements of packed_type(). A line is the output's
  // pixels along its last spatial axis.
  int64_t line_pixels() const { return output_pixels_.back(); }
  const std::byte* PatchOf(int64_t pixel) const;
  // The elements from one patch of a line to the next.
  int64_t patch_step() const;
  // Where this k lies in a patch of the first group.
  int64_t PlaceOf(int64_t k) const;

 private:
  // Consecutive k whose values are neighbours in the input. Places count
  // elements, from a patch's first one and from the rectangle's first column.
  struct Run {
    int64_t from;
    int64_t to;
    int64_t count;
  };

  Patches() = default;
  std::vector<Run> RunsOf(int64_t first_k, int64_t count) const;

  ConvGeometry geometry_;
  DataType type_ = DataType::kFloat32;
  // [N, spatial axes...] of the output's box.
  Shape output_pixels_;
  // The input under it, padding included, as [N, spatial axes..., C].
  std::shared_ptr<const Tensor> pixels_;
};

// The axes of a channels-first tensor of this rank, with the channels last.
Shape ChannelsLastOrder(int rank);

}  // namespace npuref

#endif  // NPUREF_OPS_GEMM_CONV_GEOMETRY_H_
