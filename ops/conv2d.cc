// The outputs are computed in bands of rows. A band's patches are unrolled into
// a matrix of a few MiB, which MatMul multiplies by the filter.

#include "npuref/ops/conv2d.h"

#include <algorithm>
#include <utility>

#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/kernels/tile.h"
#include "npuref/layout/layout_internals.h"
#include "npuref/layout/program.h"
#include "npuref/ops/matmul.h"
#include "npuref/ops/unit.h"

namespace npuref {
namespace {

enum Axis : uint8_t { kN, kC, kH, kW };

// Of the unrolled matrix, and of its result.
constexpr int64_t kBandBytes = 3 << 19;

absl::Status CheckList(std::string_view name, const Shape& list, int size,
                       int64_t least) {
  if (list.size() == size && std::ranges::all_of(list, [&](int64_t v) {
        return v >= least && v <= 1 << 14;
      }))
    return absl::OkStatus();
  return Invalid(name, " is ", ToString(list), "; it must be ", size,
                 " numbers from ", least, " to 16384");
}

// One group of a convolution. Every layout is seen as NCHW.
class Group {
 public:
  Group(TensorRef x, const Shape& filter, const Conv2DOptions& options,
        int64_t c0)
      : x_(std::move(x)),
        filter_(filter),
        options_(options),
        c0_(c0),
        depth_(RoundUp(filter[kC], c0) * filter[kH] * filter[kW]) {}

  // The [K, O] matrix of a group's filter.
  absl::StatusOr<Tensor> Weights(const TensorRef& filter) const {
    NPUREF_ASSIGN_OR_RETURN(
        const Layout layout,
        Layout::Make(filter.layout.type(), filter_,
                     {absl::StrCat("C/", c0_, " H W C%", c0_, ", N")}));
    return Tensor::Copy(filter, layout);
  }

  // The [outputs, K] matrix of a band of the result.
  absl::StatusOr<Tensor> Unroll(const Slice& band) const {
    NPUREF_ASSIGN_OR_RETURN(const Tensor patch, Patch(band));
    const Shape& size = patch.layout().storage_shape();
    const int64_t width = Bits(x_.layout.type()) / 8;
    const int64_t pixel = c0_ * width;
    const int64_t line = size[3] * pixel;
    NPUREF_ASSIGN_OR_RETURN(
        const Layout layout,
        Layout::Make(
            x_.layout.type(),
            {band.shape[kN] * band.shape[kH] * band.shape[kW], depth_}));
    NPUREF_ASSIGN_OR_RETURN(Tensor matrix, Tensor::Allocate(layout));
    const Loop outputs = {band.shape[kW], options_.strides[1] * pixel,
                          depth_ * width};
    // Without dilation, a row of taps is one run.
    const int64_t joined = options_.dilations[1] == 1 ? filter_[kW] : 1;
    const Loop taps = {filter_[kW] / joined, options_.dilations[1] * pixel,
                       pixel};
    const Tile tile = {
        {{joined * pixel, 1, 1},
         outputs,
         taps,
         {filter_[kH], options_.dilations[0] * line, filter_[kW] * pixel}},
        0,
        1};
    for (int64_t row = 0; row < band.shape[kN] * band.shape[kH]; ++row) {
      for (int64_t c1 = 0; c1 < size[1]; ++c1) {
        const int64_t first_line =
            (row / band.shape[kH] * size[1] + c1) * size[2] +
            row % band.shape[kH] * options_.strides[0];
        CopyRuns(tile, patch.bytes().data() + first_line * line,
                 matrix.bytes().data() + row * outputs.extent * outputs.dst +
                     c1 * filter_[kH] * filter_[kW] * pixel,
                 false);
      }
    }
    return matrix;
  }

  int64_t depth() const { return depth_; }

