// The vendor's operators that are one product each. Every entry only says what
// its ports are to a FusedProduct.

#include <memory>
#include <string>

#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/catalog/vendor_product.h"
#include "npuref/ops/packed_scale.h"

namespace npuref {

namespace {

using Input = ProductInput;

absl::StatusOr<std::unique_ptr<Problem>> BindMatMulV3(const Call& call) {
  NPUREF_ASSIGN_OR_RETURN(
      const ProductPlan plan,
      ProductPlan::Of(call,
                      {Input::kA, Input::kB, Input::kBias, Input::kRefused},
                      "transpose_x1", "transpose_x2"));
  return BindOneProduct(call, plan, call.inputs[0]->type());
}

absl::StatusOr<std::unique_ptr<Problem>> BindBatchMatMulV3(const Call& call) {
  NPUREF_ASSIGN_OR_RETURN(
      const ProductPlan plan,
      ProductPlan::Of(call,
                      {Input::kA, Input::kB, Input::kBias, Input::kRefused},
                      "adj_x1", "adj_x2"));
  return BindOneProduct(call, plan, call.inputs[0]->type());
}

absl::StatusOr<std::unique_ptr<Problem>> BindFusedMatMul(const Call& call) {
  enum class Fusion : uint8_t { kNone, kRelu, kAdd, kMultiply };
  constexpr std::string_view kNames[] = {"none", "relu", "add", "mul"};
  Fusion fusion = Fusion::kNone;
  if (const JsonField field = call.options["fused_op_type"];
      field && !field.Text().empty())
    fusion = field.Take(ParseChoice<Fusion>("fusion", field.Text(), kNames));
  Input x3 = Input::kRefused;
  if (fusion == Fusion::kAdd) x3 = Input::kLastAddend;
  if (fusion == Fusion::kMultiply) x3 = Input::kLastFactor;
  if (x3 != Input::kRefused && !call.inputs[3])
    return Invalid("fused_op_type ", kNames[static_cast<int>(fusion)],
                   " needs x3");
  NPUREF_ASSIGN_OR_RETURN(
      ProductPlan plan,
      ProductPlan::Of(call, {Input::kA, Input::kB, Input::kBias, x3},
                      "transpose_x1", "transpose_x2"));
  plan.prototype.options.relu = fusion == Fusion::kRelu;
  plan.prototype.middle_type = call.inputs[0]->type();
  return BindOneProduct(call, plan, call.inputs[0]->type());
}

absl::StatusOr<std::unique_ptr<Problem>> BindGemm(const Call& call) {
  NPUREF_ASSIGN_OR_RETURN(
      ProductPlan plan, ProductPlan::Of(call, {Input::kA, Input::kB, Input::kC},
                                        "transpose_a", "transpose_b"));
  const DataType type = call.inputs[0]->type();
  if (!IsFloat(type))
    return Invalid("GemmV3 is computed for floats, not for ", Name(type));
  plan.prototype.alpha = ReadFloat(call.options["alpha"], 1);
  plan.prototype.beta = ReadFloat(call.options["beta"], 1);
  call.options["sum_batches"].Read(plan.prototype.sums_batches);
  return BindOneProduct(call, plan, type);
}

// The group size is rows * 2^32 + columns * 2^16 + depth, where 0 leaves the
// default.
void ReadBlockSizes(const JsonField& field, FusedProduct& product) {
  const uint64_t sizes = field ? field.Unsigned() : 0;
  const auto part = [&](int shift) {
    const int64_t size = sizes >> shift & 0xFFFF;
    return size == 0 ? std::nullopt : std::optional(size);
  };
  product.options.scales.group_size = part(0);
  product.details = {.block_rows = part(32),
                     .block_columns = part(16),
                     .pairs_mx_scales = true};
}

absl::StatusOr<std::unique_ptr<Problem>> BindQuantBatchMatmul(
    const Call& call) {
  const Layout& scale = *call.inputs[2];
  const std::optional<Layout>& token_scale = call.inputs[5];
  if (Bits(call.inputs[0]->type()) > 8)
    return Invalid("x1 is ", Name(call.inputs[0]->type()),
                   ", not a type of 8 or 4 bits");
  const DataType type = call.outputs[0].type.value_or(
      ReadType(call.options["dtype"], DequantisedType(call)));
  const bool scales_operands = IsFloat(call.inputs[0]->type()) && token_scale &&
                               token_scale->shape().size() > 1;
  const bool uses_offset =
      !IsPackedScale(scale.type()) && Bits(type) == 8 && IsInteger(type);
  NPUREF_ASSIGN_OR_RETURN(
      ProductPlan plan,
      ProductPlan::Of(
          call,
          {Input::kA, Input::kB,
           scales_operands ? Input::kBScale : Input::kScale,
           uses_offset ? Input::kOffset : Input::kOther, Input::kBias,
           scales_operands ? Input::kAScale : Input::kTokenScale},
          "transpose_x1", "transpose_x2"));
  if (scales_operands)
    ReadBlockSizes(call.options["group_size"], plan.prototype);
  NPUREF_ASSIGN_OR_RETURN(std::unique_ptr<Problem> problem,
                          BindOneProduct(call, plan, type));
  if (call.inputs[3] && !uses_offset)
    problem->Warn(
        "offset is ignored, since it needs an int8 output and a scale that is "
        "not packed");
  return problem;
}

absl::StatusOr<std::unique_ptr<Problem>> BindWeightQuantMatmul(
    const Call& call) {
  NPUREF_ASSIGN_OR_RETURN(
      ProductPlan plan,
      ProductPlan::Of(call,
                      {Input::kA, Input::kB, Input::kBScale, Input::kBOffset,
                       Input::kScale, Input::kOffset, Input::kBias},
                      "transpose_x", "transpose_weight"));
  if (call.inputs[4] && IsPackedScale(call.inputs[4]->type()))
    return Invalid("quant_scale is not computed in its packed form");
  ReadAntiquantGroupSize(call.options, plan.prototype.options);
  return BindOneProduct(
      call, plan, ReadType(call.options["dtype"], call.inputs[0]->type()));
}

constexpr Port kFirstFactor = {.name = "x1",
                               .help = "[batch..., M, K], or a vector"};
constexpr Port kSecondFactor = {.name = "x2",
                                .help = "[batch..., K, N], or a vector"};
constexpr Port kProductBias =
    OptionalPort("bias", "[N], [1, N] or [batch, 1, N]");
constexpr Port kProductOutputs[] = {
    {.name = "y", .help = "By default of the first input's type"}};
constexpr Option kTransposeX1Option =
    SwitchOption("transpose_x1", "x1 is stored as [K, M]");
constexpr Option kTransposeX2Option =
    SwitchOption("transpose_x2", "x2 is stored as [N, K]");

constexpr Port kMatMulV3Inputs[] = {kFirstFactor, kSecondFactor, kProductBias,
                                    kOffsetWPort};
constexpr Option kMatMulV3Options[] = {
    kTransposeX1Option,
    kTransposeX2Option,
    kOffsetXOption,
    ValueOption(
        "opImplMode", Option::kInteger,
        "64 rounds float32 operands to hf32, and others change nothing"),
    kHf32Option,
    kUnitOption};
constexpr Option kBatchMatMulV3Options[] = {
    SwitchOption("adj_x1", kTransposeX1Option.help),
    SwitchOption("adj_x2", kTransposeX2Option.help),
    kOffsetXOption,
    kHf32Option,
    kFloat16Option,
    kUnitOption};

constexpr Port kFusedMatMulInputs[] = {
    kFirstFactor, kSecondFactor, kProductBias,
    OptionalPort("x3", "It broadcasts to the result")};
constexpr Option kFusedMatMulOptions[] = {
    kTransposeX1Option,
    kTransposeX2Option,
    kHf32Option,
    ValueOption("fused_op_type", Option::kText, "relu, add or mul", "none"),
    kFloat16Option,
    kUnitOption};

constexpr Port kGemmInputs[] = {
    {.name = "a", .help = kFirstFactor.help},
    {.name = "b", .help = kSecondFactor.help},
    OptionalPort("c", "It broadcasts to the result")};
constexpr Option kGemmOptions[] = {
    ValueOption("alpha", Option::kNumber, "It multiplies the sum", "1"),
    ValueOption("beta", Option::kNumber, "It multiplies c", "1"),
    SwitchOption("transpose_a", "a is stored as [K, M]"),
    SwitchOption("transpose_b", "b is stored as [N, K]"),
    kHf32Option,
    kFloat16Option,
    SwitchOption("sum_batches", "Sum over the batch too, as aclnnAddbmm does"),
    kUnitOption};

constexpr Port kQuantMatmulInputs[] = {
    kFirstFactor,
    kSecondFactor,
    {.name = "scale",
     .help = "[1] or [N], perhaps packed; or the MX or block scales of x2"},
    OptionalPort("offset", "For an int8 output"),
    kProductBias,
    OptionalPort("pertoken_scale",
                 "[1] or [M]; or the MX or block scales of x1")};
constexpr Port kQuantMatmulOutputs[] = {
    {.name = "y", .help = "Of the type that dtype names"}};
constexpr Option kQuantMatmulOptions[] = {
    kDequantisedTypeOption, kTransposeX1Option, kTransposeX2Option,
    ValueOption("group_size", Option::kInteger,
                "For block scales: rows * 2^32 + columns * 2^16 + depth",
                "128 each, or 32 along K for MX"),
    kUnitOption};

constexpr Port kWeightQuantInputs[] = {
    {.name = "x", .help = "[M, K], of float16 or bfloat16"},
    {.name = "weight", .help = "[K, N], of integers or floats of 8 or 4 bits"},
    {.name = "antiquant_scale",
     .help = "[1], [N], [1, N] or [groups, N], transposed with the weight"},
    OptionalPort("antiquant_offset", "Shaped as that scale may be"),
    OptionalPort("quant_scale", "[1] or [N], for an int8 output"),
    OptionalPort("quant_offset", "The same"),
    kProductBias};
constexpr Option kWeightQuantOptions[] = {
    kTransposeXOption,
    kTransposeWeightOption,
    kAntiquantGroupOption,
    ValueOption("dtype", Option::kType, "The type of y", "that of x"),
    IgnoredOption("inner_precise", Option::kInteger),
    kUnitOption};

constexpr std::string_view kHf32Choice =
    "hf32 keeps 11 fraction bits, with ties away from zero. Devices differ, so "
    "the default rule also accepts 10.";

}  // namespace

extern const Operator kMatMulV3 = {
    .name = "MatMulV3",
    .summary = "The vendor's MatMul, whose output has the operands' type",
    .inputs = kMatMulV3Inputs,
    .outputs = kProductOutputs,
    .options = kMatMulV3Options,
    .example = R"({"transpose_x2": true,
        "inputs": [{"name": "x1", "dtype": "float16", "shape": [6, 40]},
                   {"name": "x2", "dtype": "float16", "shape": [20, 40]},
                   {"name": "bias", "dtype": "float32", "shape": [20]}],
        "outputs": [{"name": "y"}]})",
    .bind = BindMatMulV3,
    .formula = "y = x1 @ x2 + bias.",
    .source = "ops-nn, matmul/mat_mul_v3: its golden script",
    .our_choice = kHf32Choice};

