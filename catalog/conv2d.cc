// Conv2D: its entry, and how a dump's strides and pads are guessed.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/catalog/common_options.h"
#include "npuref/catalog/conv_problem.h"
#include "npuref/catalog/operator.h"
#include "npuref/layout/views.h"
#include "npuref/ops/convolution.h"
#include "npuref/ops/gemm/unit.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

ConvWindow ReadWindow(const JsonField& options) {
  ConvWindow window;
  if (options["strides"]) window.strides = options["strides"].List();
  if (options["dilations"]) window.dilations = options["dilations"].List();
  if (options["pads"]) window.pads = options["pads"].List();
  options["groups"].Read(window.groups);
  return window;
}

Shape NchwAxes(const Layout& layout) {
  return {AxisOf(layout, 'N'), AxisOf(layout, 'C'), AxisOf(layout, 'H'),
          AxisOf(layout, 'W')};
}

absl::StatusOr<std::unique_ptr<Problem>> BindConv(const Call& call) {
  const Layout& x = *call.inputs[0];
  const Layout& filter = *call.inputs[1];
  const DataType type = call.outputs[0].type.value_or(SumTypeOf(x.type()));
  NPUREF_ASSIGN_OR_RETURN(const ConvGeometry geometry,
                          ReadWindow(call.options).Geometry(x, filter));
  ConvPlan plan = {
      .geometry = geometry,
      .axes = {.x = NchwAxes(x), .filter = NchwAxes(filter)},
      .inputs = {ProductInput::kA, ProductInput::kB, ProductInput::kBias},
      .arithmetic = {.out_cast = ReadCastTo(type, call.options)}};
  call.options["unit"].Read(plan.arithmetic.unit);
  call.options["precision"].Read(plan.arithmetic.precision);
  return BindConvolution(call, std::move(plan), type);
}

// The stride and the pads along one axis.
struct AxisWindow {
  int64_t stride;
  int64_t before;
  int64_t after;
};

struct AxisSizes {
  int64_t input;
  // The extent of the input that the filter covers.
  int64_t reach;
  int64_t output;
};

// Those that give these sizes. Unless they are stated, pads are smaller than
// the filter's reach. They are equal if any such fit, and else one apart.
std::vector<AxisWindow> WindowsThatFit(const AxisSizes& sizes,
                                       std::optional<int64_t> stride,
                                       std::optional<Shape> pads) {
  constexpr int64_t kLargestGuess = 64;
  const int64_t least_stride = std::max<int64_t>(stride.value_or(1), 1);
  const int64_t most_stride =
      stride.value_or(std::clamp<int64_t>(sizes.reach, 2, kLargestGuess));
  const int64_t pad_guesses =
      pads ? 1 : std::min(sizes.reach / 2 + 1, kLargestGuess);
  const int64_t most_surplus = pads ? 0 : 1;
  std::vector<AxisWindow> fits;
  for (int64_t surplus = 0; surplus <= most_surplus && fits.empty();
       ++surplus) {
    for (int64_t step = least_stride; step <= most_stride; ++step) {
      for (int64_t pad = 0; pad < pad_guesses; ++pad) {
        const Shape both = pads.value_or(Shape{pad, pad + surplus});
        const int64_t room = sizes.input + both[0] + both[1] - sizes.reach;
        if (room >= 0 && room / step + 1 == sizes.output)
          fits.push_back({.stride = step, .before = both[0], .after = both[1]});
      }
    }
  }
  return fits;
}

absl::Status CheckStatedWindow(const ConvWindow& window) {
  if (window.strides.size() != 2 || window.dilations.size() != 2 ||
      window.pads.size() != 4) {
    return Invalid(
        "strides and dilations are H,W, and pads are top,bottom,left,right");
  }
  for (const Shape& list : {window.strides, window.dilations, window.pads}) {
    const auto is_out_of_range = [](int64_t number) {
      return number < 0 || number > ConvGeometry::kMaxStep;
    };
    if (std::ranges::any_of(list, is_out_of_range))
      return Invalid(ToString(list), " must be numbers up to ",
                     ConvGeometry::kMaxStep);
  }
  return absl::OkStatus();
}

