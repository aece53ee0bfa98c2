#include "npuref/ops/convolution.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/layout_internals.h"
#include "npuref/layout/program.h"
#include "npuref/layout/views.h"
#include "npuref/ops/gemm/block_mover.h"
#include "npuref/ops/gemm/depthwise.h"
#include "npuref/ops/gemm/held_tensor.h"
#include "npuref/ops/gemm/product.h"
#include "npuref/ops/gemm/unit.h"
#include "npuref/ops/matmul_problem.h"

namespace npuref {
namespace {

// [groups, rows, columns], without the first axis for a single group.
Shape GroupMatrices(const ConvGeometry& geometry, int64_t rows) {
  if (geometry.groups == 1) return {rows, geometry.group_outputs()};
  return {geometry.groups, rows, geometry.group_outputs()};
}

// A value for each output channel, as a row for each group.
absl::StatusOr<std::optional<HeldTensor>> ByGroup(
    const std::optional<TensorRef>& values, const ConvGeometry& geometry) {
  if (!values) return std::nullopt;
  const Shape& shape = values->layout.shape();
  if (shape != Shape{geometry.filter[0]})
    return Invalid("shape ", ToString(shape), " is not [", geometry.filter[0],
                   "]");
  return HeldTensor::Reshaped(*values, GroupMatrices(geometry, 1));
}

absl::StatusOr<Factors> WeightsOf(const TensorRef& filter,
                                  const ConvGeometry& geometry) {
  const Shape shape = GroupMatrices(geometry, geometry.depth());
  if (!HasData(filter)) {
    NPUREF_ASSIGN_OR_RETURN(Layout layout,
                            Layout::Make(filter.layout.type(), shape));
    return Factors{.source = TensorRef{.layout = std::move(layout)}};
  }
  // A filter is transposed faster into the GEMM's panels than into long rows,
  // and read faster from them.
  const int64_t outputs = geometry.group_outputs();
  const int64_t panel = GemmPanelWidth();
  const int64_t width = outputs % panel == 0 ? panel : outputs;
  NPUREF_ASSIGN_OR_RETURN(Tensor matrices,
                          geometry.FilterMatrices(filter, width));
  return Factors::Owning(std::move(matrices), shape,
                         width == outputs
                             ? Storage()
                             : Storage{.format = std::string(kPanelFormula),
                                       .options = {.c0 = panel}});
}

// The boxes in which the output is computed: whole images, or else bands along
// the first spatial axis. Each box's input and output stay in the cache.
class Bands {
 public:
  Bands(const ConvGeometry& geometry, const Shape& output, bool is_depthwise)
      : output_(output) {
    // Packing the filter again for each band needs some hundreds of pixels to
    // pay. Depthwise sums pack nothing, and want the second cache.
    const int64_t band_bytes = is_depthwise ? 1 << 19 : 3 << 19;
    const int64_t least_pixels = is_depthwise ? 49 : 256;
    const int64_t pixel_bytes =
        4 * std::max(output[1], geometry.input[1] * geometry.strides.back());
    const int64_t pixels = std::max(band_bytes / pixel_bytes, least_pixels);
    const int64_t image_pixels = ElementCount(output) / output[0] / output[1];
    const int64_t most_lines = CeilDiv(pixels, image_pixels / output[2]);
    images_ = CeilDiv(
        output[0],
        CeilDiv(output[0], std::max<int64_t>(pixels / image_pixels, 1)));
    lines_ = CeilDiv(output[2], CeilDiv(output[2], most_lines));
  }

  int64_t count() const { return CeilDiv(output_[0], images_) * per_image(); }

  Slice At(int64_t index) const {
    Slice band = Slice::All(output_);
    band.offset[0] = index / per_image() * images_;
    band.shape[0] = images_;
    band.offset[2] = index % per_image() * lines_;
    band.shape[2] = lines_;
    return band.Overlap(Slice::All(output_));
  }

 private:
  int64_t per_image() const { return CeilDiv(output_[2], lines_); }