extern const Operator kBatchMatMulV3 = {
    .name = "BatchMatMulV3",
    .summary = "The vendor's MatMul for batches, which broadcast",
    .inputs = kMatMulV3Inputs,
    .outputs = kProductOutputs,
    .options = kBatchMatMulV3Options,
    .example = R"({"enable_hf32": true,
        "inputs": [{"name": "x1", "dtype": "float32", "shape": [2, 6, 40]},
                   {"name": "x2", "dtype": "float32", "shape": [40]}],
        "outputs": [{"name": "y"}]})",
    .bind = BindBatchMatMulV3,
    .formula = "y = x1 @ x2 + bias. A vector acts as in numpy.",
    .source = "ops-nn, matmul/batch_mat_mul_v3: its golden script",
    .our_choice = kHf32Choice};

extern const Operator kFusedMatMul = {
    .name = "FusedMatMul",
    .summary = "A MatMul followed by a ReLU, an addition or a multiplication",
    .inputs = kFusedMatMulInputs,
    .outputs = kProductOutputs,
    .options = kFusedMatMulOptions,
    .example = R"({"fused_op_type": "add",
        "inputs": [{"name": "x1", "dtype": "float16", "shape": [6, 40]},
                   {"name": "x2", "dtype": "float16", "shape": [40, 20]}, null,
                   {"name": "x3", "dtype": "float16", "shape": [6, 20]}],
        "outputs": [{"name": "y"}]})",
    .bind = BindFusedMatMul,
    .formula =
        "x1 @ x2 + bias, and then a ReLU; or a cast to the type of x1, and "
        "then the sum or the product with x3, which hf32 rounds too.",
    .source = "ops-nn, matmul/fused_mat_mul: its golden script",
    .our_choice = kHf32Choice};

