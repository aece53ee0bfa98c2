// The quantisers that find their own scales: for each row, column, block or MX
// block. ops/block_quant.h has their arithmetic.

#include <algorithm>
#include <memory>
#include <vector>

#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/catalog/quantiser.h"
#include "npuref/kernels/nearest_rounding.h"
#include "npuref/ops/block_quant.h"
#include "npuref/ops/gemm/held_tensor.h"
#include "npuref/ops/mx_scales.h"

namespace npuref {
namespace {

constexpr std::string_view kDynamicTypes =
    "int8 int4 float8_e4m3fn float8_e5m2 hifloat8";
constexpr std::string_view kMxTypes =
    "float4_e2m1 float4_e1m2 float8_e4m3fn float8_e5m2";

// The product of the extents of axes [begin, end).
int64_t CountOfAxes(const Shape& shape, int begin, int end) {
  int64_t count = 1;
  for (int axis = begin; axis < end; ++axis) count *= shape[axis];
  return count;
}

absl::Status CheckDynamicInput(const Layout& x, int least_axes) {
  if (IsFloat(x.type()) && Bits(x.type()) <= 32 &&
      x.shape().size() >= least_axes)
    return absl::OkStatus();
  return Invalid("x is ", x.ToString(),
                 ", not floats of up to 32 bits with at least ", least_axes,
                 least_axes == 1 ? " axis" : " axes");
}

absl::StatusOr<int64_t> ReadBlockSize(const JsonField& field,
                                      int64_t otherwise) {
  const int64_t size = field ? field.Integer() : otherwise;
  if (size >= 1 && size <= kMaxElements) return size;
  return field.Check(Invalid("it is ", size, "; it must be at least 1"));
}

// The parts of a BlockQuant that its output's type decides.
BlockQuant QuantTo(DataType type, const JsonField& options) {
  const float stated = ReadFloat(options["dst_type_max"], 0);
  const bool is_replaced = type == DataType::kHiFloat8 && stated > 0;
  return {.maximum = is_replaced ? stated : *QuantisedMaximum(type),
          .rounding = NearestRounding(type)};
}

absl::StatusOr<Layout> ScaleOutput(const Call& call, size_t port, DataType type,
                                   const Shape& shape) {
  NPUREF_ASSIGN_OR_RETURN(Layout layout, call.PlainOutput(port, type, shape));
  NPUREF_RETURN_IF_ERROR(
      CheckTypeOf(port == 1 ? "scale" : "offset", layout, Name(type)));
  return layout;
}

absl::StatusOr<Tensor> TensorOfFloats(std::vector<float> values,
                                      const Layout& layout) {
  // An empty row has no block, and still a scale.
  values.resize(ElementCount(layout.shape()));
  NPUREF_ASSIGN_OR_RETURN(
      const TensorRef plain,
      TensorRef::Of(
          {.type = DataType::kFloat32,
           .shape = layout.shape(),
           .data = reinterpret_cast<const std::byte*>(values.data())}));
  return Tensor::Copy(plain, layout);
}

// y, the scales, and the offsets if there is an output for them.
absl::StatusOr<std::vector<Tensor>> RunBlockQuant(
    const BlockQuant& quant, const TensorRef& x, std::vector<RowStep> smoothing,
    const std::vector<Layout>& outputs, ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(BlockQuant::Result result,
                          quant.Run(x, std::move(smoothing), outputs[0], pool));
  std::vector<Tensor> tensors;
  tensors.push_back(std::move(result.y));
  for (size_t port = 1; port < outputs.size(); ++port) {
    NPUREF_ASSIGN_OR_RETURN(
        Tensor values,
        TensorOfFloats(std::move(port == 1 ? result.scales : result.offsets),
                       outputs[port]));
    tensors.push_back(std::move(values));
  }
  return tensors;
}

enum class QuantMode : uint8_t { kPerToken, kPerChannel, kPerTensor };

// Sets the blocks of a mode, and gives the shape of their scales.
Shape SetBlocks(QuantMode mode, const Shape& x, BlockQuant& quant) {
  const int last = x.size() - 1;
  Shape scales = x;
  quant.columns = x[last];
  quant.block_columns = std::max<int64_t>(quant.columns, 1);
  quant.rows = CountOfAxes(x, 0, last);
  if (mode == QuantMode::kPerToken) {
    scales.pop_back();
    return scales;
  }
  if (mode == QuantMode::kPerChannel) {
    quant.batches = CountOfAxes(x, 0, last - 1);
    quant.rows = x[last - 1];
    quant.block_columns = 1;
    scales.erase(last - 1);
  }
  quant.block_rows = std::max<int64_t>(quant.rows, 1);
  return mode == QuantMode::kPerChannel ? scales : Shape{1};
}

// The smooth scales run along the axis that is reduced, or else along the last.
absl::StatusOr<Shape> SmoothingShape(const Layout& smooth, const Shape& x,
                                     QuantMode mode) {
  const int axis = x.size() - (mode == QuantMode::kPerChannel ? 2 : 1);
  if (smooth.shape() != Shape{x[axis]})
    return Invalid("smooth_scales is ", smooth.ToString(),
                   ", not floats of shape [", x[axis], "]");
  Shape shape(x.size(), 1);
  shape[axis] = x[axis];
  return shape;
}

absl::StatusOr<std::unique_ptr<Problem>> BindRowQuant(const Call& call,
                                                      QuantMode mode,
                                                      ScaleFormula formula) {
  const Layout& x = *call.inputs[0];
  const std::optional<Layout>& smooth = call.inputs[1];
  NPUREF_RETURN_IF_ERROR(
      CheckDynamicInput(x, mode == QuantMode::kPerChannel ? 2 : 1));
  if (smooth && !IsFloat(smooth->type()))
    return Invalid("smooth_scales is ", smooth->ToString(), ", not floats");
  std::optional<GroupListInput> groups;
  Shape smoothing_shape;
  if (call.inputs[2]) {
    if (!smooth || mode == QuantMode::kPerChannel)
      return Invalid(
          "group_index needs smooth_scales, and cannot go with perchannel");
    NPUREF_ASSIGN_OR_RETURN(groups,
                            BindGroupIndex(call, 2, "smooth_scales", *smooth));
  } else if (smooth) {
    NPUREF_ASSIGN_OR_RETURN(smoothing_shape,
                            SmoothingShape(*smooth, x.shape(), mode));
  }
  NPUREF_ASSIGN_OR_RETURN(
      const Layout y,
      QuantisedOutput(call, ReadType(call.options["dst_type"], DataType::kInt8),
                      kDynamicTypes));
  BlockQuant quant = QuantTo(y.type(), call.options);
  quant.formula = formula;
  const Shape scales = SetBlocks(mode, x.shape(), quant);
  std::vector<Layout> outputs = {y};
  while (outputs.size() < (formula == ScaleFormula::kAsymmetric ? 3U : 2U)) {
    NPUREF_ASSIGN_OR_RETURN(
        Layout layout,
        ScaleOutput(call, outputs.size(), DataType::kFloat32, scales));
    outputs.push_back(std::move(layout));
  }
  const auto run =
      [=](Inputs inputs,
          ThreadPool* pool) -> absl::StatusOr<std::vector<Tensor>> {
    std::vector<RowStep> smoothing(inputs[1] ? 1 : 0, {.op = RowOp::kMultiply});
    if (groups) {
      NPUREF_ASSIGN_OR_RETURN(smoothing[0],
                              GroupStep(*groups, inputs, *inputs[1]));
    } else if (inputs[1]) {
      NPUREF_ASSIGN_OR_RETURN(
          const HeldTensor values,
          HeldTensor::Reshaped(*inputs[1], smoothing_shape));
      NPUREF_ASSIGN_OR_RETURN(smoothing[0].operand,
                              RowOperand::Broadcast(values.ref, y.shape()));
    }
    return RunBlockQuant(quant, *inputs[0], std::move(smoothing), outputs,
                         pool);
  };
  return std::make_unique<QuantiserProblem>(outputs, run, groups);
}

absl::StatusOr<std::unique_ptr<Problem>> BindDynamicQuant(const Call& call) {
  return BindRowQuant(call, QuantMode::kPerToken, ScaleFormula::kSymmetric);
}

absl::StatusOr<std::unique_ptr<Problem>> BindDynamicQuantV2(const Call& call) {
  constexpr std::string_view kModes[] = {"pertoken", "perchannel", "pertensor"};
  QuantMode mode = QuantMode::kPerToken;
  if (const JsonField field = call.options["quant_mode"])
    mode = field.Take(ParseChoice<QuantMode>("mode", field.Text(), kModes));
  bool is_symmetrical = false;
  call.options["is_symmetrical"].Read(is_symmetrical);
  return BindRowQuant(
      call, mode,
      is_symmetrical ? ScaleFormula::kSymmetric : ScaleFormula::kAsymmetric);
}

absl::StatusOr<std::unique_ptr<Problem>> BindDynamicBlockQuant(
    const Call& call) {
  const DefaultFloatMode float_mode;
  const JsonField& options = call.options;
  NPUREF_RETURN_IF_ERROR(CheckDynamicInput(*call.inputs[0], 2));
  NPUREF_ASSIGN_OR_RETURN(
      const Layout y,
      QuantisedOutput(call,
                      ReadType(options["dst_type"], DataType::kFloat8E5M2),
                      kDynamicTypes));
  BlockQuant quant = QuantTo(y.type(), options);
  quant.formula = ScaleFormula::kFiniteQuotient;
  quant.rounding = ReadRoundMode(options["round_mode"], y.type());
  if (const float least = ReadFloat(options["min_scale"], 0); least > 0)
    quant.largest_scale = 1 / least;
  NPUREF_ASSIGN_OR_RETURN(quant.block_rows,
                          ReadBlockSize(options["row_block_size"], 1));
  NPUREF_ASSIGN_OR_RETURN(quant.block_columns,
                          ReadBlockSize(options["col_block_size"], 128));
  Shape scales = y.shape();
  const int last = scales.size() - 1;
  quant.batches = CountOfAxes(scales, 0, last - 1);
  quant.rows = scales[last - 1];
  quant.columns = scales[last];
  scales[last - 1] = CeilDiv(quant.rows, quant.block_rows);
  scales[last] = CeilDiv(quant.columns, quant.block_columns);
  NPUREF_ASSIGN_OR_RETURN(const Layout scale,
                          ScaleOutput(call, 1, DataType::kFloat32, scales));
  const std::vector<Layout> outputs = {y, scale};
  return std::make_unique<QuantiserProblem>(
      outputs, [=](Inputs inputs, ThreadPool* pool) {
        return RunBlockQuant(quant, *inputs[0], {}, outputs, pool);
      });
}

// A tensor as [outer, extent, inner], with blocks along the middle axis.
struct MxBlocks {
  static absl::StatusOr<MxBlocks> Of(const Call& call) {
    const Shape& x = call.inputs[0]->shape();
    if (x.full())
      return Invalid("x has too many axes for its scales to have one more");
    NPUREF_ASSIGN_OR_RETURN(const int axis,
                            ReadAxis(call.options["axis"], -1, x));
    NPUREF_ASSIGN_OR_RETURN(const int64_t size,
                            ReadBlockSize(call.options["blocksize"], kMxBlock));
    MxBlocks blocks = {.axis = axis,
                       .size = size,
                       .outer = CountOfAxes(x, 0, axis),
                       .extent = x[axis],
                       .inner = CountOfAxes(x, axis + 1, x.size()),
                       .scales = x};
    blocks.scales[axis] = CeilDiv(x[axis], size);
    return blocks;
  }

