// The quantisers whose scales are given: AscendQuant and its kin, their
// inverses, and the packing of scales.

#include <bit>
#include <memory>
#include <vector>

#include "absl/strings/strip.h"
#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/catalog/quantiser.h"
#include "npuref/kernels/nearest_rounding.h"
#include "npuref/ops/elementwise.h"
#include "npuref/ops/gemm/held_tensor.h"
#include "npuref/ops/packed_scale.h"

namespace npuref {
namespace {

using Bound = absl::StatusOr<std::unique_ptr<Problem>>;
using Steps = absl::StatusOr<std::vector<RowStep>>;

constexpr std::string_view kStaticTypes =
    "int8 int4 hifloat8 float8_e4m3fn float8_e5m2";

// An input that is combined with x, in a shape that broadcasts to it.
struct PortStep {
  RowOp op;
  size_t port;
  Shape shape;
  bool is_squared = false;
};

// Adds the step of an input, if the call has that. One value serves for all,
// and a vector runs along `axis`.
absl::Status AddPortStep(const Call& call, PortStep step, std::string_view name,
                         const absl::StatusOr<int>& axis,
                         std::vector<PortStep>& steps) {
  if (!call.inputs[step.port]) return absl::OkStatus();
  const Layout& values = *call.inputs[step.port];
  const Shape& x = call.inputs[0]->shape();
  if (!IsFloat(values.type()) && !IsInteger(values.type()))
    return Invalid(name, " is ", Name(values.type()), ", which is no number");
  step.shape = Shape(x.size(), 1);
  if (ElementCount(values.shape()) != 1) {
    NPUREF_RETURN_IF_ERROR(axis.status());
    if (x.empty()) return Invalid(name, " must be one value, as x is");
    if (values.shape().size() == 1) step.shape[*axis] = values.shape()[0];
    if (values.shape().size() != 1) step.shape = values.shape();
  }
  if (step.shape.size() != x.size() ||
      BroadcastShape(step.shape, x).value_or(Shape{-1}) != x) {
    return Invalid(name, " has shape ", ToString(values.shape()),
                   ", which does not fit axis ", *axis, " of x, ", ToString(x));
  }
  steps.push_back(step);
  return absl::OkStatus();
}

Steps StepsOfPorts(const std::vector<PortStep>& planned, Inputs inputs) {
  std::vector<RowStep> steps;
  for (const PortStep& step : planned) {
    NPUREF_ASSIGN_OR_RETURN(
        const HeldTensor values,
        HeldTensor::Reshaped(*inputs[step.port], step.shape));
    NPUREF_ASSIGN_OR_RETURN(
        const RowOperand operand,
        RowOperand::Broadcast(values.ref, inputs[0]->layout.shape()));
    steps.push_back({.op = step.op,
                     .operand = step.is_squared ? operand.Squared() : operand});
  }
  return steps;
}

Bound OfPortSteps(const Layout& y, Rounding rounding,
                  const std::vector<PortStep>& steps) {
  return QuantiserProblem::OfSteps(y, rounding, [steps](Inputs inputs) {
    return StepsOfPorts(steps, inputs);
  });
}

bool IsOn(const JsonField& option) { return option && option.Bool(); }

RowStep ConstantStep(RowOp op, const JsonField& value) {
  if (!value) value.Fail("missing; expected a number");
  return {.op = op, .operand = RowOperand::Constant(ReadFloat(value, 0))};
}

Bound BindAscendQuant(const Call& call) {
  const JsonField& options = call.options;
  NPUREF_RETURN_IF_ERROR(CheckTypeOf("x", *call.inputs[0], kWideFloats));
  NPUREF_ASSIGN_OR_RETURN(
      const Layout y,
      QuantisedOutput(call, ReadType(options["dst_type"], DataType::kInt8),
                      kStaticTypes));
  std::vector<RowStep> steps = {
      ConstantStep(RowOp::kMultiply, options["scale"])};
  if (IsOn(options["sqrt_mode"])) steps[0].operand = steps[0].operand.Squared();
  if (options["offset"])
    steps.push_back(ConstantStep(RowOp::kAdd, options["offset"]));
  return QuantiserProblem::OfSteps(
      y, ReadRoundMode(options["round_mode"], y.type()),
      [steps](Inputs) { return steps; });
}

Bound BindAscendQuantV2(const Call& call) {
  const JsonField& options = call.options;
  NPUREF_RETURN_IF_ERROR(CheckTypeOf("x", *call.inputs[0], kWideFloats));
  NPUREF_ASSIGN_OR_RETURN(
      const Layout y,
      QuantisedOutput(call, ReadType(options["dst_type"], DataType::kInt8),
                      kStaticTypes));
  const absl::StatusOr<int> axis = ReadAxis(options["axis"], -1, y.shape());
  std::vector<PortStep> steps;
  NPUREF_RETURN_IF_ERROR(AddPortStep(call,
                                     {.op = RowOp::kMultiply,
                                      .port = 1,
                                      .is_squared = IsOn(options["sqrt_mode"])},
                                     "scale", axis, steps));
  NPUREF_RETURN_IF_ERROR(
      AddPortStep(call, {.op = RowOp::kAdd, .port = 2}, "offset", axis, steps));
  return OfPortSteps(y, ReadRoundMode(options["round_mode"], y.type()), steps);
}

// Such as "torch.quint8", besides the usual names.
DataType ReadTorchType(const JsonField& field) {
  if (!field.IsText()) return ReadType(field, DataType::kInt8);
  const std::string text = field.Text();
  return field.Take(
      ParseDataType(absl::StripPrefix(absl::StripPrefix(text, "torch."), "q")));
}

Bound BindQuantize(const Call& call) {
  NPUREF_RETURN_IF_ERROR(CheckTypeOf("x", *call.inputs[0], kWideFloats));
  NPUREF_ASSIGN_OR_RETURN(
      const Layout y,
      QuantisedOutput(call, ReadTorchType(call.options["dtype"]),
                      "int8 uint8 int32 hifloat8 float8_e4m3fn float8_e5m2"));
  const absl::StatusOr<int> axis = ReadAxis(call.options["axis"], 1, y.shape());
  std::vector<PortStep> steps;
  NPUREF_RETURN_IF_ERROR(AddPortStep(call, {.op = RowOp::kDivide, .port = 1},
                                     "scales", axis, steps));
  NPUREF_RETURN_IF_ERROR(AddPortStep(call, {.op = RowOp::kAdd, .port = 2},
                                     "zero_points", axis, steps));
  return OfPortSteps(y, NearestRounding(y.type()), steps);
}

Bound BindGroupQuant(const Call& call) {
  NPUREF_RETURN_IF_ERROR(CheckTypeOf("x", *call.inputs[0], kWideFloats));
  NPUREF_RETURN_IF_ERROR(CheckTypeOf("scale", *call.inputs[1], kWideFloats));
  NPUREF_ASSIGN_OR_RETURN(
      const Layout y,
      QuantisedOutput(call, ReadType(call.options["dst_type"], DataType::kInt8),
                      kStaticTypes));
  NPUREF_ASSIGN_OR_RETURN(const GroupListInput groups,
                          BindGroupIndex(call, 2, "scale", *call.inputs[1]));
  std::vector<PortStep> offset;
  NPUREF_RETURN_IF_ERROR(
      AddPortStep(call, {.op = RowOp::kAdd, .port = 3}, "offset",
                  Invalid("offset must be one value"), offset));
  const auto steps = [=](Inputs inputs) -> Steps {
    NPUREF_ASSIGN_OR_RETURN(std::vector<RowStep> all,
                            StepsOfPorts(offset, inputs));
    NPUREF_ASSIGN_OR_RETURN(RowStep scale,
                            GroupStep(groups, inputs, *inputs[1]));
    all.insert(all.begin(), std::move(scale));
    return all;
  };
  return QuantiserProblem::OfSteps(y, NearestRounding(y.type()), steps, groups);
}

Bound BindAscendAntiQuant(const Call& call) {
  const JsonField& options = call.options;
  NPUREF_RETURN_IF_ERROR(CheckTypeOf("x", *call.inputs[0], kStaticTypes));
  NPUREF_ASSIGN_OR_RETURN(
      const Layout y,
      QuantisedOutput(call, ReadType(options["dtype"], DataType::kFloat32),
                      kWideFloats));
  std::vector<RowStep> steps = {
      {.op = RowOp::kAdd,
       .operand = RowOperand::Constant(ReadFloat(options["offset"], 0))},
      ConstantStep(RowOp::kMultiply, options["scale"])};
  if (IsOn(options["sqrt_mode"])) steps.push_back(steps.back());
  return QuantiserProblem::OfSteps(y, Rounding::kRint,
                                   [steps](Inputs) { return steps; });
}

Bound BindAscendAntiQuantV2(const Call& call) {
  NPUREF_RETURN_IF_ERROR(CheckTypeOf("x", *call.inputs[0], kStaticTypes));
  NPUREF_ASSIGN_OR_RETURN(
      const Layout y,
      QuantisedOutput(call,
                      ReadType(call.options["dst_type"], DataType::kFloat16),
                      kWideFloats));
  const int last = y.shape().size() - 1;
  std::vector<PortStep> steps;
  NPUREF_RETURN_IF_ERROR(
      AddPortStep(call, {.op = RowOp::kAdd, .port = 2}, "offset", last, steps));
  NPUREF_RETURN_IF_ERROR(AddPortStep(call, {.op = RowOp::kMultiply, .port = 1},
                                     "scale", last, steps));
  if (IsOn(call.options["sqrt_mode"])) steps.push_back(steps.back());
  return OfPortSteps(y, Rounding::kRint, steps);
}

Bound BindDequantBias(const Call& call) {
  constexpr size_t kBias = 3;
  const Layout& x = *call.inputs[0];
  if (x.type() != DataType::kInt32 || x.shape().size() != 2)
    return Invalid("x is ", x.ToString(), ", not a matrix of int32");
  NPUREF_ASSIGN_OR_RETURN(
      const Layout y,
      QuantisedOutput(
          call, ReadType(call.options["output_dtype"], DataType::kFloat16),
          kWideFloats));
  std::vector<PortStep> planned;
  NPUREF_RETURN_IF_ERROR(AddPortStep(call, {.op = RowOp::kMultiply, .port = 1},
                                     "weight_scale", 1, planned));
  NPUREF_RETURN_IF_ERROR(AddPortStep(call, {.op = RowOp::kMultiply, .port = 2},
                                     "activate_scale", 0, planned));
  NPUREF_RETURN_IF_ERROR(AddPortStep(call, {.op = RowOp::kAdd, .port = kBias},
                                     "bias", 1, planned));
  if (!call.inputs[kBias] || IsFloat(call.inputs[kBias]->type()))
    return OfPortSteps(y, Rounding::kRint, planned);

  // An integer bias is added first, and exactly.
  NPUREF_RETURN_IF_ERROR(CheckTypeOf("bias", *call.inputs[kBias], "int32"));
  const Shape bias_shape = planned.back().shape;
  planned.pop_back();
  const auto run =
      [=](Inputs inputs,
          ThreadPool* pool) -> absl::StatusOr<std::vector<Tensor>> {
    NPUREF_ASSIGN_OR_RETURN(const HeldTensor bias,
                            HeldTensor::Reshaped(*inputs[kBias], bias_shape));
    NPUREF_ASSIGN_OR_RETURN(const Layout plain,
                            Layout::Make(DataType::kInt32, y.shape()));
    NPUREF_ASSIGN_OR_RETURN(const Tensor sums,
                            Add(*inputs[0], bias.ref, plain, {}));
    std::vector<std::optional<TensorRef>> with_bias(inputs.begin(),
                                                    inputs.end());
    with_bias[0] = sums.ref();
    return (*OfPortSteps(y, Rounding::kRint, planned))->Run(with_bias, pool);
  };
  return std::make_unique<QuantiserProblem>(std::vector{y}, run);
}

// To 10 fraction bits, with ties to even. A subnormal becomes zero.
float RoundedScale(float scale) {
  constexpr uint32_t kExponentBits = 0x7F800000;
  const auto bits = std::bit_cast<uint32_t>(scale);
  if ((bits & kExponentBits) == kExponentBits) return scale;
  if ((bits & kExponentBits) == 0)
    return std::bit_cast<float>(bits & 0x80000000);
  return std::bit_cast<float>(bits + 0xFFF + (bits >> 13 & 1));
}

absl::StatusOr<Tensor> PackedScales(Inputs inputs, bool rounds,
                                    const Layout& y) {
  const DefaultFloatMode float_mode;
  NPUREF_ASSIGN_OR_RETURN(const std::vector<float> scales,
                          FloatValuesOf(*inputs[0]));
  std::vector<float> offsets = {0};
  if (inputs[1]) {
    NPUREF_ASSIGN_OR_RETURN(offsets, FloatValuesOf(*inputs[1]));
  }
  std::vector<uint64_t> words(ElementCount(y.shape()));
  for (size_t i = 0; i < words.size(); ++i) {
    const float scale = scales[i % scales.size()];
    words[i] = PackScale(rounds ? RoundedScale(scale) : scale,
                         offsets[i % offsets.size()]);
  }
  NPUREF_ASSIGN_OR_RETURN(
      const TensorRef plain,
      TensorRef::Of(
          {.type = y.type(),
           .shape = y.shape(),
           .data = reinterpret_cast<const std::byte*>(words.data())}));
  return Tensor::Copy(plain, y);
}

Bound BindTransQuantParam(const Call& call) {
  const Layout& scale = *call.inputs[0];
  const Layout& offset = call.inputs[1].value_or(scale);
  NPUREF_RETURN_IF_ERROR(CheckTypeOf("scale", scale, "float32"));
  NPUREF_RETURN_IF_ERROR(CheckTypeOf("offset", offset, "float32"));
  NPUREF_ASSIGN_OR_RETURN(const Shape shape,
                          BroadcastShape(scale.shape(), offset.shape()));
  for (const Layout* input : {&scale, &offset}) {
    const int64_t count = ElementCount(input->shape());
    if (count != 1 && count != ElementCount(shape))
      return Invalid("scale and offset must each have one value, or all ",
                     ElementCount(shape));
  }
  int64_t mode = 0;
  call.options["round_mode"].Read(mode);
  if (mode != 0 && mode != 1)
    return Invalid("round_mode is ", mode, ", not 0 or 1");
  NPUREF_ASSIGN_OR_RETURN(const Layout y,
                          call.PlainOutput(0, DataType::kUint64, shape));
  NPUREF_RETURN_IF_ERROR(CheckTypeOf("y", y, "uint64 int64"));
  const auto run = [=](Inputs inputs, ThreadPool*) {
    return Problem::Only(PackedScales(inputs, mode == 1, y));
  };
  return std::make_unique<QuantiserProblem>(std::vector{y}, run);
}

constexpr Port kFloatsToQuantise = {.name = "x",
                                    .help = "Floats of 16 or 32 bits"};
constexpr Port kQuantisedValues = {.name = "x",
                                   .help = "int8, int4 or 8-bit floats"};
constexpr Port kStaticOutputs[] = {{.name = "y", .help = "Of the shape of x"}};

constexpr Option kScaleOption =
    ValueOption("scale", Option::kNumber, "It multiplies each value");
constexpr Option kOffsetOption =
    ValueOption("offset", Option::kNumber, "It is added to each value", "none");
constexpr Option kSqrtModeOption =
    SwitchOption("sqrt_mode", "The scale is the root of the true one");
constexpr Option kStaticRoundOption = ValueOption(
    "round_mode", Option::kText,
    "round, which is to the nearest with ties to even, or floor, ceil or trunc",
    "round");

constexpr Port kAscendQuantInputs[] = {kFloatsToQuantise};
constexpr Option kAscendQuantOptions[] = {kScaleOption, kOffsetOption,
                                          kSqrtModeOption, kStaticRoundOption,
                                          TypeOption("dst_type", "int8")};

constexpr Port kAscendQuantV2Inputs[] = {
    kFloatsToQuantise,
    {.name = "scale",
     .help = "One value, a vector along the axis, or of the rank of x"},
    OptionalPort("offset", "Shaped as a scale may be")};
constexpr Option kAscendQuantV2Options[] = {
    kSqrtModeOption, kStaticRoundOption, TypeOption("dst_type", "int8"),
    ValueOption("axis", Option::kInteger, "A vector of scales runs along it",
                "-1")};

constexpr Port kQuantizeInputs[] = {
    kFloatsToQuantise,
    {.name = "scales",
     .help = "One value, a vector along the axis, or of the rank of x"},
    OptionalPort("zero_points", "Shaped as the scales may be")};
constexpr Option kQuantizeOptions[] = {
    ValueOption(
        "dtype", Option::kType,
        "The type of y, such as torch.qint8, torch.quint8 or torch.qint32",
        "int8"),
    ValueOption("axis", Option::kInteger, "A vector of scales runs along it",
                "1")};

constexpr Port kGroupQuantInputs[] = {
    {.name = "x", .help = "[S, H]"},
    {.name = "scale", .help = "[E, H], a row for each group"},
    {.name = "group_index", .help = "[E], the row at which each group ends"},
    OptionalPort("offset", "One value")};
constexpr Option kGroupQuantOptions[] = {TypeOption("dst_type", "int8")};

constexpr Port kAntiQuantInputs[] = {kQuantisedValues};
constexpr Option kAntiQuantOptions[] = {kScaleOption, kOffsetOption,
                                        kSqrtModeOption,
                                        TypeOption("dtype", "float32")};

constexpr Port kAntiQuantV2Inputs[] = {
    kQuantisedValues,
    {.name = "scale", .help = "One value, or one for each column"},
    OptionalPort("offset", "Shaped as the scale may be")};
constexpr Option kAntiQuantV2Options[] = {kSqrtModeOption,
                                          TypeOption("dst_type", "float16")};

constexpr Port kDequantBiasInputs[] = {
    {.name = "x", .help = "int32 [M, N]"},
    {.name = "weight_scale", .help = "[N]"},
    OptionalPort("activate_scale", "[M]"),
    OptionalPort("bias", "[N], of int32 or of floats")};
constexpr Option kDequantBiasOptions[] = {
    TypeOption("output_dtype", "float16")};

constexpr Port kTransQuantParamInputs[] = {
    {.name = "scale", .help = "float32"},
    OptionalPort("offset", "float32; it and the scale broadcast")};
constexpr Port kTransQuantParamOutputs[] = {
    {.name = "y", .help = "Packed scales, as uint64"}};
constexpr Option kTransQuantParamOptions[] = {
    ValueOption("round_mode", Option::kInteger,
                "0 cuts the scale to 10 fraction bits, and 1 rounds it", "0")};

}  // namespace

extern const Operator kAscendQuant = {
    .name = "AscendQuant",
    .summary = "Quantises by one scale and one offset",
    .inputs = kAscendQuantInputs,
    .outputs = kStaticOutputs,
    .options = kAscendQuantOptions,
    .example = R"({"scale": 90.5, "offset": -3,
        "inputs": [{"name": "x", "dtype": "float16", "shape": [5, 40]}],
        "outputs": [{"name": "y"}]})",
    .bind = BindAscendQuant,
    .formula =
        "y = Q(x * s + offset), where s is scale, or scale * scale under "
        "sqrt_mode.",
    .source = "ops-nn, quant/ascend_quant: its golden script and its kernel",
    .our_choice = "We follow Ascend 950. Older chips compute this in float16."};

