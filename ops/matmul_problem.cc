#include "npuref/ops/matmul_problem.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/ops/gemm/held_tensor.h"
#include "npuref/ops/gemm/unit.h"
#include "npuref/ops/matmul_epilogue.h"
#include "npuref/ops/mx_scales.h"

namespace npuref {
namespace {

using enum DataType;

bool IsSmallInteger(DataType type) { return type == kInt8 || type == kInt4; }
bool IsHalf(DataType type) { return type == kFloat16 || type == kBFloat16; }
bool IsSmallFloat(DataType type) {
  return IsFloatFactor(type) && Bits(type) <= 8;
}

absl::Status CheckTypes(DataType a, DataType b, const Scales& scales) {
  const bool small_floats = IsSmallFloat(a) && IsSmallFloat(b);
  const bool weights = IsHalf(a) && (IsSmallInteger(b) || IsSmallFloat(b));
  if (!small_floats && !weights && !(IsSmallInteger(a) && IsSmallInteger(b)) &&
      !(a == b && (a == kFloat32 || IsHalf(a)))) {
    return Invalid("no MatMul takes A of ", Name(a), " and B of ", Name(b),
                   "; cast one with `npuref convert --cast`");
  }
  if (weights && !scales.b_scale)
    return Invalid(Name(b), " weights against ", Name(a), " need a b_scale");
  if (!weights && scales.b_offset)
    return Invalid("b_offset is for narrow weights against 16-bit floats");
  if (!small_floats && (scales.a_scale || (scales.b_scale && !weights))) {
    return Invalid(scales.a_scale ? "a_scale" : "b_scale",
                   " does not apply to ", Name(a), " times ", Name(b),
                   "; the result's scales are scale and token_scale");
  }
  if (small_floats &&
      scales.a_scale.has_value() != scales.b_scale.has_value()) {
    return Invalid("a_scale and b_scale go together");
  }
  if (scales.group_size && (!scales.b_scale || *scales.group_size < 1 ||
                            *scales.group_size > kMaxElements)) {
    return Invalid("group_size is ", *scales.group_size,
                   "; it must be from 1 to 2^48, and needs a b_scale");
  }
  return absl::OkStatus();
}

// The scale or offset of an operand, rounded to `type`.
absl::StatusOr<BlockwiseValues> OperandValues(std::string_view name,
                                              const TensorRef& values,
                                              DataType type, bool transposed,
                                              const Factors& operand,
                                              BlockSize block) {
  if (!IsFloat(values.layout.type()))
    return Invalid(name, ": its type is ", Name(values.layout.type()),
                   ", not a float");
  NPUREF_ASSIGN_OR_RETURN(
      const HeldTensor rounded,
      Within(name, HeldTensor::Plain(Oriented(values, transposed), type)));
  absl::StatusOr<BlockwiseValues> blocks = BlockwiseValues::Make(
      rounded.ref, kFloat32, std::get<TensorRef>(operand.source).layout.shape(),
      block);
  if (blocks.ok() || block.rows) return Within(name, std::move(blocks));
  return Invalid(name, ": ", blocks.status().message(),
                 "; for groups, state a group_size");
}

// Narrow weights are dequantised to the activations' type.
absl::Status SetWeightScales(const MatMulOptions& options,
                             Contraction& contraction) {
  const Scales& scales = options.scales;
  OperandSteps& steps = contraction.b.steps;
  steps.rounded_to = contraction.a.type();
  contraction.arithmetic.b = contraction.arithmetic.a;
  const bool is_mx = scales.b_scale->layout.type() == kFloat8E8M0;
  const BlockSize group = BlockSize::Square(
      is_mx ? scales.group_size.value_or(kMxBlock) : scales.group_size);
  NPUREF_ASSIGN_OR_RETURN(
      steps.scale, OperandValues("b_scale", *scales.b_scale, steps.rounded_to,
                                 options.transpose_b, contraction.b, group));
  if (!scales.b_offset) return absl::OkStatus();
  NPUREF_ASSIGN_OR_RETURN(
      steps.offset,
      OperandValues("b_offset", *scales.b_offset, steps.rounded_to,
                    options.transpose_b, contraction.b, group));
  return absl::OkStatus();
}

// An operand's scales, which for MX may come in pairs along K.
absl::StatusOr<BlockwiseValues> BlockScales(std::string_view name,
                                            const TensorRef& values, bool is_a,
                                            const MatMulOptions& options,
                                            const ProductDetails& details,
                                            const Contraction& contraction) {
  const Factors& operand = is_a ? contraction.a : contraction.b;
  const bool transposed = is_a ? options.transpose_a : options.transpose_b;
  const int64_t depth = GroupSizeOf(options.scales);
  const BlockSize block = {
      .rows = is_a ? details.block_rows.value_or(depth) : depth,
      .columns = is_a ? depth : details.block_columns.value_or(depth)};
  const int rank = values.layout.shape().size();
  const bool has_more_axes =
      rank > std::get<TensorRef>(operand.source).layout.shape().size();
  const bool has_pairs = values.layout.type() == kFloat8E8M0 && rank >= 3 &&
                         (has_more_axes || details.pairs_mx_scales);
  if (!has_pairs)
    return OperandValues(name, values, kFloat32, transposed, operand, block);
  if (options.distribution)
    return Invalid(name, ": a strategy cannot cut scales that come in pairs");
  const int k_axis = rank - (is_a != transposed ? 2 : 3);
  NPUREF_ASSIGN_OR_RETURN(
      const HeldTensor single,
      Within(name, UnpairedScales(values, k_axis,
                                  CeilDiv(contraction.depth(), depth))));
  return OperandValues(name, single.ref, kFloat32, transposed, operand, block);
}

// MX scales multiply the factors. Other scales multiply each block's sum.
absl::Status SetBlockScales(const MatMulOptions& options,
                            const ProductDetails& details,
                            Contraction& contraction) {
  const Scales& scales = options.scales;
  const bool is_mx = scales.a_scale->layout.type() == kFloat8E8M0;
  if (is_mx != (scales.b_scale->layout.type() == kFloat8E8M0))
    return Invalid("a_scale and b_scale must both be float8_e8m0, or neither");
  NPUREF_ASSIGN_OR_RETURN(const BlockwiseValues a,
                          BlockScales("a_scale", *scales.a_scale, /*is_a=*/true,
                                      options, details, contraction));
  NPUREF_ASSIGN_OR_RETURN(
      const BlockwiseValues b,
      BlockScales("b_scale", *scales.b_scale, /*is_a=*/false, options, details,
                  contraction));
  if (is_mx) {
    contraction.a.steps.scale = a;
    contraction.b.steps.scale = b;
    contraction.arithmetic.a.min_exponent = Precision().min_exponent;
    contraction.arithmetic.b.min_exponent = Precision().min_exponent;
    return absl::OkStatus();
  }
  if (options.split_k != 1)
    return Invalid("scales per block already split K, so split_k must be 1");
  contraction.a.block_scale = a;
  contraction.b.block_scale = b;
  contraction.cuts.scale_block =
      std::min(a.columns_per_value(), b.rows_per_value());
  return absl::OkStatus();
}

absl::Status SetPrecision(const MatMulOptions& options,
                          Contraction& contraction) {
  const DataType type = contraction.a.type();
  std::string_view precision = options.precision;
  if (precision.empty() && type == kFloat32 && NamesPreset(options.unit))
    precision = "tf32";
  if (precision.empty()) return absl::OkStatus();
  constexpr std::string_view kNames[] = {"tf32", "hf32"};
  constexpr int kFractionBits[] = {10, 11};
  NPUREF_ASSIGN_OR_RETURN(const int index,
                          FindName("precision", precision, kNames));
  if (type != kFloat32)
    return Invalid("precision ", precision, " is for float32 inputs, not ",
                   Name(type));
  const Rounding rounding = options.precision_rounding;
  if (rounding != Rounding::kRint && rounding != Rounding::kRound &&
      rounding != Rounding::kTrunc) {
    return Invalid("precision ", precision,
                   " rounds by rint, round or trunc, not ", Name(rounding));
  }
  contraction.arithmetic.a.fraction_bits = kFractionBits[index];
  contraction.arithmetic.b.fraction_bits = kFractionBits[index];
  contraction.a.steps = contraction.b.steps = {
      .fraction_bits = kFractionBits[index], .fraction_rounding = rounding};
  return absl::OkStatus();
}

}  // namespace

TensorRef Oriented(const TensorRef& tensor, bool transposed) {
  return {.layout = transposed ? tensor.layout.Transposed() : tensor.layout,
          .bytes = tensor.bytes};
}

int64_t GroupSizeOf(const Scales& scales) {
  if (scales.group_size) return *scales.group_size;
  if (!scales.a_scale) return 1;
  return scales.a_scale->layout.type() == kFloat8E8M0 ? kMxBlock : 128;
}

absl::StatusOr<Contraction> ContractionOf(Factors a, Factors b,
                                          const Shape& shape, int64_t depth,
                                          const MatMulOptions& options,
                                          const ProductDetails& details) {
  const DataType a_type = a.type();
  const DataType b_type = b.type();
  NPUREF_RETURN_IF_ERROR(CheckTypes(a_type, b_type, options.scales));
  NPUREF_ASSIGN_OR_RETURN(const Unit unit, ParseUnit(options.unit, a_type));
  // A preset may have evidence for A's type, and none for B's.
  if (IsFloat(b_type) && b_type != a_type)
    NPUREF_RETURN_IF_ERROR(ParseUnit(options.unit, b_type).status());
  if (options.split_k < 1 || options.split_k > std::max<int64_t>(depth, 1)) {
    return Invalid("split_k is ", options.split_k,
                   "; it must be from 1 to K = ", depth);
  }
  Contraction contraction = {.a = std::move(a),
                             .b = std::move(b),
                             .box = Slice::All(shape),
                             .k_end = depth,
                             .arithmetic = {.unit = unit,
                                            .a = PrecisionOf(a_type),
                                            .b = PrecisionOf(b_type)},
                             .sum_type = SumTypeOf(a_type),
                             .cuts = {.split_k = options.split_k}};
  NPUREF_RETURN_IF_ERROR(SetPrecision(options, contraction));
  if (options.scales.a_scale) {
    NPUREF_RETURN_IF_ERROR(SetBlockScales(options, details, contraction));
  } else if (options.scales.b_scale) {
    NPUREF_RETURN_IF_ERROR(SetWeightScales(options, contraction));
  }
  NPUREF_RETURN_IF_ERROR(SetStartAndEpilogue(options, details, contraction));
  return contraction;
}

absl::StatusOr<MatMulProblem> MatMulProblem::Make(
    const TensorRef& a, const TensorRef& b, const MatMulOptions& options) {
  NPUREF_RETURN_IF_ERROR(Within("A", a.Check()));
  NPUREF_RETURN_IF_ERROR(Within("B", b.Check()));
  if (options.bias)
    NPUREF_RETURN_IF_ERROR(Within("bias", options.bias->Check()));
  for (const ScaleField& field : kScaleFields) {
    const std::optional<TensorRef>& scale = options.scales.*field.tensor;
    if (scale) NPUREF_RETURN_IF_ERROR(Within(field.name, scale->Check()));
  }
  const MatMulShapes shapes = {.a = a.layout.shape(),
                               .b = b.layout.shape(),
                               .transpose_a = options.transpose_a,
                               .transpose_b = options.transpose_b};
  NPUREF_ASSIGN_OR_RETURN(const Shape shape, shapes.ResultShape());
  const TensorRef left = Oriented(a, options.transpose_a);
  NPUREF_ASSIGN_OR_RETURN(
      Contraction contraction,
      ContractionOf({.source = left},
                    {.source = Oriented(b, options.transpose_b)}, shape,
                    left.layout.shape().back(), options));
  MatMulProblem problem = {.contraction = std::move(contraction),
                           .group_size = GroupSizeOf(options.scales)};
  if (!options.distribution) return problem;
  NPUREF_ASSIGN_OR_RETURN(problem.plan,
                          MatMulPlan::Make(shapes, *options.distribution));
  CutsOfK& cuts = problem.contraction.cuts;
  cuts.ranks = problem.plan->k_cut;
  if (cuts.ranks > 1) cuts.reduction_type = options.reduction.type;
  return problem;
}

}  // namespace npuref