  bool RunAlongRows() const { return inner == 1; }

  int axis;
  int64_t size;
  int64_t outer;
  int64_t extent;
  int64_t inner;
  // Before they are paired.
  Shape scales;
};

absl::StatusOr<std::unique_ptr<Problem>> BindDynamicMxQuant(const Call& call) {
  const JsonField& options = call.options;
  NPUREF_RETURN_IF_ERROR(CheckDynamicInput(*call.inputs[0], 1));
  NPUREF_ASSIGN_OR_RETURN(const MxBlocks blocks, MxBlocks::Of(call));
  NPUREF_ASSIGN_OR_RETURN(
      const Layout y,
      QuantisedOutput(call,
                      ReadType(options["dst_type"], DataType::kFloat4E2M1),
                      kMxTypes));
  int64_t algorithm = 0;
  options["scale_alg"].Read(algorithm);
  if (algorithm != 0 && (algorithm != 1 || Bits(y.type()) != 8))
    return Invalid("scale_alg is ", algorithm,
                   "; it must be 0, or for 8-bit floats 1");
  BlockQuant quant = {.batches = blocks.outer,
                      .rows = blocks.extent,
                      .columns = blocks.inner,
                      .block_rows = blocks.size};
  if (blocks.RunAlongRows())
    quant = {.rows = blocks.outer,
             .columns = blocks.extent,
             .block_columns = blocks.size};
  quant.formula =
      algorithm == 0 ? ScaleFormula::kPowerBelow : ScaleFormula::kPowerAbove;
  quant.maximum = *QuantisedMaximum(y.type());
  quant.rounding =
      ReadRoundMode(options["round_mode"], y.type(), /*round_is_away=*/true);
  NPUREF_ASSIGN_OR_RETURN(const Layout single,
                          Layout::Make(DataType::kFloat8E8M0, blocks.scales));
  NPUREF_ASSIGN_OR_RETURN(
      const Layout paired,
      ScaleOutput(call, 1, single.type(),
                  ShapeOfPairs(blocks.scales, blocks.axis)));
  const auto run =
      [=](Inputs inputs,
          ThreadPool* pool) -> absl::StatusOr<std::vector<Tensor>> {
    NPUREF_ASSIGN_OR_RETURN(
        std::vector<Tensor> tensors,
        RunBlockQuant(quant, *inputs[0], {}, {y, single}, pool));
    NPUREF_ASSIGN_OR_RETURN(
        tensors[1], PairedScales(tensors[1].ref(), blocks.axis, paired));
    return tensors;
  };
  return std::make_unique<QuantiserProblem>(std::vector{y, paired}, run);
}

absl::StatusOr<std::unique_ptr<Problem>> BindAntiMxQuant(const Call& call) {
  NPUREF_RETURN_IF_ERROR(CheckTypeOf("x", *call.inputs[0], kMxTypes));
  NPUREF_ASSIGN_OR_RETURN(const MxBlocks blocks, MxBlocks::Of(call));
  const Shape paired = ShapeOfPairs(blocks.scales, blocks.axis);
  if (const Layout& given = *call.inputs[1];
      given.type() != DataType::kFloat8E8M0 || given.shape() != paired)
    return Invalid("mxscale is ", given.ToString(), ", not float8_e8m0 ",
                   ToString(paired));
  NPUREF_ASSIGN_OR_RETURN(
      const Layout y,
      QuantisedOutput(call,
                      ReadType(call.options["dst_type"], DataType::kBFloat16),
                      kWideFloats));
  const int64_t count = blocks.scales[blocks.axis];
  const auto steps =
      [=](Inputs inputs) -> absl::StatusOr<std::vector<RowStep>> {
    NPUREF_ASSIGN_OR_RETURN(const HeldTensor single,
                            UnpairedScales(*inputs[1], blocks.axis, count));
    RowOperand scales = {.block = blocks.RunAlongRows() ? blocks.size : 1};
    NPUREF_ASSIGN_OR_RETURN(scales.values, FloatValuesOf(single.ref));
    scales.start_of_row = [=](int64_t row) {
      if (blocks.RunAlongRows()) return row * count;
      return (row / blocks.extent * count + row % blocks.extent / blocks.size) *
             blocks.inner;
    };
    return std::vector<RowStep>{
        {.op = RowOp::kMultiply, .operand = std::move(scales)}};
  };
  return QuantiserProblem::OfSteps(
      y, Rounding::kRint, steps, std::nullopt,
      blocks.RunAlongRows() ? blocks.extent : blocks.inner);
}

constexpr Port kQuantisedOutput = {.name = "y", .help = "The quantised values"};
constexpr Option kTypeMaximumOption =
    ValueOption("dst_type_max", Option::kNumber,
                "If above 0, it replaces MAX for hifloat8");
constexpr Option kMxAxisOption =
    ValueOption("axis", Option::kInteger, "The blocks run along it", "-1");

constexpr Port kDynamicQuantInputs[] = {
    {.name = "x", .help = "One token in each row, which is the last axis"},
    OptionalPort(
        "smooth_scales",
        "A row that multiplies each row of x first, or one for each group"),
    OptionalPort("group_index", "The row of x at which each group ends")};
constexpr Port kDynamicQuantOutputs[] = {
    kQuantisedOutput, {.name = "scale", .help = "One float32 for each row"}};
constexpr Option kDynamicQuantOptions[] = {TypeOption("dst_type", "int8")};

constexpr Port kDynamicQuantV2Outputs[] = {
    kQuantisedOutput,
    {.name = "scale", .help = "float32, without the axis that is reduced"},
    OptionalPort("offset", "The same, unless is_symmetrical")};
constexpr Option kDynamicQuantV2Options[] = {
    TypeOption("dst_type", "int8"),
    SwitchOption("is_symmetrical", "Scale by the largest size, with no offset"),
    ValueOption("quant_mode", Option::kText,
                "pertoken reduces the last axis, perchannel the one before it, "
                "and pertensor all",
                "pertoken"),
    kTypeMaximumOption};

constexpr Port kBlockQuantInputs[] = {
    {.name = "x", .help = "A matrix of floats, or a batch of them"}};
constexpr Port kBlockQuantOutputs[] = {
    kQuantisedOutput, {.name = "scale", .help = "One float32 for each block"}};
constexpr Option kBlockQuantOptions[] = {
    ValueOption("row_block_size", Option::kInteger, "The rows of a block", "1"),
    ValueOption("col_block_size", Option::kInteger, "The columns of a block",
                "128"),
    ValueOption("min_scale", Option::kNumber,
                "If above 0, no scale is larger than 1 over it"),
    ValueOption("round_mode", Option::kText, "rint, or for hifloat8 round",
                "the nearest value"),
    TypeOption("dst_type", "float8_e5m2"),
    kTypeMaximumOption};

constexpr Port kMxQuantInputs[] = {{.name = "x", .help = "Floats"}};
constexpr Port kMxQuantOutputs[] = {
    kQuantisedOutput,
    {.name = "mxscale", .help = "One float8_e8m0 for each block, in pairs"}};
constexpr Option kMxQuantOptions[] = {
    kMxAxisOption,
    ValueOption("blocksize", Option::kInteger, "The elements of a block", "32"),
    TypeOption("dst_type", "float4_e2m1"),
    ValueOption("scale_alg", Option::kInteger,
                "0, or for 8-bit floats 1, which rounds the scale up", "0"),
    ValueOption("round_mode", Option::kText,
                "rint, floor, or round, which here breaks ties away from zero",
                "rint")};

constexpr Port kAntiMxInputs[] = {
    {.name = "x", .help = "8- or 4-bit floats"},
    {.name = "mxscale", .help = "As DynamicMxQuant gives it for blocks of 32"}};
constexpr Port kAntiMxOutputs[] = {{.name = "y", .help = "Of the shape of x"}};
constexpr Option kAntiMxOptions[] = {kMxAxisOption,
                                     TypeOption("dst_type", "bfloat16")};

}  // namespace

extern const Operator kDynamicQuant = {
    .name = "DynamicQuant",
    .summary = "Scales each row into a narrow type, and gives the scales",
    .inputs = kDynamicQuantInputs,
    .outputs = kDynamicQuantOutputs,
    .options = kDynamicQuantOptions,
    .example = R"({"dst_type": "float8_e4m3fn",
        "inputs": [{"name": "x", "dtype": "float16", "shape": [2, 3, 40]},
                   {"name": "smooth_scales", "dtype": "float16", "shape": [40]}],
        "outputs": [{"name": "y"}, {"name": "scale"}]})",
    .bind = BindDynamicQuant,
    .formula =
        "With v = x * smooth_scales, a row's scale is max|v| * (1 / MAX), and "
        "y = Q(v / scale). A row of zeros has scale 0, and one with an "
        "infinity or a NaN has that scale. In all three, y is zero.",
    .source = "ops-nn, quant/dynamic_quant: its golden script"};

