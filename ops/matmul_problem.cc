#include "npuref/ops/matmul_problem.h"

#include <algorithm>

#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/ops/unit.h"

namespace npuref {
namespace {

using enum DataType;

bool IsSmallInteger(DataType type) { return type == kInt8 || type == kInt4; }
bool IsHalf(DataType type) { return type == kFloat16 || type == kBFloat16; }
bool IsSmallFloat(DataType type) {
  return IsFloatFactor(type) && Bits(type) <= 8;
}

TensorRef Oriented(const TensorRef& tensor, bool transposed) {
  return {transposed ? tensor.layout.Transposed() : tensor.layout,
          tensor.bytes};
}

absl::Status CheckTypes(DataType a, DataType b, const Scales& scales) {
  const bool small_floats = IsSmallFloat(a) && IsSmallFloat(b);
  const bool weights = IsHalf(a) && IsSmallInteger(b);
  if (!small_floats && !weights && !(IsSmallInteger(a) && IsSmallInteger(b)) &&
      !(a == b && (a == kFloat32 || IsHalf(a)))) {
    return Invalid("no MatMul takes A of ", Name(a), " and B of ", Name(b),
                   "; cast one with `npuref convert --cast`");
  }
  if (weights && !scales.b_scale)
    return Invalid(Name(b), " weights against ", Name(a), " need a b_scale");
  if (!weights && scales.b_offset)
    return Invalid("b_offset is for integer weights against 16-bit floats");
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
absl::StatusOr<Grid> OperandGrid(std::string_view name, const TensorRef& values,
                                 DataType type, bool transposed,
                                 const MatMulProblem::Operand& operand,
                                 std::optional<int64_t> group) {
  if (!IsFloat(values.layout.type()))
    return Invalid(name, ": its type is ", Name(values.layout.type()),
                   ", not a float");
  NPUREF_ASSIGN_OR_RETURN(
      const Tensor rounded,
      Within(name, ToPlain(Oriented(values, transposed), type)));
  absl::StatusOr<Grid> grid =
      Grid::Make(rounded.ref(), kFloat32, operand.tensor.layout.shape(), group);
  if (grid.ok() || group) return Within(name, std::move(grid));
  return Invalid(name, ": ", grid.status().message(),
                 "; for groups, state a group_size");
}

absl::Status SetWeightScales(const MatMulOptions& options,
                             MatMulProblem& problem) {
  const Scales& scales = options.scales;
  OperandSteps& steps = problem.b.steps;
  steps.rounded_to = problem.a.tensor.layout.type();
  problem.arithmetic.b = problem.arithmetic.a;
  problem.group_size = scales.group_size.value_or(1);
  NPUREF_ASSIGN_OR_RETURN(
      steps.scale,
      OperandGrid("b_scale", *scales.b_scale, steps.rounded_to,
                  options.transpose_b, problem.b, scales.group_size));
  if (!scales.b_offset) return absl::OkStatus();
  NPUREF_ASSIGN_OR_RETURN(
      steps.offset,
      OperandGrid("b_offset", *scales.b_offset, steps.rounded_to,
                  options.transpose_b, problem.b, scales.group_size));
  return absl::OkStatus();
}

absl::Status SetBlockScales(const MatMulOptions& options,
                            MatMulProblem& problem) {
  const Scales& scales = options.scales;
  const bool mx = scales.a_scale->layout.type() == kFloat8E8M0;
  if (mx != (scales.b_scale->layout.type() == kFloat8E8M0)) {
    return Invalid("a_scale and b_scale must both be float8_e8m0, or neither");
  }
  const int64_t group = problem.group_size =
      scales.group_size.value_or(mx ? 32 : 128);
  NPUREF_ASSIGN_OR_RETURN(const Grid a,
                          OperandGrid("a_scale", *scales.a_scale, kFloat32,
                                      options.transpose_a, problem.a, group));
  NPUREF_ASSIGN_OR_RETURN(const Grid b,
                          OperandGrid("b_scale", *scales.b_scale, kFloat32,
                                      options.transpose_b, problem.b, group));
  if (mx) {
    problem.a.steps.scale = a;
    problem.b.steps.scale = b;
    problem.arithmetic.a.min_exponent = problem.arithmetic.b.min_exponent =
        Precision().min_exponent;
    return absl::OkStatus();
  }
  if (options.split_k != 1)
    return Invalid("scales per block already split K, so split_k must be 1");
  problem.a.block_scale = a;
  problem.b.block_scale = b;
  problem.block_depth = std::min(a.columns_per_value(), b.rows_per_value());
  return absl::OkStatus();
}

absl::Status SetPrecision(const MatMulOptions& options,
                          MatMulProblem& problem) {
  const DataType type = problem.a.tensor.layout.type();
  std::string_view precision = options.precision;
  if (precision.empty() && type == kFloat32 && IsOneOf(options.unit, "h100"))
    precision = "tf32";
  if (precision.empty()) return absl::OkStatus();
  constexpr std::string_view kPrecisions[] = {"tf32", "hf32"};
  NPUREF_ASSIGN_OR_RETURN(const int index,
                          FindName("precision", precision, kPrecisions));
  if (type != kFloat32)
    return Invalid("precision ", precision, " is for float32 inputs, not ",
                   Name(type));
  const Rounding rounding = options.precision_rounding;
  if (rounding != Rounding::kRint && rounding != Rounding::kRound &&
      rounding != Rounding::kTrunc) {
    return Invalid("precision ", precision,
                   " rounds by rint, round or trunc, not ", Name(rounding));
  }
  problem.arithmetic.a.fraction_bits = problem.arithmetic.b.fraction_bits =
      10 + index;
  problem.a.steps = problem.b.steps = {.fraction_bits = 10 + index,
                                       .fraction_rounding = rounding};
  return absl::OkStatus();
}

absl::Status SetOutput(const MatMulOptions& options, MatMulProblem& problem) {
  const Scales& scales = options.scales;
  const bool integers = IsInteger(problem.a.tensor.layout.type());
  std::optional<TensorRef> late_bias;
  if (options.bias) {
    const DataType type = options.bias->layout.type();
    if (type != kFloat32 && !IsHalf(type) && !(integers && type == kInt32)) {
      return Invalid("bias: its type is ", Name(type), ", not float32, float16",
                     integers ? ", bfloat16 or int32" : " or bfloat16");
    }
    Shape columns = problem.shape;
    columns[columns.size() - 2] = 1;
    const Shape& shape = options.bias->layout.shape();
    if (shape.empty() || shape.back() != columns.back()) {
      return Invalid("bias: shape ", ToString(shape),
                     " does not end in N = ", columns.back());
    }
    if (integers ? type != kInt32 : scales.b_scale || scales.token_scale) {
      late_bias = options.bias;
    } else {
      NPUREF_ASSIGN_OR_RETURN(
          problem.start,
          Within("bias", Grid::Make(*options.bias, problem.sum_type, columns)));
    }
  }
  const bool scaled = scales.scale || scales.token_scale || late_bias;
  problem.out_type =
      options.out_type.value_or(integers && !scaled ? kInt32 : kFloat32);
  if (!(IsFloat(problem.out_type) || IsInteger(problem.out_type)) ||
      problem.out_type == kFloat8E8M0) {
    return Invalid("a MatMul's output cannot be ", Name(problem.out_type));
  }
  problem.out_cast = options.out_cast;
  problem.out_cast.saturate |= scales.scale && problem.out_type == kInt8;
  NPUREF_ASSIGN_OR_RETURN(problem.epilogue,
                          Epilogue::Make(options, problem.shape, integers,
                                         problem.out_type, late_bias));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<MatMulProblem> MatMulProblem::Make(
    const TensorRef& a, const TensorRef& b, const MatMulOptions& options) {
  NPUREF_RETURN_IF_ERROR(Within("A", a.Check()));
  NPUREF_RETURN_IF_ERROR(Within("B", b.Check()));
  MatMulProblem problem = {{Oriented(a, options.transpose_a)},
                           {Oriented(b, options.transpose_b)},
                           {a.layout.shape(), b.layout.shape(),
                            options.transpose_a, options.transpose_b}};
  NPUREF_ASSIGN_OR_RETURN(problem.shape, problem.stored_shapes.ResultShape());
  const DataType type = a.layout.type();
  NPUREF_RETURN_IF_ERROR(CheckTypes(type, b.layout.type(), options.scales));
  NPUREF_ASSIGN_OR_RETURN(const Unit unit, ParseUnit(options.unit, type));
  problem.arithmetic = {unit, PrecisionOf(type), PrecisionOf(b.layout.type())};
  problem.sum_type = SumTypeOf(type);
  problem.split_k = options.split_k;
  if (options.split_k < 1 ||
      options.split_k > std::max<int64_t>(problem.depth(), 1)) {
    return Invalid("split_k is ", options.split_k,
                   "; it must be from 1 to K = ", problem.depth());
  }
  NPUREF_RETURN_IF_ERROR(SetPrecision(options, problem));
  if (options.scales.b_scale) {
    NPUREF_RETURN_IF_ERROR(options.scales.a_scale
                               ? SetBlockScales(options, problem)
                               : SetWeightScales(options, problem));
  }
  NPUREF_RETURN_IF_ERROR(SetOutput(options, problem));
  return problem;
}

}  // namespace npuref