extern const Operator kAscendQuantV2 = {
    .name = "AscendQuantV2",
    .summary = "Quantises by tensors of scales and offsets",
    .inputs = kAscendQuantV2Inputs,
    .outputs = kStaticOutputs,
    .options = kAscendQuantV2Options,
    .example = R"({"axis": 0, "round_mode": "floor",
        "inputs": [{"name": "x", "dtype": "float16", "shape": [5, 40]},
                   {"name": "scale", "dtype": "float16", "shape": [5], "range": [20, 90]}],
        "outputs": [{"name": "y"}]})",
    .bind = BindAscendQuantV2,
    .formula =
        "y = Q(x * s + offset), where s is scale, or scale * scale under "
        "sqrt_mode.",
    .source = "ops-nn, quant/ascend_quant_v2: its golden script and its kernel",
    .our_choice =
        "We follow Ascend 950. Under sqrt_mode, older chips compute (x * "
        "scale) * scale."};

extern const Operator kQuantize = {
    .name = "Quantize",
    .summary = "Quantises by dividing, as PyTorch does",
    .inputs = kQuantizeInputs,
    .outputs = kStaticOutputs,
    .options = kQuantizeOptions,
    .example = R"({"dtype": "torch.qint8",
        "inputs": [{"name": "x", "dtype": "float32", "shape": [5, 40]},
                   {"name": "scales", "dtype": "float32", "shape": [40], "range": [0.01, 0.1]}],
        "outputs": [{"name": "y"}]})",
    .bind = BindQuantize,
    .formula = "y = Q(x / scales + zero_points), with a true division.",
    .source = "ops-nn, quant/quantize: its golden script"};

