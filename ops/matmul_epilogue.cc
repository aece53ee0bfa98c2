#include "npuref/ops/matmul_epilogue.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/ops/gemm/held_tensor.h"
#include "npuref/ops/gemm/unit.h"
#include "npuref/ops/packed_scale.h"

namespace npuref {
namespace {

using enum DataType;

bool IsPacked(const TensorRef& scale) {
  return IsPackedScale(scale.layout.type());
}

bool IsLone(const TensorRef& scale) {
  return ElementCount(scale.layout.shape()) == 1;
}

// The result's shape with one row, which values for its columns must fit.
Shape OneRowOf(Shape result) {
  result[result.size() - 2] = 1;
  return result;
}

absl::StatusOr<BlockwiseValues> FloatValues(const TensorRef& values,
                                            const Shape& target) {
  if (!IsFloat(values.layout.type()))
    return Invalid("its type is ", Name(values.layout.type()), ", not a float");
  return BlockwiseValues::Make(values, kFloat32, target);
}

// What `decode` makes of each word of a packed scale.
absl::StatusOr<BlockwiseValues> Unpacked(const TensorRef& words,
                                         const Shape& target,
                                         float (*decode)(uint64_t)) {
  if (!HasData(words)) return BlockwiseValues::Make(words, kFloat32, target);
  NPUREF_ASSIGN_OR_RETURN(const Tensor plain,
                          ToPlain(words, words.layout.type()));
  const Shape& shape = words.layout.shape();
  const auto* first = reinterpret_cast<const uint64_t*>(plain.bytes().data());
  std::vector<float> decoded(ElementCount(shape));
  std::transform(first, first + decoded.size(), decoded.begin(), decode);
  NPUREF_ASSIGN_OR_RETURN(
      const TensorRef values,
      TensorRef::Of(
          {.type = kFloat32,
           .shape = shape,
           .data = reinterpret_cast<const std::byte*>(decoded.data())}));
  return BlockwiseValues::Make(values, kFloat32, target);
}

// The vendor's golden script packs a lone scale too, in just these cases.
bool CutsItsScale(const MatMulOptions& options, bool integer_sums) {
  const DataType bias = options.bias ? options.bias->layout.type() : kInt32;
  return integer_sums && IsLone(*options.scales.scale) &&
         !options.scales.token_scale && bias != kFloat32 && bias != kBFloat16;
}

// For 8- and 4-bit floats, it multiplies two lone scales first, and packs that.
bool MergesItsScales(const MatMulOptions& options,
                     const Contraction& contraction) {
  const Scales& scales = options.scales;
  return contraction.SumsFloats() && Bits(contraction.a.type()) <= 8 &&
         !options.bias && scales.scale && scales.token_scale &&
         IsLone(*scales.scale) && IsLone(*scales.token_scale);
}

// Multiplies a lone scale by `factor`, and cuts it.
absl::Status CutStep(float factor, EpilogueStep& step) {
  const auto cut_and_note = [&](float own) {
    const float whole = own * factor;
    const float cut = CutScale(whole);
    if (std::isnormal(cut)) step.cut_share = whole / cut - 1;
    return cut;
  };
  NPUREF_ASSIGN_OR_RETURN(step.values, step.values->Changed(cut_and_note));
  return absl::OkStatus();
}

absl::StatusOr<EpilogueStep> ScaleStep(const MatMulOptions& options,
                                       const ProductDetails& details,
                                       const Contraction& contraction) {
  const TensorRef& scale = *options.scales.scale;
  const Shape columns = OneRowOf(contraction.box.shape);
  EpilogueStep step = {.kind = EpilogueStep::kMultiply};
  if (IsPacked(scale)) {
    if (options.scales.offset)
      return Invalid("it is packed, so it brings its own offset");
    NPUREF_ASSIGN_OR_RETURN(step.values, Unpacked(scale, columns, ScaleOfWord));
    return step;
  }
  NPUREF_ASSIGN_OR_RETURN(step.values, FloatValues(scale, columns));
  if (details.cuts_lone_scale &&
      CutsItsScale(options, !contraction.SumsFloats()))
    NPUREF_RETURN_IF_ERROR(CutStep(1, step));
  return step;
}

// A vector has one value for each row.
absl::StatusOr<BlockwiseValues> TokenScales(const TensorRef& values,
                                            Shape result) {
  result.back() = 1;
  if (values.layout.shape().size() >= 2) return FloatValues(values, result);
  NPUREF_ASSIGN_OR_RETURN(
      const HeldTensor column,
      HeldTensor::Reshaped(values, {ElementCount(values.layout.shape()), 1}));
  return FloatValues(column.ref, result);
}

bool IsByte(DataType type) { return type == kInt8 || type == kUint8; }

// The steps that add the offset of an int8 output. After integer sums, the
// value and the offset are each rounded to 9 bits first.
absl::Status AddOffsetSteps(const Scales& scales, bool has_late_bias,
                            Contraction& contraction) {
  const bool to_int8 = scales.scale && IsByte(contraction.out_type);
  if (scales.offset && !to_int8)
    return Invalid("offset needs a scale and an int8 or uint8 output");
  const Shape columns = OneRowOf(contraction.box.shape);
  std::vector<EpilogueStep>& steps = contraction.epilogue.steps;
  std::optional<BlockwiseValues> offset;
  if (scales.offset) {
    NPUREF_ASSIGN_OR_RETURN(
        offset, Within("offset", FloatValues(*scales.offset, columns)));
  }
  if (to_int8 && !contraction.SumsFloats()) {
    if (offset && (scales.token_scale || has_late_bias))
      return Invalid("offset goes with neither a token_scale nor a float bias");
    steps.push_back({.kind = EpilogueStep::kRoundTo9Bits});
    if (offset) {
      NPUREF_ASSIGN_OR_RETURN(offset, offset->Changed(RoundTo9Bits));
    } else if (IsPacked(*scales.scale)) {
      NPUREF_ASSIGN_OR_RETURN(offset,
                              Unpacked(*scales.scale, columns, OffsetOfWord));
    }
  }
  if (offset) steps.push_back({.kind = EpilogueStep::kAdd, .values = offset});
  return absl::OkStatus();
}

absl::Status AddScaleSteps(const MatMulOptions& options,
                           const ProductDetails& details,
                           Contraction& contraction) {
  const Scales& scales = options.scales;
  std::vector<EpilogueStep>& steps = contraction.epilogue.steps;
  if (scales.scale) {
    NPUREF_ASSIGN_OR_RETURN(
        EpilogueStep step,
        Within("scale", ScaleStep(options, details, contraction)));
    steps.push_back(std::move(step));
  }
  if (!scales.token_scale) return absl::OkStatus();
  NPUREF_ASSIGN_OR_RETURN(
      const BlockwiseValues values,
      Within("token_scale",
             TokenScales(*scales.token_scale, contraction.box.shape)));
  if (MergesItsScales(options, contraction) && HasData(*scales.token_scale)) {
    float token_scale = 0;
    values.Expand(BatchOf(contraction.box.offset), 0, 0, 1, &token_scale);
    return CutStep(token_scale, steps.back());
  }
  steps.push_back({.kind = EpilogueStep::kMultiply, .values = values});
  return absl::OkStatus();
}

absl::Status SetSteps(const MatMulOptions& options,
                      const ProductDetails& details, bool has_late_bias,
                      Contraction& contraction) {
  const Scales& scales = options.scales;
  std::vector<EpilogueStep>& steps = contraction.epilogue.steps;
  NPUREF_RETURN_IF_ERROR(AddScaleSteps(options, details, contraction));
  if (has_late_bias) {
    NPUREF_ASSIGN_OR_RETURN(
        const BlockwiseValues values,
        Within("bias",
               FloatValues(*options.bias, OneRowOf(contraction.box.shape))));
    // After narrow weights, a scale quantises the finished result.
    const bool comes_first =
        scales.b_scale && !scales.a_scale && !scales.token_scale;
    steps.insert(comes_first ? steps.begin() : steps.end(),
                 {.kind = EpilogueStep::kAdd, .values = values});
  }
  // An int32 output of integers stops before the scales.
  if (!contraction.SumsFloats() && contraction.out_type == kInt32) {
    if (has_late_bias) return Invalid("an int32 output needs an int32 bias");
    steps.clear();
  }
  if (options.relu) steps.push_back({.kind = EpilogueStep::kLeakyRelu});
  return AddOffsetSteps(scales, has_late_bias, contraction);
}

absl::Status CheckBias(const Layout& bias, const Contraction& contraction) {
  const DataType type = bias.type();
  const bool integers = !contraction.SumsFloats();
  if (type != kFloat32 && type != kFloat16 && type != kBFloat16 &&
      !(integers && type == kInt32)) {
    return Invalid("its type is ", Name(type), ", not float32, float16",
                   integers ? ", bfloat16 or int32" : " or bfloat16");
  }
  const int64_t columns = contraction.box.shape.back();
  if (bias.shape().empty() || bias.shape().back() != columns) {
    return Invalid("shape ", ToString(bias.shape()),
                   " does not end in N = ", columns);
  }
  return absl::OkStatus();
}

// Whether the bias is added after the scales, and does not start the sum.
bool HasLateBias(const MatMulOptions& options, DataType sum_type) {
  if (!options.bias) return false;
  if (!IsFloat(sum_type)) return options.bias->layout.type() != kInt32;
  return options.scales.b_scale || options.scales.token_scale;
}

}  // namespace

DataType DefaultOutputType(DataType a_type, const MatMulOptions& options) {
  const DataType sum_type = SumTypeOf(a_type);
  const bool is_scaled = options.scales.scale || options.scales.token_scale ||
                         HasLateBias(options, sum_type);
  return is_scaled ? kFloat32 : sum_type;
}

absl::Status SetStartAndEpilogue(const MatMulOptions& options,
                                 const ProductDetails& details,
                                 Contraction& contraction) {
  const DefaultFloatMode float_mode;
  const Scales& scales = options.scales;
  const bool has_late_bias = HasLateBias(options, contraction.sum_type);
  if (options.bias) {
    NPUREF_RETURN_IF_ERROR(
        Within("bias", CheckBias(options.bias->layout, contraction)));
  }
  if (options.bias && !has_late_bias) {
    NPUREF_ASSIGN_OR_RETURN(
        contraction.start,
        Within("bias",
               BlockwiseValues::Make(*options.bias, contraction.sum_type,
                                     OneRowOf(contraction.box.shape))));
  }
  const DataType type = options.out_type.value_or(
      DefaultOutputType(contraction.a.type(), options));
  if (!(IsFloat(type) || IsInteger(type)) || type == kFloat8E8M0)
    return Invalid("a MatMul's output cannot be ", Name(type));
  contraction.out_type = type;
  contraction.out_cast = options.out_cast;
  contraction.out_cast.saturate |= scales.scale && IsByte(type);
  return SetSteps(options, details, has_late_bias, contraction);
}

}  // namespace npuref