  // Channels first.
  Shape output_;
  int64_t images_;
  int64_t lines_;
};

}  // namespace

absl::StatusOr<ConvGeometry> ConvWindow::Geometry(const Layout& x,
                                                  const Layout& filter) const {
  for (const Layout* layout : {&x, &filter}) {
    if (AxisOf(*layout, 'N') < 0)
      return Invalid(layout->ToString(), " is not 4-D");
  }
  return ConvGeometry{
      .input = AsNchw(x).shape(),
      .filter = AsNchw(filter).shape(),
      .strides = strides,
      .dilations = dilations,
      .pads = pads,
      .groups = groups,
      .channel_block = LayoutInternals::binding(filter).sizes[Size::kC0]};
}

absl::StatusOr<Shape> ConvWindow::ResultShape(const Layout& x,
                                              const Layout& filter) const {
  NPUREF_ASSIGN_OR_RETURN(const ConvGeometry geometry, Geometry(x, filter));
  NPUREF_ASSIGN_OR_RETURN(const Shape nchw, geometry.OutputShape());
  Shape shape = nchw;
  for (int axis = 0; axis < nchw.size(); ++axis)
    shape[AxisOf(x, "NCHW"[axis])] = nchw[axis];
  return shape;
}

absl::StatusOr<Convolution> Convolution::OfImages(const TensorRef& x,
                                                  const TensorRef& filter,
                                                  const ConvWindow& window,
                                                  MatMulOptions product) {
  NPUREF_ASSIGN_OR_RETURN(const ConvGeometry geometry,
                          window.Geometry(x.layout, filter.layout));
  NPUREF_RETURN_IF_ERROR(Within("x", x.Check()));
  NPUREF_RETURN_IF_ERROR(Within("the filter", filter.Check()));
  Shape output_axes;
  for (const char letter : {'N', 'C', 'H', 'W'})
    output_axes.push_back(AxisOf(x.layout, letter));
  if (product.bias)
    NPUREF_RETURN_IF_ERROR(Within("bias", product.bias->Check()));
  if (!product.out_type) product.out_type = SumTypeOf(x.layout.type());
  return Make({.ref = {.layout = AsNchw(x.layout), .bytes = x.bytes}},
              {.layout = AsNchw(filter.layout), .bytes = filter.bytes},
              geometry, output_axes, std::move(product));
}

absl::StatusOr<Convolution> Convolution::Make(const HeldTensor& x,
                                              const TensorRef& filter,
                                              ConvGeometry geometry,
                                              const Shape& output_axes,
                                              MatMulOptions product) {
  NPUREF_ASSIGN_OR_RETURN(const Shape output, geometry.OutputShape());
  NPUREF_RETURN_IF_ERROR(CheckShape(output));
  const DataType type = x.ref.layout.type();
  if (Bits(type) == 4) return Invalid("a convolution takes no 4-bit inputs");
  NPUREF_ASSIGN_OR_RETURN(const Unit unit, ParseUnit(product.unit, type));
  // Padding channels fill places in a fused block, a swapped pair or a span. To
  // other units they are nothing.
  if (unit.kind != Unit::kBlockFused && unit.Period() == 1) {
    geometry.channel_block =
        std::min(geometry.channel_block, geometry.group_channels());
  }

  NPUREF_ASSIGN_OR_RETURN(const std::optional<HeldTensor> bias,
                          Within("bias", ByGroup(product.bias, geometry)));
  NPUREF_ASSIGN_OR_RETURN(
      const std::optional<HeldTensor> scale,
      Within("scale", ByGroup(product.scales.scale, geometry)));
  if (bias) product.bias = bias->ref;
  if (scale) product.scales.scale = scale->ref;
  NPUREF_ASSIGN_OR_RETURN(Factors weights, WeightsOf(filter, geometry));
  NPUREF_ASSIGN_OR_RETURN(
      const TensorRef no_patches,
      TensorRef::Of({.type = type, .shape = {0, geometry.depth()}}));
  NPUREF_ASSIGN_OR_RETURN(
      Contraction no_pixels,
      ContractionOf({.source = no_patches}, std::move(weights),
                    GroupMatrices(geometry, 0), geometry.depth(), product,
                    {.cuts_lone_scale = false}));
  Convolution convolution(x, std::move(geometry), std::move(no_pixels));
  convolution.output_axes_ = output_axes;
  convolution.channels_first_shape_ = output;
  return convolution;
}

Shape Convolution::ChannelsFirst(const Shape& logical) const {
  Shape reordered;
  for (const int64_t axis : output_axes_)
    reordered.push_back(logical[static_cast<int>(axis)]);
  return reordered;
}

Shape Convolution::Logical(const Shape& channels_first) const {
  Shape logical = channels_first;
  for (int i = 0; i < output_axes_.size(); ++i)
    logical[static_cast<int>(output_axes_[i])] = channels_first[i];
  return logical;
}

Shape Convolution::shape() const { return Logical(channels_first_shape_); }

absl::StatusOr<Contraction> Convolution::Sums(const Slice& box) const {
  const Slice output = {.offset = ChannelsFirst(box.offset),
                        .shape = ChannelsFirst(box.shape)};
  const int64_t channels = channels_first_shape_[1];
  if (output.shape[1] != channels)
    return Invalid("a convolution cannot be cut along its channels");
  Contraction contraction = no_pixels_;
  NPUREF_ASSIGN_OR_RETURN(contraction.a.source,
                          Patches::Make(geometry_, x_.ref, output));
  contraction.box =
      Slice::All(GroupMatrices(geometry_, ElementCount(box.shape) / channels));
  PixelRows& pixels = contraction.pixels.emplace();
  for (const int64_t axis : ChannelsLastOrder(box.shape.size())) {
    pixels.axes.push_back(output_axes_[static_cast<int>(axis)]);
    pixels.extents.push_back(output.shape[static_cast<int>(axis)]);
  }
  return contraction;
}

absl::StatusOr<Tensor> Convolution::Run(const Layout& out,
                                        ThreadPool* pool) const {
  NPUREF_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(out));
  NPUREF_RETURN_IF_ERROR(RunBands(result, pool));
  return result;
}