extern const Operator kDynamicQuantV2 = {
    .name = "DynamicQuantV2",
    .summary = "Scales each row, each column or the whole, with an offset",
    .inputs = kDynamicQuantInputs,
    .outputs = kDynamicQuantV2Outputs,
    .options = kDynamicQuantV2Options,
    .example = R"({"quant_mode": "perchannel",
        "inputs": [{"name": "x", "dtype": "bfloat16", "shape": [2, 7, 40]}],
        "outputs": [{"name": "y"}, {"name": "scale"}, {"name": "offset"}]})",
    .bind = BindDynamicQuantV2,
    .formula =
        "With v = x * smooth_scales, scale = (max v - min v) * (1 / R), offset "
        "= MAX - max v / scale, and y = Q(v / scale + offset). R is 255 for "
        "int8, 15 for int4, and otherwise 2 MAX. Under perchannel, the smooth "
        "scales run along the axis that is reduced. With is_symmetrical, the "
        "formula is DynamicQuant's.",
    .source = "ops-nn, quant/dynamic_quant_v2: its golden script"};

extern const Operator kDynamicBlockQuant = {
    .name = "DynamicBlockQuant",
    .summary = "Scales each block of a matrix into a narrow type",
    .inputs = kBlockQuantInputs,
    .outputs = kBlockQuantOutputs,
    .options = kBlockQuantOptions,
    .example = R"({"row_block_size": 4, "col_block_size": 32,
        "inputs": [{"name": "x", "dtype": "bfloat16", "shape": [6, 40]}],
        "outputs": [{"name": "y"}, {"name": "scale"}]})",
    .bind = BindDynamicBlockQuant,
    .formula =
        "A block's scale is max|x| / MAX over its finite values, and y = Q(x / "
        "scale). The last blocks may be short.",
    .source =
        "ops-nn, quant/dynamic_block_quant: its golden script and its kernel, "
        "where its README has the quotient upside down"};

