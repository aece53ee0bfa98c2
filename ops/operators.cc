#include "npuref/ops/operators.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/ascii.h"
#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/ops/elementwise.h"
#include "npuref/ops/gemm/unit.h"
#include "npuref/ops/matmul.h"

namespace npuref {
namespace {

constexpr Operator kOperators[] = {
    {"Conv2D", Operator::kConv2D, 2, 3,
     "strides dilations pads groups unit precision round saturate"},
    {"MatMul", Operator::kMatMul, 2, 3,
     "transpose_a transpose_b unit precision round saturate"},
    {"Add", Operator::kAdd, 2, 2, "round saturate"},
    {"ReLU", Operator::kRelu, 1, 1, "round saturate"},
    {"LeakyReLU", Operator::kLeakyRelu, 1, 1, "alpha round saturate"},
    {"Cast", Operator::kCopy, 1, 1, "round saturate"},
    {"TransData", Operator::kCopy, 1, 1, "round saturate"},
    {"HcomAllReduce", Operator::kAllReduce, 1, 1, ""},
};

// Sets `out` if the node has the attribute.
template <typename T>
absl::Status Read(const Node& node, const std::string& key, T& out) {
  const auto found = node.attributes.find(key);
  if (found == node.attributes.end()) return absl::OkStatus();
  constexpr std::string_view kKinds[] = {"true or false", "a number", "a text",
                                         "a list"};
  if (!std::holds_alternative<T>(found->second))
    return Invalid(key, " must be ", kKinds[Attribute(T()).index()]);
  out = std::get<T>(found->second);
  return absl::OkStatus();
}

absl::StatusOr<CastOptions> CastOf(const Node& node) {
  CastOptions options;
  std::string rounding = "rint";
  NPUREF_RETURN_IF_ERROR(Read(node, "round", rounding));
  NPUREF_RETURN_IF_ERROR(Read(node, "saturate", options.saturate));
  NPUREF_ASSIGN_OR_RETURN(options.rounding, ParseRounding(rounding));
  return options;
}

absl::StatusOr<Shape> ResultShape(Operator::Kind kind, const Node& node,
                                  std::span<const Layout> inputs) {
  if (kind == Operator::kAdd)
    return BroadcastShape(inputs[0].shape(), inputs[1].shape());
  if (kind == Operator::kConv2D) {
    NPUREF_ASSIGN_OR_RETURN(const Conv2DOptions options, ConvOptionsOf(node));
    return options.ResultShape(inputs[0], inputs[1]);
  }
  if (kind != Operator::kMatMul) return inputs[0].shape();
  NPUREF_ASSIGN_OR_RETURN(const MatMulOptions options, MatMulOptionsOf(node));
  return MatMulShapes{inputs[0].shape(), inputs[1].shape(), options.transpose_a,
                      options.transpose_b}
      .ResultShape();
}

// Conv2D and MatMul state their results alike.
template <typename Options>
Options Into(Options options, std::span<const TensorRef> inputs,
             const Layout& out) {
  if (inputs.size() > 2) options.bias = inputs[2];
  options.out_type = out.type();
  options.out_storage = out.storage();
  return options;
}

}  // namespace

absl::StatusOr<MatMulOptions> MatMulOptionsOf(const Node& node) {
  MatMulOptions options;
  NPUREF_RETURN_IF_ERROR(Read(node, "transpose_a", options.transpose_a));
  NPUREF_RETURN_IF_ERROR(Read(node, "transpose_b", options.transpose_b));
  NPUREF_RETURN_IF_ERROR(Read(node, "unit", options.unit));
  NPUREF_RETURN_IF_ERROR(Read(node, "precision", options.precision));
  NPUREF_ASSIGN_OR_RETURN(options.out_cast, CastOf(node));
  return options;
}

absl::StatusOr<Conv2DOptions> ConvOptionsOf(const Node& node) {
  NPUREF_ASSIGN_OR_RETURN(const MatMulOptions product, MatMulOptionsOf(node));
  Conv2DOptions options = {.unit = product.unit,
                           .precision = product.precision,
                           .out_cast = product.out_cast};
  NPUREF_RETURN_IF_ERROR(Read(node, "strides", options.strides));
  NPUREF_RETURN_IF_ERROR(Read(node, "dilations", options.dilations));
  NPUREF_RETURN_IF_ERROR(Read(node, "pads", options.pads));
  double groups = 1;
  NPUREF_RETURN_IF_ERROR(Read(node, "groups", groups));
  if (groups != std::floor(groups) || groups < 1 || groups > kMaxElements)
    return Invalid("groups is ", groups, ", not a count");
  options.groups = static_cast<int64_t>(groups);
  return options;
}

absl::StatusOr<float> SlopeOf(const Node& node) {
  double alpha = NAN;
  NPUREF_RETURN_IF_ERROR(Read(node, "alpha", alpha));
  if (std::isnan(alpha)) return Invalid("LeakyReLU needs its slope, alpha");
  const DefaultFloatMode float_mode;
  return static_cast<float>(alpha);
}

absl::StatusOr<const Operator*> Operator::Find(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Operator& op : kOperators) names.push_back(op.name);
  NPUREF_ASSIGN_OR_RETURN(const int index, FindName("operator", name, names));
  return &kOperators[index];
}