 private:
  // The input under a band, with its zero padding, in blocks of c0 channels.
  absl::StatusOr<Tensor> Patch(const Slice& band) const {
    Slice under = band;
    under.offset[kC] = 0;
    under.shape[kC] = filter_[kC];
    for (const int i : {0, 1}) {
      under.offset[kH + i] =
          band.offset[kH + i] * options_.strides[i] - options_.pads[2 * i];
      under.shape[kH + i] = (band.shape[kH + i] - 1) * options_.strides[i] +
                            (filter_[kH + i] - 1) * options_.dilations[i] + 1;
    }
    NPUREF_ASSIGN_OR_RETURN(
        const Layout layout,
        Layout::Make(x_.layout.type(), under.shape,
                     {absl::StrCat("N, C/", c0_, ", H, W, C%", c0_)}));
    NPUREF_ASSIGN_OR_RETURN(Tensor patch, Tensor::Allocate(layout));
    const Slice inside = under.Overlap(Slice::All(x_.layout.shape()));
    if (inside != under) std::ranges::fill(patch.bytes(), std::byte{0});
    if (ElementCount(inside.shape) == 0) return patch;
    NPUREF_ASSIGN_OR_RETURN(const TensorRef values, Window(x_, inside));
    NPUREF_RETURN_IF_ERROR(patch.Paste(values, inside.Within(under).offset));
    return patch;
  }