extern const Operator kDynamicMxQuant = {
    .name = "DynamicMxQuant",
    .summary = "Scales each block by a power of two, for the MX formats",
    .inputs = kMxQuantInputs,
    .outputs = kMxQuantOutputs,
    .options = kMxQuantOptions,
    .example = R"({"dst_type": "float8_e4m3fn",
        "inputs": [{"name": "x", "dtype": "bfloat16", "shape": [3, 80]}],
        "outputs": [{"name": "y"}, {"name": "mxscale"}]})",
    .bind = BindDynamicMxQuant,
    .formula =
        "With m = max|x| of a block, e = floor(log2 m) - floor(log2 MAX), or "
        "under scale_alg 1, ceil(log2(m / MAX)). The scale is 2^e, but at "
        "least 2^-127, and y = Q(x / scale). A block with an infinity or a NaN "
        "has a NaN scale, and y is +0 there.",
    .source = "ops-nn, quant/dynamic_mx_quant: its golden script"};

extern const Operator kAntiMxQuant = {
    .name = "AntiMxQuant",
    .summary = "Multiplies each block of an MX tensor by its scale",
    .inputs = kAntiMxInputs,
    .outputs = kAntiMxOutputs,
    .options = kAntiMxOptions,
    .example =
        R"({"inputs": [{"name": "x", "dtype": "float8_e4m3fn", "shape": [3, 80]},
                   {"name": "mxscale", "dtype": "float8_e8m0", "shape": [3, 2, 2]}],
        "outputs": [{"name": "y"}]})",
    .bind = BindAntiMxQuant,
    .formula = "y = x * the scale of its block of 32.",
    .source = "ops-nn, quant/anti_mx_quant"};

}  // namespace npuref
