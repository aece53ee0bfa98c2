#include "npuref/golden/case_computation.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/golden/matmul_case.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/conv2d.h"
#include "npuref/ops/matmul.h"
#include "npuref/ops/matmul_plan.h"
#include "npuref/ops/matmul_problem.h"
#include "npuref/ops/operators.h"
#include "npuref/param/graph.h"
#include "npuref/serialization/json.h"

namespace npuref {
namespace {

using Known = std::optional<Computation>;

TensorRef Turned(const TensorRef& tensor, bool turn = true) {
  return {turn ? tensor.layout.Transposed() : tensor.layout, tensor.bytes};
}

// Of A, or of B. Batch axes that broadcast would need a second sum.
Known GradientOf(const TensorRef& a, const TensorRef& b, const TensorRef& dy,
                 const MatMulOptions& forward, bool of_b) {
  const Shape& shape = (of_b ? b : a).layout.shape();
  if (shape.size() != dy.layout.shape().size() ||
      !std::equal(shape.begin(), shape.end() - 2, dy.layout.shape().begin()))
    return std::nullopt;
  TensorRef left = of_b ? Turned(a, !forward.transpose_a) : dy;
  TensorRef right = of_b ? dy : Turned(b, !forward.transpose_b);
  if (of_b ? forward.transpose_b : forward.transpose_a)
    right = Turned(std::exchange(left, Turned(right)));
  return Computation::OfMatMul(left, right,
                               {.unit = forward.unit,
                                .precision = forward.precision,
                                .out_cast = forward.out_cast});
}

absl::StatusOr<Known> OfMatMulCase(const Case& spec,
                                   const std::vector<SharedTensor>& inputs,
                                   const std::string& output, bool partial) {
  MatMulOptions options = ReadMatMulOptions(spec.root);
  if (inputs.size() < 2 || spec.outputs.empty()) return std::nullopt;
  NPUREF_RETURN_IF_ERROR(BindRoles(spec, inputs, options));
  options.out_type = spec.outputs[0].type;
  NPUREF_ASSIGN_OR_RETURN(
      const MatMulProblem problem,
      MatMulProblem::Make(inputs[0].ref, inputs[1].ref, options));
  if (partial) {
    options.distribution.reset();
    options.relu = false;
    options.out_cast = {};
    options.out_type.reset();
    options.scales.scale = options.scales.offset = options.scales.token_scale =
        std::nullopt;
    if (!problem.start) options.bias.reset();
  }
  if (output == spec.outputs[0].name)
    return Computation::OfMatMul(inputs[0].ref, inputs[1].ref, options);
  const auto grad = std::ranges::find(spec.inputs, "grad", RoleOf);
  if (grad == spec.inputs.end()) return std::nullopt;
  if (options.distribution) {
    NPUREF_ASSIGN_OR_RETURN(
        const MatMulPlan plan,
        MatMulPlan::Make(problem.stored_shapes, *options.distribution));
    if (plan.repeats > 1 || options.reduction.type) return std::nullopt;
  }
  return GradientOf(inputs[0].ref, inputs[1].ref,
                    inputs[grad - spec.inputs.begin()].ref, options,
                    output == spec.outputs.back().name);
}

absl::StatusOr<Known> OfNode(const Graph& graph, const Node& node,
                             const std::vector<SharedTensor>& inputs) {
  NPUREF_ASSIGN_OR_RETURN(const Operator* op, Operator::Find(node.op));
  NPUREF_ASSIGN_OR_RETURN(MatMulOptions options, MatMulOptionsOf(node));
  if (node.sources.size() < op->least_inputs) return std::nullopt;
  if (const Node& source = graph.nodes[node.sources[0]];
      source.kind == Node::kOperator &&
      (op->kind == Operator::kRelu || op->kind == Operator::kLeakyRelu)) {
    NPUREF_ASSIGN_OR_RETURN(Known product, OfNode(graph, source, inputs));
    if (!product || !product->SumsFloats() || product->slope ||
        source.type.value_or(DataType::kFloat32) != DataType::kFloat32)
      return std::nullopt;
    const auto alpha = node.attributes.find("alpha");
    product->slope = alpha != node.attributes.end() &&
                             std::holds_alternative<double>(alpha->second)
                         ? std::get<double>(alpha->second)
                         : 0;
    product->options.out_cast = options.out_cast;
    return product;
  }
  std::vector<TensorRef> operands;
  for (const int source : node.sources) {
    if (source >= std::ssize(inputs)) return std::nullopt;
    operands.push_back(inputs[source].ref);
  }
  if (op->kind == Operator::kAdd || op->kind == Operator::kCopy)
    return Computation{
        op->kind == Operator::kAdd ? Computation::kAdd : Computation::kCopy,
        operands, options};
  if (op->kind != Operator::kMatMul && op->kind != Operator::kConv2D)
    return std::nullopt;
  if (operands.size() > 2) options.bias = operands[2];
  if (op->kind == Operator::kMatMul)
    return Computation::OfMatMul(operands[0], operands[1], options);
  NPUREF_ASSIGN_OR_RETURN(Conv2DOptions conv, ConvOptionsOf(node));
  conv.bias = options.bias;
  return Computation::OfConv2D(operands[0], operands[1], conv);
}

}  // namespace

absl::StatusOr<Known> ComputationOf(const Case& spec,
                                    const std::vector<SharedTensor>& inputs,
                                    const std::string& output, bool partial) {
  if (inputs.empty()) return std::nullopt;
  if (IsOneOf(spec.op, "MatMul BatchMatMul"))
    return OfMatMulCase(spec, inputs, output, partial);
  if (IsOneOf(spec.op, "TransData Redistribute"))
    return Computation{Computation::kCopy,
                       {inputs[0].ref},
                       {.out_cast = ReadCastOptions(spec.root)}};
  if (IsOneOf(spec.op, "AllReduce ReduceScatter")) {
    if (spec.root["reduce"] && !IsOneOf(spec.root["reduce"].Text(), "sum"))
      return std::nullopt;
    return Computation{Computation::kSum, {inputs[0].ref}};
  }
  if (!IsOneOf(spec.op, "Graph") && !Operator::Find(spec.op).ok())
    return std::nullopt;
  NPUREF_ASSIGN_OR_RETURN(const Graph graph, GraphOfCase(spec));
  const auto node = std::ranges::find(graph.nodes, output, &Node::name);
  if (node == graph.nodes.end() || node->kind != Node::kOperator)
    return std::nullopt;
  return OfNode(graph, *node, inputs);
}

bool LeavesUnitOpen(const Case& spec, const std::vector<SharedTensor>& inputs) {
  if (inputs.empty() || !IsFloat(inputs[0].ref.layout.type())) return false;
  const auto sums = [](const JsonField& op, const JsonField& unit) {
    return IsOneOf(op.Text(), "MatMul BatchMatMul Conv2D") && !unit;
  };
  return sums(spec.root["op"], spec.root["unit"]) ||
         std::ranges::any_of(spec.root["nodes"].ItemsIfAny(),
                             [&](const JsonField& node) {
                               return sums(node["op"], node["attrs"]["unit"]);
                             });
}

}  // namespace npuref