absl::Status Convolution::RunBands(Tensor& result, ThreadPool* pool) const {
  const Layout& out = result.layout();
  std::byte* const out_data = result.bytes().data();
  if (ElementCount(out.shape()) == 0) return absl::OkStatus();
  std::optional<DepthwiseSums> depthwise;
  if (DepthwiseSums::Serves(no_pixels_, geometry_)) {
    NPUREF_ASSIGN_OR_RETURN(depthwise, DepthwiseSums::Make(no_pixels_));
  }
  // The GEMM has cast its sums already.
  const CastOptions cast = depthwise ? no_pixels_.out_cast : CastOptions();
  const Bands bands(geometry_, channels_first_shape_, depthwise.has_value());
  // Bands of 4-bit elements may meet within a byte.
  const bool share_bands = bands.count() > 1 && Bits(out.type()) != 4;
  return TryParallelFor(
      share_bands ? pool : nullptr, bands.count(),
      [&](int64_t index, int /*worker*/) -> absl::Status {
        const Slice band = bands.At(index);
        const Slice box = {.offset = Logical(band.offset),
                           .shape = Logical(band.shape)};
        NPUREF_ASSIGN_OR_RETURN(const Contraction sums, Sums(box));
        NPUREF_ASSIGN_OR_RETURN(
            const Tensor values,
            depthwise ? depthwise->Run(sums)
                      : RunProduct(sums, share_bands ? nullptr : pool));
        NPUREF_ASSIGN_OR_RETURN(
            const Program program,
            Program::Make(values.layout(),
                          UncheckedSlice(out, box.offset, box.shape), cast,
                          /*pad=*/false));
        program.Run(values.bytes(), out_data);
        return absl::OkStatus();
      });
}

}  // namespace npuref
