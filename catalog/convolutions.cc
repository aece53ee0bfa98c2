// The vendor's convolutions, over one to three spatial axes. They differ in
// their ports, and share one way to state the window.

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/catalog/conv_problem.h"
#include "npuref/catalog/vendor_product.h"

namespace npuref {
namespace {

// The letters of the axes in channels-first order, by the number of axes.
std::string_view ChannelsFirstLetters(int axes) {
  constexpr std::string_view kLetters[] = {"NCL", "NCHW", "NCDHW"};
  return kLetters[axes - 3];
}

// The tensor's origin format gives the order of its axes. If that is ND, the
// option does.
absl::StatusOr<Shape> ReadConvAxes(std::string_view name, const Layout& tensor,
                                   const JsonField& option) {
  const std::string_view wanted = ChannelsFirstLetters(tensor.shape().size());
  std::string order = tensor.storage().origin;
  if (order == "ND")
    order = option ? absl::AsciiStrToUpper(option.Text()) : wanted;
  if (!std::ranges::is_permutation(order, wanted))
    return Invalid(name, " is in the order ", Quoted(order),
                   ", which is not one of the axes ", wanted);
  Shape axes;
  for (const char letter : wanted)
    axes.push_back(static_cast<int64_t>(order.find(letter)));
  return axes;
}

// The vendor gives a number for each axis of x, in its order.
absl::StatusOr<Shape> ReadSpatialSteps(const JsonField& field,
                                       const Shape& axes) {
  const Shape given = field ? field.List() : Shape(axes.size(), 1);
  const auto along = [&](int axis) {
    return given[static_cast<int>(axes[axis])];
  };
  if (given.size() != axes.size() || along(0) != 1 || along(1) != 1) {
    return field.Check(Invalid("it must have a number for each of the ",
                               axes.size(), " axes of x, with 1 for N and C"));
  }
  Shape steps;
  for (int axis = ConvGeometry::kFirstSpatialAxis; axis < axes.size(); ++axis)
    steps.push_back(along(axis));
  return steps;
}

// Replaces the pads by those that a pad_mode asks for.
absl::Status ApplyPadMode(const Call& call, ConvPlan& plan) {
  enum class PadMode : uint8_t {
    kSpecific,
    kValid,
    kSame,
    kSameUpper,
    kSameLower
  };
  constexpr std::string_view kNames[] = {"SPECIFIC", "VALID", "SAME",
                                         "SAME_UPPER", "SAME_LOWER"};
  const JsonField field = call.options["pad_mode"];
  const PadMode mode =
      field ? field.Take(ParseChoice<PadMode>("mode", field.Text(), kNames))
            : PadMode::kSpecific;
  if (mode == PadMode::kSpecific) return absl::OkStatus();
  ConvGeometry& geometry = plan.geometry;
  geometry.pads = {};
  for (int axis = 0; axis < geometry.strides.size(); ++axis) {
    const int own = ConvGeometry::kFirstSpatialAxis + axis;
    const int64_t extent =
        call.inputs[0]->shape()[static_cast<int>(plan.axes.x[own])];
    const int64_t taps =
        call.inputs[1]->shape()[static_cast<int>(plan.axes.filter[own])];
    // The geometry refuses steps beyond these limits.
    const int64_t stride =
        std::clamp<int64_t>(geometry.strides[axis], 1, ConvGeometry::kMaxStep);
    const int64_t dilation = std::clamp<int64_t>(geometry.dilations[axis], 1,
                                                 ConvGeometry::kMaxStep);
    const int64_t covered =
        (CeilDiv(extent, stride) - 1) * stride + (taps - 1) * dilation + 1;
    const int64_t total =
        mode == PadMode::kValid ? 0 : std::max<int64_t>(covered - extent, 0);
    const int64_t before =
        mode == PadMode::kSameLower ? total - total / 2 : total / 2;
    geometry.pads.push_back(before);
    geometry.pads.push_back(total - before);
  }
  return absl::OkStatus();
}

absl::StatusOr<ConvPlan> ReadConvPlan(const Call& call,
                                      std::vector<ProductInput> inputs,
                                      int least_axes, int most_axes) {
  const JsonField& options = call.options;
  const Layout& x = *call.inputs[0];
  const Layout& filter = *call.inputs[1];
  NPUREF_RETURN_IF_ERROR(CheckRefusedInputs(call, inputs));
  const int axes = x.shape().size();
  if (axes < least_axes || axes > most_axes || filter.shape().size() != axes)
    return Invalid("x is ", ToString(x.shape()), " and the filter ",
                   ToString(filter.shape()), ", but each needs ", most_axes,
                   " axes");
  ConvPlan plan = {.inputs = std::move(inputs), .has_open_hf32 = true};
  NPUREF_ASSIGN_OR_RETURN(plan.axes.x,
                          ReadConvAxes("x", x, options["data_format"]));
  NPUREF_ASSIGN_OR_RETURN(
      plan.axes.filter,
      ReadConvAxes("the filter", filter, options["filter_format"]));
  if (!options["strides"]) return Invalid("strides is missing");
  NPUREF_ASSIGN_OR_RETURN(plan.geometry.strides,
                          ReadSpatialSteps(options["strides"], plan.axes.x));
  NPUREF_ASSIGN_OR_RETURN(plan.geometry.dilations,
                          ReadSpatialSteps(options["dilations"], plan.axes.x));
  plan.geometry.pads = options["pads"]
                           ? options["pads"].List()
                           : Shape(2 * plan.geometry.strides.size(), 0);
  options["groups"].Read(plan.geometry.groups);
  NPUREF_RETURN_IF_ERROR(ApplyPadMode(call, plan));
  options[kUnitOption.name].Read(plan.arithmetic.unit);
  options[kFloat16Option.name].Read(plan.narrows_to_float16);
  ReadHf32(options, "tf32", plan.arithmetic);
  if (x.type() != DataType::kFloat32) plan.narrows_to_float16 = false;
  if (x.type() != DataType::kFloat32 || plan.narrows_to_float16)
    plan.arithmetic.precision.clear();
  return plan;
}

absl::StatusOr<std::unique_ptr<Problem>> BindVendorConv(
    const Call& call, std::vector<ProductInput> inputs, int least_axes,
    int most_axes) {
  NPUREF_ASSIGN_OR_RETURN(ConvPlan plan, ReadConvPlan(call, std::move(inputs),
                                                      least_axes, most_axes));
  const auto scale = std::ranges::find(plan.inputs, ProductInput::kScale);
  const bool is_scaled =
      scale != plan.inputs.end() && call.inputs[scale - plan.inputs.begin()];
  DataType type = call.inputs[0]->type();
  if (IsInteger(type)) type = DataType::kInt32;
  if (is_scaled) type = ReadType(call.options["dtype"], DequantisedType(call));
  type = call.outputs[0].type.value_or(type);
  plan.arithmetic.out_cast = VendorCast(type);
  if (Bits(type) <= 8)
    plan.arithmetic.out_cast.rounding =
        ReadRoundMode(call.options["round_mode"], type);
  return BindConvolution(call, std::move(plan), type);
}

absl::StatusOr<std::unique_ptr<Problem>> BindConv2DV2(const Call& call) {
  using enum ProductInput;
  return BindVendorConv(call, {kA, kB, kBias, kRefused}, /*least_axes=*/3,
                        /*most_axes=*/4);
}

absl::StatusOr<std::unique_ptr<Problem>> BindConv3DV2(const Call& call) {
  using enum ProductInput;
  return BindVendorConv(call, {kA, kB, kBias, kScale, kRefused, kRefused},
                        /*least_axes=*/5, /*most_axes=*/5);
}

template <int kAxes>
absl::StatusOr<std::unique_ptr<Problem>> BindQuantConv(const Call& call) {
  using enum ProductInput;
  return BindVendorConv(call, {kA, kB, kScale, kBias, kRefused}, kAxes, kAxes);
}

constexpr Port kImages = {.name = "x", .help = "In NCHW, NHWC, NCDHW or NDHWC"};
constexpr Port kFilter = {
    .name = "filter",
    .help = "In NCHW, HWCN, NCDHW or DHWCN, with an N for each output channel"};
constexpr Port kChannelBias =
    OptionalPort("bias", "One value for each output channel");
constexpr Port kConvOffset = OptionalPort("offset", "It must be left out");
constexpr Port kConv2DV2Inputs[] = {kImages, kFilter, kChannelBias,
                                    kOffsetWPort};
constexpr Port kConv3DV2Inputs[] = {
    kImages,      kFilter,
    kChannelBias, OptionalPort("scale", "One value for each output channel"),
    kConvOffset,  kOffsetWPort};
constexpr Port kQuantConvInputs[] = {
    kImages,
    kFilter,
    {.name = "scale", .help = "A packed scale for each output channel"},
    kChannelBias,
    kConvOffset};
constexpr Port kVendorConvOutputs[] = {
    {.name = "y",
     .help = "By default in the format of x, and of its type unless there is a "
             "scale"}};

// Only the quantised ones have the last.
constexpr Option kQuantConvOptions[] = {
    ValueOption("strides", Option::kList,
                "One for each axis of x, in its order"),
    ValueOption("pads", Option::kList,
                "Before and after each spatial axis: D, then H, then W",
                "none"),
    ValueOption("dilations", Option::kList,
                "One for each axis of x, in its order", "1 for each"),
    ValueOption("groups", Option::kInteger,
                "Equal groups of channels that are convolved apart", "1"),
    ValueOption("pad_mode", Option::kText,
                "SPECIFIC, VALID, SAME, SAME_UPPER or SAME_LOWER",
                "SPECIFIC, which takes the pads"),
    ValueOption("data_format", Option::kText,
                "The order of the axes of x, if its format is ND",
                "channels first"),
    ValueOption("filter_format", Option::kText, "The same for the filter",
                "channels first"),
    ValueOption("round_mode", Option::kText,
                "For an output of 8 bits, as a static quantiser's",
                "the nearest value"),
    kOffsetXOption,
    kHf32Option,
    kFloat16Option,
    kUnitOption,
    kDequantisedTypeOption};
constexpr std::span<const Option> kVendorConvOptions =
    std::span(kQuantConvOptions).first(std::size(kQuantConvOptions) - 1);

constexpr std::string_view kConvFormula =
    "y = (the sum + bias) * scale, but after int8 sums a float bias comes "
    "last. SAME pads so that an extent becomes ceil(n / stride), with the odd "
    "one at the end, and SAME_LOWER has that at the start.";
constexpr std::string_view kConvChoice =
    "The sum is Conv2D's, with depth outermost. hf32 keeps 10 fraction bits, "
    "and the default rule also accepts 11. The scripts clip 16-bit results to "
    "65504, and we do not.";

}  // namespace

extern const Operator kConv2DV2 = {
    .name = "Conv2DV2",
    .summary = "The vendor's convolution over two axes, or over one as NCL",
    .inputs = kConv2DV2Inputs,
    .outputs = kVendorConvOutputs,
    .options = kVendorConvOptions,
    .example = R"({"strides": [1, 2, 1, 1], "pad_mode": "SAME",
        "inputs": [{"name": "x", "dtype": "float16", "shape": [1, 6, 5, 20], "format": "NHWC"},
                   {"name": "filter", "dtype": "float16", "shape": [3, 3, 20, 8], "format": "HWCN"}],
        "outputs": [{"name": "y"}]})",
    .bind = BindConv2DV2,
    .formula = kConvFormula,
    .source = "ops-nn, conv/conv2d_v2: its golden script",
    .our_choice = kConvChoice};