extern const Operator kGroupQuant = {
    .name = "GroupQuant",
    .summary = "Quantises each group of rows by its own scales",
    .inputs = kGroupQuantInputs,
    .outputs = kStaticOutputs,
    .options = kGroupQuantOptions,
    .example =
        R"({"inputs": [{"name": "x", "dtype": "float16", "shape": [5, 40]},
                   {"name": "scale", "dtype": "float16", "shape": [2, 40], "range": [20, 90]},
                   {"name": "group_index", "dtype": "int32", "shape": [2], "values": [2, 5]}],
        "outputs": [{"name": "y"}]})",
    .bind = BindGroupQuant,
    .formula = "y = Q(x * scale[e] + offset) for the rows of group e.",
    .source = "ops-nn, quant/group_quant: its README and tests"};

extern const Operator kAscendAntiQuant = {
    .name = "AscendAntiQuant",
    .summary = "Dequantises by one scale and one offset",
    .inputs = kAntiQuantInputs,
    .outputs = kStaticOutputs,
    .options = kAntiQuantOptions,
    .example = R"({"scale": 0.37, "offset": 2,
        "inputs": [{"name": "x", "dtype": "int8", "shape": [5, 40]}],
        "outputs": [{"name": "y"}]})",
    .bind = BindAscendAntiQuant,
    .formula =
        "y = (x + offset) * scale, and times scale again under sqrt_mode.",
    .source = "ops-nn, quant/ascend_anti_quant"};

