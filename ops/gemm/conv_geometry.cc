#include "npuref/ops/gemm/conv_geometry.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/kernels/tile.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/views.h"

namespace npuref {
namespace {

constexpr int kSpatial = ConvGeometry::kFirstSpatialAxis;

absl::Status CheckList(std::string_view name, const Shape& list, int size,
                       int64_t least) {
  const auto in_range = [&](int64_t number) {
    return number >= least && number <= ConvGeometry::kMaxStep;
  };
  if (list.size() == size && std::ranges::all_of(list, in_range))
    return absl::OkStatus();
  return Invalid(name, " is ", ToString(list), "; it must be ", size,
                 " numbers from ", least, " to ", ConvGeometry::kMaxStep);
}

std::string SpatialAxisName(int axis, int spatial_axes) {
  constexpr std::string_view kLetters = "DHW";
  if (spatial_axes > std::ssize(kLetters))
    return absl::StrCat("spatial axis ", axis);
  return {kLetters[kLetters.size() - spatial_axes + axis]};
}

Shape TapsOf(const Shape& filter) {
  Shape taps;
  for (int axis = kSpatial; axis < filter.size(); ++axis)
    taps.push_back(filter[axis]);
  return taps;
}

Shape WithChannelsLast(const Shape& channels_first) {
  Shape reordered;
  for (const int64_t axis : ChannelsLastOrder(channels_first.size()))
    reordered.push_back(channels_first[static_cast<int>(axis)]);
  return reordered;
}

}  // namespace

Shape ChannelsLastOrder(int rank) {
  Shape order = {0};
  for (int axis = kSpatial; axis < rank; ++axis) order.push_back(axis);
  order.push_back(1);
  return order;
}

absl::StatusOr<Shape> ConvGeometry::OutputShape() const {
  NPUREF_RETURN_IF_ERROR(CheckList("strides", strides, spatial_axes(), 1));
  NPUREF_RETURN_IF_ERROR(CheckList("dilations", dilations, spatial_axes(), 1));
  NPUREF_RETURN_IF_ERROR(CheckList("pads", pads, 2 * spatial_axes(), 0));
  if (groups < 1 || ElementCount(filter) == 0 || filter[0] % groups != 0 ||
      input[1] != CappedProduct(group_channels(), groups)) {
    return Invalid("a filter of ", filter[0], " outputs and ", filter[1],
                   " channels does not fit ", input[1], " channels in ", groups,
                   " groups");
  }
  Shape shape = {input[0], filter[0]};
  for (int axis = 0; axis < spatial_axes(); ++axis) {
    const int64_t padded =
        pads[2 * axis] + input[kSpatial + axis] + pads[2 * axis + 1];
    if (padded < Reach(axis)) {
      return Invalid("the filter is larger than the padded input along ",
                     SpatialAxisName(axis, spatial_axes()));
    }
    shape.push_back((padded - Reach(axis)) / strides[axis] + 1);
  }
  return shape;
}

int64_t ConvGeometry::taps() const { return ElementCount(TapsOf(filter)); }

int64_t ConvGeometry::Reach(int spatial_axis) const {
  return (filter[kSpatial + spatial_axis] - 1) * dilations[spatial_axis] + 1;
}

ConvGeometry::Term ConvGeometry::TermOf(int64_t k) const {
  const int64_t inner_taps = taps() / outer_taps();
  const int64_t blocks = CeilDiv(group_channels(), channel_block);
  const int64_t line = k / channel_block / inner_taps;
  return {.channel = line % blocks * channel_block + k % channel_block,
          .tap = line / blocks * inner_taps + k / channel_block % inner_taps};
}

Slice ConvGeometry::InputUnder(const Slice& output) const {
  Slice under = {.offset = {output.offset[0], 0},
                 .shape = {output.shape[0], input[1]}};
  for (int axis = 0; axis < spatial_axes(); ++axis) {
    const int64_t steps =
        std::max<int64_t>(output.shape[kSpatial + axis] - 1, 0);
    under.offset.push_back(output.offset[kSpatial + axis] * strides[axis] -
                           pads[2 * axis]);
    under.shape.push_back(steps * strides[axis] + Reach(axis));
  }
  return under;
}

absl::StatusOr<Tensor> ConvGeometry::FilterMatrices(const TensorRef& values,
                                                    int64_t width) const {
  const DataType type = values.layout.type();
  // A format's formula names the axes of four, so other taps are merged first.
  TensorRef four_axes = values;
  std::optional<Tensor> merged;
  if (filter.size() != 4) {
    NPUREF_ASSIGN_OR_RETURN(merged, ToPlain(values, type));
    NPUREF_ASSIGN_OR_RETURN(
        four_axes, TensorRef::Of({.type = type,
                                  .shape = {filter[0], filter[1], outer_taps(),
                                            taps() / outer_taps()},
                                  .data = merged->bytes().data()}));
  }
  const std::string formula =
      absl::StrCat("N/", width, merged ? ", H C/" : ", C/", channel_block,
                   merged ? " W C%" : " H W C%", channel_block, ", N%", width);
  NPUREF_ASSIGN_OR_RETURN(
      const Layout layout,
      Layout::Make(type, four_axes.layout.shape(), {.format = formula}));
  return Tensor::Copy(four_axes, layout);
}

absl::StatusOr<Patches> Patches::Make(const ConvGeometry& geometry,
                                      const TensorRef& input,
                                      const Slice& output) {
  Patches patches;
  patches.geometry_ = geometry;
  patches.type_ = input.layout.type();
  patches.output_pixels_ = WithChannelsLast(output.shape);
  patches.output_pixels_.pop_back();

  const Slice under = geometry.InputUnder(output);
  const Slice inside = under.Overlap(Slice::All(geometry.input));
  const DataType packed =
      IsInteger(patches.type_) ? DataType::kInt8 : DataType::kFloat32;
  NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                          Layout::Make(packed, WithChannelsLast(under.shape)));
  NPUREF_ASSIGN_OR_RETURN(Tensor pixels, Tensor::Allocate(layout));
  if (inside != under) std::ranges::fill(pixels.bytes(), std::byte{0});
  if (ElementCount(inside.shape) > 0) {
    NPUREF_ASSIGN_OR_RETURN(TensorRef values, Window(input, inside));
    values.layout =
        Permuted(values.layout, ChannelsLastOrder(inside.shape.size()));
    NPUREF_RETURN_IF_ERROR(
        pixels.Paste(values, WithChannelsLast(inside.Within(under).offset)));
  }
  patches.pixels_ = std::make_shared<Tensor>(std::move(pixels));
  return patches;
}