std::string WindowText(const ConvWindow& window) {
  return absl::StrCat("strides ", ToString(window.strides), ", pads ",
                      ToString(window.pads), ", dilations ",
                      ToString(window.dilations), ", groups ", window.groups);
}

absl::StatusOr<std::string> GuessWindow(std::span<const Layout> inputs,
                                        const Shape& output, Json& options) {
  if (inputs[0].shape().size() != 4 || inputs[1].shape().size() != 4 ||
      output.size() != 4)
    return Invalid("a Conv2D's tensors must have 4 axes");
  ConvWindow window = ReadWindow(JsonField::Of(options, ""));
  NPUREF_RETURN_IF_ERROR(CheckStatedWindow(window));
  const Shape x = AsNchw(inputs[0]).shape();
  const Shape filter = AsNchw(inputs[1]).shape();
  window.groups = x[1] / std::max<int64_t>(filter[1], 1);
  const auto fits_along = [&](int axis, char letter) {
    std::optional<int64_t> stride;
    std::optional<Shape> pads;
    if (options.contains("strides")) stride = window.strides[axis];
    if (options.contains("pads"))
      pads = Shape{window.pads[2 * axis], window.pads[2 * axis + 1]};
    return WindowsThatFit(
        {.input = x[2 + axis],
         .reach = (filter[2 + axis] - 1) * window.dilations[axis] + 1,
         .output = output[AxisOf(inputs[0], letter)]},
        stride, pads);
  };
  const std::vector<AxisWindow> along_h = fits_along(0, 'H');
  const std::vector<AxisWindow> along_w = fits_along(1, 'W');
  std::vector<std::string> readings;
  for (const AxisWindow& h : along_h) {
    for (const AxisWindow& w : along_w) {
      window.strides = {h.stride, w.stride};
      window.pads = {h.before, h.after, w.before, w.after};
      if (readings.size() < 2) readings.push_back(WindowText(window));
    }
  }
  options.update({{"strides", ToJson(window.strides)},
                  {"pads", ToJson(window.pads)},
                  {"groups", window.groups}});
  return OnlyReading(readings, "--strides, --pads and perhaps --dilations");
}

constexpr Port kConvInputs[] = {
    {.name = "x", .help = "Images; an ND origin is read as NCHW"},
    {.name = "filter",
     .help = "With an N for each output channel",
     .is_weight = true},
    {.name = "bias",
     .help = "One value for each output channel",
     .optional = true,
     .is_weight = true}};
constexpr Port kConvOutputs[] = {
    {.name = "y", .help = "By default float32 or int32, in the format of x"}};

constexpr Option kConvOptions[] = {
    {.name = "strides",
     .kind = Option::kList,
     .value_name = "H,W",
     .help = "The steps from one window to the next",
     .by_default = "1,1"},
    {.name = "dilations",
     .kind = Option::kList,
     .value_name = "H,W",
     .help = "The steps from one tap to the next",
     .by_default = "1,1"},
    {.name = "pads",
     .kind = Option::kList,
     .value_name = "T,B,L,R",
     .help = "Zeros at the top, bottom, left and right",
     .by_default = "none"},
    {.name = "groups",
     .kind = Option::kInteger,
     .value_name = "N",
     .help = "Equal groups of channels that are convolved apart",
     .by_default = "1"},
    kUnitOption,
    kPrecisionOption,
    kRoundOption,
    kSaturateOption};

}  // namespace

extern const Operator kConv2D = {
    .name = "Conv2D",
    .summary = "Cross-correlates images with a filter, by a stated arithmetic",
    .inputs = kConvInputs,
    .outputs = kConvOutputs,
    .options = kConvOptions,
    .example = R"({"strides": [2, 1], "pads": [1, 1, 0, 0], "unit": "h100",
        "inputs": [{"name": "x", "dtype": "float16", "shape": [1, 20, 6, 5], "format": "NCHW"},
                   {"name": "filter", "dtype": "float16", "shape": [8, 20, 3, 3], "format": "NCHW"}],
        "outputs": [{"name": "y", "format": "NC1HWC0"}]})",
    .bind = BindConv,
    .spread = Operator::Spread::kOverDies,
    .guess_options = GuessWindow};

}  // namespace npuref