extern const Operator kAscendAntiQuantV2 = {
    .name = "AscendAntiQuantV2",
    .summary = "Dequantises by a scale and an offset for each column",
    .inputs = kAntiQuantV2Inputs,
    .outputs = kStaticOutputs,
    .options = kAntiQuantV2Options,
    .example = R"({"inputs": [{"name": "x", "dtype": "int8", "shape": [5, 40]},
                   {"name": "scale", "dtype": "float32", "shape": [40]}],
        "outputs": [{"name": "y"}]})",
    .bind = BindAscendAntiQuantV2,
    .formula =
        "y = (x + offset) * scale, and times scale again under sqrt_mode.",
    .source = "ops-nn, quant/ascend_anti_quant_v2"};

extern const Operator kDequantBias = {
    .name = "DequantBias",
    .summary = "Scales the int32 sums of a product, and adds a bias",
    .inputs = kDequantBiasInputs,
    .outputs = kStaticOutputs,
    .options = kDequantBiasOptions,
    .example = R"({"output_dtype": "bfloat16",
        "inputs": [{"name": "x", "dtype": "int32", "shape": [5, 40]},
                   {"name": "weight_scale", "dtype": "float32", "shape": [40]}],
        "outputs": [{"name": "y"}]})",
    .bind = BindDequantBias,
    .formula =
        "y = (x + an int32 bias) * weight_scale * activate_scale + a float "
        "bias.",
    .source = "ops-nn, quant/dequant_bias"};

extern const Operator kTransQuantParamV2 = {
    .name = "TransQuantParamV2",
    .summary = "Packs scales and offsets into uint64",
    .inputs = kTransQuantParamInputs,
    .outputs = kTransQuantParamOutputs,
    .options = kTransQuantParamOptions,
    .example = R"({"round_mode": 1,
        "inputs": [{"name": "scale", "dtype": "float32", "shape": [40]},
                   {"name": "offset", "dtype": "float32", "shape": [40], "range": [-300, 300]}],
        "outputs": [{"name": "y"}]})",
    .bind = BindTransQuantParam,
    .formula =
        "Bits 13 to 31 are the top of the scale, bits 37 to 45 are the offset, "
        "rounded with ties to even and clamped, and bit 46 is set. Mode 1 "
        "rounds the scale first, with ties to even, and flushes subnormals.",
    .source = "ops-nn, quant/trans_quant_param_v2: its manual and its kernel"};

}  // namespace npuref