const std::byte* Patches::PatchOf(int64_t pixel) const {
  Shape corner = Unravel(pixel, output_pixels_);
  for (int axis = 0; axis < geometry_.spatial_axes(); ++axis)
    corner[1 + axis] *= geometry_.strides[axis];
  corner.push_back(0);
  return pixels_->bytes().data() +
         ByteSize(packed_type(), Ravel(corner, pixels_->layout().shape()));
}

int64_t Patches::patch_step() const {
  return geometry_.strides.back() * geometry_.input[1];
}

int64_t Patches::PlaceOf(int64_t k) const {
  const ConvGeometry::Term term = geometry_.TermOf(k);
  const Shape tap = Unravel(term.tap, TapsOf(geometry_.filter));
  Shape place = {0};
  for (int axis = 0; axis < tap.size(); ++axis)
    place.push_back(tap[axis] * geometry_.dilations[axis]);
  place.push_back(term.channel);
  return Ravel(place, pixels_->layout().shape());
}

std::vector<Patches::Run> Patches::RunsOf(int64_t first_k,
                                          int64_t count) const {
  const int64_t block_size = geometry_.channel_block;
  std::vector<Run> runs;
  for (int64_t k = first_k; k < first_k + count;
       k = RoundUp(k + 1, block_size)) {
    const int64_t channel = geometry_.TermOf(k).channel;
    const int64_t length =
        std::min({block_size - k % block_size, first_k + count - k,
                  geometry_.group_channels() - channel});
    if (length <= 0) continue;
    const Run run = {.from = PlaceOf(k), .to = k - first_k, .count = length};
    const bool continues_last =
        !runs.empty() && runs.back().from + runs.back().count == run.from &&
        runs.back().to + runs.back().count == run.to;
    if (continues_last) {
      runs.back().count += length;
    } else {
      runs.push_back(run);
    }
  }
  return runs;
}

void Patches::Read(int64_t group, const Rect& rect, std::byte* block) const {
  const int64_t width = ItemSize(packed_type());
  const int64_t row_bytes = rect.columns * width;
  if (geometry_.group_channels() % geometry_.channel_block != 0)
    std::memset(block, 0, rect.rows * row_bytes);
  const std::vector<Run> runs = RunsOf(rect.column, rect.columns);
  // Each turn takes the pixels of one line along the last spatial axis.
  for (int64_t row = 0; row < rect.rows;) {
    const int64_t pixel = rect.row + row;
    const Loop line = {.extent = std::min(line_pixels() - pixel % line_pixels(),
                                          rect.rows - row),
                       .src = patch_step() * width,
                       .dst = row_bytes};
    const std::byte* first_patch =
        PatchOf(pixel) + group * geometry_.group_channels() * width;
    for (const Run& run : runs) {
      Tile tile = OneRun(run.count * width);
      tile.loops[1] = line;
      CopyRuns(tile, first_patch + run.from * width,
               block + row * row_bytes + run.to * width, /*stream=*/false);
    }
    row += line.extent;
  }
}

}  // namespace npuref