  const TensorRef x_;
  const Shape filter_;
  const Conv2DOptions& options_;
  const int64_t c0_;
  const int64_t depth_;
};

absl::Status RunGroup(const Group& group, const TensorRef& filter,
                      const MatMulOptions& options, const Layout& out,
                      std::byte* out_data, ThreadPool* pool) {
  const Shape& shape = out.shape();
  NPUREF_ASSIGN_OR_RETURN(const Tensor weights, group.Weights(filter));
  NPUREF_ASSIGN_OR_RETURN(const TensorRef b,
                          TensorRef::Of(weights.ref().stored()));
  // Packing the filter again for each band needs some hundreds of outputs to
  // pay.
  const int64_t outputs = std::max<int64_t>(
      kBandBytes /
          std::max(ByteSize(b.layout.type(), group.depth()), 4 * shape[kC]),
      256);
  const int64_t images =
      std::clamp<int64_t>(outputs / (shape[kH] * shape[kW]), 1, shape[kN]);
  const int64_t rows =
      CeilDiv(shape[kH], CeilDiv(shape[kH], CeilDiv(outputs, shape[kW])));
  const int64_t bands = CeilDiv(shape[kH], rows);
  const int64_t tasks = CeilDiv(shape[kN], images) * bands;
  return TryParallelFor(
      Bits(out.type()) == 4 ? nullptr : pool, tasks,
      [&](int64_t task, int /*worker*/) -> absl::Status {
        const Slice band = Slice{
            {task / bands * images, 0, task % bands * rows, 0},
            {images, shape[kC], rows,
             shape[kW]}}.Overlap(Slice::All(shape));
        NPUREF_ASSIGN_OR_RETURN(const Tensor a, group.Unroll(band));
        NPUREF_ASSIGN_OR_RETURN(
            const Tensor y,
            MatMul(a.ref(), b, options, tasks == 1 ? pool : nullptr));
        NPUREF_ASSIGN_OR_RETURN(
            const Layout pixels,
            Layout::Make(out.type(), band.shape, {"NHWC", "NCHW"}));
        NPUREF_ASSIGN_OR_RETURN(
            const Program program,
            Program::Make(pixels,
                          LayoutInternals::Window(out, band.offset, band.shape),
                          {}, /*pad=*/false));
        program.Run(y.bytes(), out_data);
        return absl::OkStatus();
      });
}

}  // namespace

absl::StatusOr<Shape> Conv2DOptions::ResultShape(const Layout& x,
                                                 const Layout& filter) const {
  NPUREF_RETURN_IF_ERROR(CheckList("strides", strides, 2, 1));
  NPUREF_RETURN_IF_ERROR(CheckList("dilations", dilations, 2, 1));
  NPUREF_RETURN_IF_ERROR(CheckList("pads", pads, 4, 0));
  for (const Layout* layout : {&x, &filter}) {
    if (LayoutInternals::AxisOf(*layout, 'N') < 0)
      return Invalid(layout->ToString(), " is not 4-D");
  }
  const Shape in = LayoutInternals::AsNchw(x).shape();
  const Shape taps = LayoutInternals::AsNchw(filter).shape();
  if (groups < 1 || ElementCount(taps) == 0 || taps[kN] % groups != 0 ||
      in[kC] != CappedProduct(taps[kC], groups)) {
    return Invalid("a filter of ", taps[kN], " outputs and ", taps[kC],
                   " channels does not fit ", in[kC], " channels in ", groups,
                   " groups");
  }
  Shape shape = x.shape();
  shape[LayoutInternals::AxisOf(x, 'C')] = taps[kN];
  for (const int i : {0, 1}) {
    const int64_t room = in[kH + i] + pads[2 * i] + pads[2 * i + 1] -
                         (taps[kH + i] - 1) * dilations[i] - 1;
    if (room < 0)
      return Invalid("the filter is larger than the padded input along ",
                     i == 0 ? "H" : "W");
    shape[LayoutInternals::AxisOf(x, "HW"[i])] = room / strides[i] + 1;
  }
  return shape;
}

absl::StatusOr<Tensor> Conv2D(const TensorRef& x, const TensorRef& filter,
                              const Conv2DOptions& options, ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(const Shape shape,
                          options.ResultShape(x.layout, filter.layout));
  const DataType type = x.layout.type();
  if (Bits(type) == 4) return Invalid("Conv2D takes no 4-bit inputs");
  NPUREF_ASSIGN_OR_RETURN(const Unit unit, ParseUnit(options.unit, type));
  MatMulOptions product = {
      .unit = options.unit,
      .precision = options.precision,
      .out_type = options.out_type.value_or(SumTypeOf(type)),
      .out_cast = options.out_cast};
  Storage storage = options.out_storage.value_or(x.layout.storage());
  storage.origin = x.layout.storage().origin;
  NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                          Layout::Make(*product.out_type, shape, storage));
  NPUREF_ASSIGN_OR_RETURN(Tensor y, Tensor::Allocate(layout));
  const Layout images = LayoutInternals::AsNchw(x.layout);
  const Layout filters = LayoutInternals::AsNchw(filter.layout);
  if (options.bias &&
      options.bias->layout.shape() != Shape{filters.shape()[kN]}) {
    return Invalid("bias: shape ", ToString(options.bias->layout.shape()),
                   " is not [", filters.shape()[kN], "]");
  }
  // Padding channels fill places in a fused block. To other units they are
  // nothing.
  int64_t c0 = LayoutInternals::binding(filter.layout).sizes[Size::kC0];
  if (unit.kind != Unit::kBlockFused) c0 = std::min(c0, filters.shape()[kC]);
  const Sharding by_channel = {{options.groups}, {-1, 0, -1, -1}};
  const Sharding by_output = {{options.groups}, {0, -1, -1, -1}};
  for (int64_t g = 0; g < options.groups && ElementCount(shape) > 0; ++g) {
    const Slice own = by_output.SliceOf(filters.shape(), g);
    const Slice out =
        by_channel.SliceOf(LayoutInternals::AsNchw(layout).shape(), g);
    NPUREF_ASSIGN_OR_RETURN(
        TensorRef input,
        Window({images, x.bytes}, by_channel.SliceOf(images.shape(), g)));
    NPUREF_ASSIGN_OR_RETURN(const TensorRef taps,
                            Window({filters, filter.bytes}, own));
    if (options.bias) {
      NPUREF_ASSIGN_OR_RETURN(
          product.bias,
          Window(*options.bias, {{own.offset[kN]}, {own.shape[kN]}}));
    }
    NPUREF_RETURN_IF_ERROR(
        RunGroup(Group(std::move(input), own.shape, options, c0), taps, product,
                 LayoutInternals::Window(LayoutInternals::AsNchw(layout),
                                         out.offset, out.shape),
                 y.bytes().data(), pool));
  }
  return y;
}

}  // namespace npuref