absl::StatusOr<Layout> Operator::Infer(const Node& node,
                                       std::span<const Layout> inputs) const {
  if (inputs.size() < least_inputs || inputs.size() > most_inputs) {
    return Invalid(
        name, " takes ", least_inputs,
        most_inputs > least_inputs ? absl::StrCat(" or ", most_inputs) : "",
        " inputs, not ", inputs.size());
  }
  for (const auto& [key, value] : node.attributes) {
    if (!IsOneOf(key, attributes) ||
        std::ranges::any_of(key, absl::ascii_isupper)) {
      return Invalid(name, " has no attribute ", Quoted(key),
                     "; it has: ", attributes);
    }
  }
  NPUREF_ASSIGN_OR_RETURN(const Shape shape, ResultShape(kind, node, inputs));
  if (node.shape && node.shape != shape)
    return Invalid("its shape is ", ToString(shape), ", not ",
                   ToString(*node.shape));
  const Storage inherited =
      std::ranges::find(inputs, shape.size(), [](const Layout& input) {
        return input.shape().size();
      })->storage();
  Storage storage = node.storage.value_or(inherited);
  if (!storage.origin.empty() && !IsOneOf(storage.origin, inherited.origin)) {
    return Invalid("its origin_format must be its input's, ", inherited.origin);
  }
  storage.origin = inherited.origin;
  const DataType type = inputs[0].type();
  return Layout::Make(
      node.type.value_or(kind == kConv2D || kind == kMatMul ? SumTypeOf(type)
                                                            : type),
      shape, storage);
}

absl::StatusOr<Tensor> Operator::Run(const Node& node,
                                     std::span<const TensorRef> inputs,
                                     const Layout& out,
                                     ThreadPool* pool) const {
  NPUREF_ASSIGN_OR_RETURN(const CastOptions cast, CastOf(node));
  if (kind == kConv2D) {
    NPUREF_ASSIGN_OR_RETURN(const Conv2DOptions options, ConvOptionsOf(node));
    return Conv2D(inputs[0], inputs[1], Into(options, inputs, out), pool);
  }
  if (kind == kMatMul) {
    NPUREF_ASSIGN_OR_RETURN(const MatMulOptions options, MatMulOptionsOf(node));
    return MatMul(inputs[0], inputs[1], Into(options, inputs, out), pool);
  }
  if (kind == kAdd) return Add(inputs[0], inputs[1], out, cast);
  if (kind == kRelu) return LeakyRelu(inputs[0], 0, out, cast);
  if (kind != kLeakyRelu) return Tensor::Copy(inputs[0], out, cast, pool);
  NPUREF_ASSIGN_OR_RETURN(const float slope, SlopeOf(node));
  return LeakyRelu(inputs[0], slope, out, cast);
}

}  // namespace npuref