extern const Operator kConv3DV2 = {
    .name = "Conv3DV2",
    .summary = "A convolution over three axes, perhaps of int8 with a scale",
    .inputs = kConv3DV2Inputs,
    .outputs = kVendorConvOutputs,
    .options = kVendorConvOptions,
    .example =
        R"({"strides": [1, 1, 1, 2, 1], "pads": [1, 1, 0, 0, 1, 0], "groups": 2,
        "inputs": [{"name": "x", "dtype": "bfloat16", "shape": [1, 40, 3, 6, 5], "format": "NCDHW"},
                   {"name": "filter", "dtype": "bfloat16", "shape": [8, 20, 2, 3, 2], "format": "NCDHW"},
                   {"name": "bias", "dtype": "float32", "shape": [8]}],
        "outputs": [{"name": "y"}]})",
    .bind = BindConv3DV2,
    .formula = kConvFormula,
    .source = "ops-nn, conv/conv3d_v2: its golden script",
    .our_choice = kConvChoice};

extern const Operator kQuantConv2D = {
    .name = "QuantConv2D",
    .summary = "A convolution of 8-bit operands over two axes, with scales",
    .inputs = kQuantConvInputs,
    .outputs = kVendorConvOutputs,
    .options = kQuantConvOptions,
    .example = R"({"strides": [1, 1, 1, 1], "dtype": "float32",
        "inputs": [{"name": "x", "dtype": "int8", "shape": [1, 20, 6, 5], "format": "NCHW"},
                   {"name": "filter", "dtype": "int8", "shape": [8, 20, 3, 3], "format": "NCHW"},
                   {"name": "scale", "dtype": "float32", "shape": [8]}],
        "outputs": [{"name": "y"}]})",
    .bind = BindQuantConv<4>,
    .formula = kConvFormula,
    .source = "ops-nn, conv: the quantised convolutions' golden scripts",
    .our_choice = kConvChoice};

extern const Operator kQuantConv3D = {
    .name = "QuantConv3D",
    .summary = "A convolution of 8-bit operands over three axes, with scales",
    .inputs = kQuantConvInputs,
    .outputs = kVendorConvOutputs,
    .options = kQuantConvOptions,
    .example = R"({"strides": [1, 1, 1, 1, 1],
        "inputs": [{"name": "x", "dtype": "float8_e4m3fn", "shape": [1, 3, 6, 5, 20], "format": "NDHWC"},
                   {"name": "filter", "dtype": "float8_e4m3fn", "shape": [2, 3, 3, 20, 8], "format": "DHWCN"},
                   {"name": "scale", "dtype": "float32", "shape": [8]}],
        "outputs": [{"name": "y"}]})",
    .bind = BindQuantConv<5>,
    .formula = kConvFormula,
    .source = "ops-nn, conv/quant_conv3d: its golden script",
    .our_choice = kConvChoice};

}  // namespace npuref