extern const Operator kGemmV3 = {
    .name = "GemmV3",
    .summary = "alpha times a product, plus beta times a third tensor",
    .inputs = kGemmInputs,
    .outputs = kProductOutputs,
    .options = kGemmOptions,
    .example = R"({"alpha": 0.5, "beta": -2,
        "inputs": [{"name": "a", "dtype": "bfloat16", "shape": [6, 40]},
                   {"name": "b", "dtype": "bfloat16", "shape": [40, 20]},
                   {"name": "c", "dtype": "bfloat16", "shape": [1, 20]}],
        "outputs": [{"name": "y"}]})",
    .bind = BindGemm,
    .formula = "y = alpha * (a @ b) + beta * c.",
    .source = "ops-nn, matmul/gemm_v3: its golden script",
    .our_choice =
        "A term whose alpha or beta is 0 is left out, so its NaN does not "
        "spread. That is the rule of aclnnAddmm and of PyTorch, which the "
        "script lacks. hf32 is as for MatMulV3."};

extern const Operator kQuantBatchMatmulV3 = {
    .name = "QuantBatchMatmulV3",
    .summary = "A product of 8- or 4-bit operands, with their scales",
    .inputs = kQuantMatmulInputs,
    .outputs = kQuantMatmulOutputs,
    .options = kQuantMatmulOptions,
    .example = R"({"dtype": "bfloat16",
        "inputs": [{"name": "x1", "dtype": "int8", "shape": [6, 40]},
                   {"name": "x2", "dtype": "int8", "shape": [40, 20]},
                   {"name": "scale", "dtype": "float32", "shape": [20]}, null, null,
                   {"name": "pertoken_scale", "dtype": "float32", "shape": [6]}],
        "outputs": [{"name": "y"}]})",
    .bind = BindQuantBatchMatmul,
    .formula =
        "One of MatMul's quantised forms: integers, integers to int8, floats "
        "with the scales of the result, MX, or per block. MX scales come in "
        "pairs along K.",
    .source =
        "ops-nn, matmul/quant_batch_matmul_v3: its README and its golden "
        "script",
    .our_choice =
        "A random packed scale is a float32 from its range, by default [0.01, "
        "1], with offset 0."};

extern const Operator kWeightQuantBatchMatmulV2 = {
    .name = "WeightQuantBatchMatmulV2",
    .summary = "A product of 16-bit activations and narrow weights",
    .inputs = kWeightQuantInputs,
    .outputs = kProductOutputs,
    .options = kWeightQuantOptions,
    .example = R"({"antiquant_group_size": 32,
        "inputs": [{"name": "x", "dtype": "float16", "shape": [6, 40]},
                   {"name": "weight", "dtype": "int8", "shape": [40, 20]},
                   {"name": "antiquant_scale", "dtype": "float16", "shape": [2, 20]},
                   {"name": "antiquant_offset", "dtype": "float16", "shape": [2, 20]}],
        "outputs": [{"name": "y"}]})",
    .bind = BindWeightQuantMatmul,
    .formula =
        "w = (weight + antiquant_offset) * antiquant_scale, with every value "
        "rounded to the type of x. Then y = (x @ w + bias) * quant_scale + "
        "quant_offset.",
    .source =
        "ops-nn, matmul/weight_quant_batch_matmul_v2: its README and its "
        "golden script"};

}  // namespace npuref
