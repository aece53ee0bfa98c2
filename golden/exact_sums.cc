#include "npuref/golden/exact_sums.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/golden/exact_budget.h"
#include "npuref/golden/exact_factors.h"
#include "npuref/golden/matmul_case.h"
#include "npuref/ops/die_plan.h"
#include "npuref/ops/gemm/unit.h"
#include "npuref/ops/operators.h"
#include "npuref/param/graph.h"

namespace npuref {
namespace {

constexpr char kNoSumsWarning[] =
    "exact sums change nothing here, since the case has no long sums";

// For the sums of one of a MatMul case's outputs.
absl::StatusOr<SumLimit> OutputLimit(const CaseTensor& output, DataType factors,
                                     const MatMulOptions& options) {
  SumLimit limit;
  NPUREF_RETURN_IF_ERROR(limit.NarrowToUnit(factors, options.unit));
  if (options.reduction.type)
    limit.NarrowTo(*options.reduction.type, "the reduction's type");
  if (output.type)
    limit.NarrowTo(*output.type, "the type of " + Quoted(output.name));
  return limit;
}

absl::StatusOr<ExactMatMul::Backward> BackwardOf(const Case& spec,
                                                 const ExactInput& dy,
                                                 const MatMulOptions& options,
                                                 const MatMulPlan& plan) {
  if (spec.outputs.size() != 3)
    return Invalid("a backward pass gives 3 outputs");
  const DataType type = *dy.tensor->type;
  ExactMatMul::Backward backward = {.dy = dy};
  NPUREF_ASSIGN_OR_RETURN(backward.da,
                          OutputLimit(spec.outputs[1], type, options));
  NPUREF_ASSIGN_OR_RETURN(backward.db,
                          OutputLimit(spec.outputs[2], type, options));
  // Ranks that repeat each other's work all enter the sum.
  backward.da.most /= plan.repeats;
  backward.db.most /= plan.repeats;
  return backward;
}

absl::Status DrawMatMulCase(Case& spec, Warnings& warnings) {
  // The operator itself reports that.
  if (spec.inputs.size() < 2 || spec.outputs.empty()) return absl::OkStatus();
  std::vector<ExactInput> inputs;
  for (CaseTensor& tensor : spec.inputs) {
    NPUREF_ASSIGN_OR_RETURN(const ExactInput input,
                            ExactInput::Of(tensor, warnings));
    inputs.push_back(input);
  }
  const MatMulOptions options = ReadMatMulOptions(spec.root);
  NPUREF_ASSIGN_OR_RETURN(
      const MatMulPlan plan,
      PlanOfShapes(*spec.inputs[0].shape, *spec.inputs[1].shape, options));
  ExactMatMul product = {.a = inputs[0],
                         .b = inputs[1],
                         .shapes = plan.shapes,
                         .group_size = std::max<int64_t>(
                             options.scales.group_size.value_or(1), 1)};
  const DataType out_type = spec.outputs[0].type.value_or(DataType::kFloat32);
  ExactBudget budget = {.output_has_range =
                            IsFloat(out_type) && Bits(out_type) >= 16};
  NPUREF_ASSIGN_OR_RETURN(
      budget.limit,
      OutputLimit(spec.outputs[0], *spec.inputs[0].type, options));
  for (size_t i = 2; i < inputs.size(); ++i) {
    const std::string role = RoleOf(spec.inputs[i]);
    if (role == "grad") {
      NPUREF_ASSIGN_OR_RETURN(product.backward,
                              BackwardOf(spec, inputs[i], options, plan));
      continue;
    }
    budget.limit.NarrowTo(DataType::kFloat32, "in which sums are scaled");
    if (role == "b_offset") {
      product.b_offset = inputs[i];
    } else if (role == "a_scale" || role == "b_scale") {
      budget.inner_scales.push_back(inputs[i]);
    } else if (role == "scale" || role == "token_scale") {
      budget.outer_scales.push_back(inputs[i]);
    } else {
      budget.addends.push_back(inputs[i]);
    }
  }
  product.limit = budget.Settle();
  return product.Draw(spec.seed, warnings);
}

// A graph with one product, and elementwise operators around it.
class ExactGraph {
 public:
  ExactGraph(Case& spec, const Graph& graph, const DiePlan& plan,
             Warnings& warnings)
      : spec_(spec), graph_(graph), plan_(plan), warnings_(warnings) {}

  absl::Status Draw() {
    std::optional<int> product;
    std::vector<bool> follows_product(graph_.nodes.size());
    for (int node = 0; node < std::ssize(graph_.nodes); ++node) {
      if (plan_.nodes[node].SumsOverDies())
        return Invalid("node ", NameOf(node), " sums over dies");
      if (plan_.nodes[node].IsProduct()) {
        if (product) {
          return Invalid("nodes ", NameOf(*product), " and ", NameOf(node),
                         " are both products, and only one can be kept exact");
        }
        product = node;
      }
      const std::vector<int>& sources = graph_.nodes[node].sources;
      const auto summed = std::ranges::count_if(
          sources, [&](int source) { return follows_product[source]; });
      follows_product[node] = node == product || summed > 0;
      if (!follows_product[node]) continue;
      budget_.limit.NarrowTo(plan_.nodes[node].layout.type(),
                             "the type of " + NameOf(node));
      if (summed > 1)
        return Invalid("node ", NameOf(node), " adds a sum twice");
      if (node != product)
        NPUREF_RETURN_IF_ERROR(AllowForStep(node, follows_product));
    }
    if (product) return DrawProduct(*product);
    warnings_.emplace_back(kNoSumsWarning);
    return absl::OkStatus();
  }

 private:
  std::string NameOf(int node) const { return Quoted(graph_.nodes[node].name); }

  // The input whose values a node has, after casts and changes of format.
  absl::StatusOr<ExactInput> InputBehind(int node) {
    int64_t most = INT32_MAX;
    for (; plan_.nodes[node].op != nullptr;
         node = graph_.nodes[node].sources[0]) {
      if (plan_.nodes[node].op->kind != Operator::kCopy)
        return Invalid("node ", NameOf(node),
                       " changes values before they are summed");
      most = std::min(most, WholeNumbersIn(plan_.nodes[node].layout.type()));
    }
    NPUREF_ASSIGN_OR_RETURN(ExactInput input,
                            ExactInput::Of(spec_.inputs[node], warnings_));
    input.most = std::min(input.most, most);
    return input;
  }

  absl::Status AllowForStep(int index,
                            const std::vector<bool>& follows_product) {
    const Node& node = graph_.nodes[index];
    for (const int source : node.sources) {
      if (follows_product[source]) continue;
      NPUREF_ASSIGN_OR_RETURN(const ExactInput addend, InputBehind(source));
      budget_.addends.push_back(addend);
      budget_.other_factor = slopes_;
    }
    if (plan_.nodes[index].op->kind != Operator::kLeakyRelu)
      return absl::OkStatus();
    NPUREF_ASSIGN_OR_RETURN(const float slope, SlopeOf(node));
    if (slope == 0) return absl::OkStatus();
    int exponent = 0;
    if (std::fabs(std::frexp(slope, &exponent)) != 0.5F || exponent > 1) {
      return Invalid(
          "the alpha of node ", NameOf(index), " is ", slope,
          ", which rounds; use a power of two up to 1, such as 0.125");
    }
    slopes_ = CappedProduct(slopes_, int64_t{1} << std::min(1 - exponent, 32));
    return absl::OkStatus();
  }

  absl::Status DrawProduct(int index) {
    const Node& node = graph_.nodes[index];
    const Layout& first = plan_.nodes[node.sources[0]].layout;
    const Layout& second = plan_.nodes[node.sources[1]].layout;
    std::vector<ExactInput> operands;
    for (const int source : node.sources) {
      NPUREF_ASSIGN_OR_RETURN(const ExactInput input, InputBehind(source));
      (operands.size() < 2 ? operands : budget_.addends).push_back(input);
    }
    NPUREF_ASSIGN_OR_RETURN(const MatMulOptions options, MatMulOptionsOf(node));
    NPUREF_RETURN_IF_ERROR(
        budget_.limit.NarrowToUnit(first.type(), options.unit));
    const SumLimit limit = budget_.Settle();
    if (plan_.nodes[index].op->kind == Operator::kConv2D) {
      NPUREF_ASSIGN_OR_RETURN(const Conv2DOptions window, ConvOptionsOf(node));
      return ExactConv2D{.x = operands[0],
                         .filter = operands[1],
                         .x_layout = first,
                         .filter_layout = second,
                         .options = window,
                         .limit = limit}
          .Draw(warnings_);
    }
    return ExactMatMul{.a = operands[0],
                       .b = operands[1],
                       .shapes = {.a = first.shape(),
                                  .b = second.shape(),
                                  .transpose_a = options.transpose_a,
                                  .transpose_b = options.transpose_b},
                       .limit = limit}
        .Draw(spec_.seed, warnings_);
  }

  Case& spec_;
  const Graph& graph_;
  const DiePlan& plan_;
  Warnings& warnings_;
  ExactBudget budget_;
  // One over the product of the slopes so far.
  int64_t slopes_ = 1;
};

absl::Status DrawGraphCase(Case& spec, Warnings& warnings) {
  NPUREF_ASSIGN_OR_RETURN(Graph graph, GraphOfCase(spec));
  for (size_t i = 0; i < spec.inputs.size(); ++i) {
    // Its type and shape may be in its file, which says more than a failed
    // plan.
    if (!spec.inputs[i].type || !spec.inputs[i].shape)
      return ExactInput::Of(spec.inputs[i], warnings).status();
  }
  NPUREF_ASSIGN_OR_RETURN(const DiePlan plan, PlanGraphCase(spec, {}, graph));
  if (plan.nodes.size() != graph.nodes.size())
    return Invalid("the graph has unknown extents");
  return ExactGraph(spec, graph, plan, warnings).Draw();
}

// Where the ranks are too many for the type, each element leaves some out.
absl::Status DrawCollectiveCase(Case& spec, Warnings& warnings) {
  const JsonField op = spec.root["reduce"];
  if (op && IsOneOf(op.Text(), "prod"))
    return Invalid("only a reduction by sum can be kept exact");
  if (spec.inputs.empty() || spec.outputs.empty()) return absl::OkStatus();
  NPUREF_ASSIGN_OR_RETURN(const ExactInput input,
                          ExactInput::Of(spec.inputs[0], warnings));
  const DataType type = *spec.inputs[0].type;
  SumLimit limit;
  limit.NarrowTo(ReadReduction(spec.root).type.value_or(type),
                 "the reduction's type");
  limit.NarrowTo(spec.outputs[0].type.value_or(type), "the output's type");
  const int64_t ranks = std::max<int64_t>(spec.root["devices"].Integer(), 1);
  const int64_t period = CeilDiv(ranks, limit.most);
  const int64_t elements = ElementCount(*spec.inputs[0].shape);
  if (period > std::clamp<int64_t>(elements, 1, 16))
    return limit.TooSmallFor(ranks);
  const int64_t most =
      std::min(limit.most / CeilDiv(ranks, period), input.most);
  input.tensor->formula = [=, shape = *StackedInput(spec).shape](
                              Shape at, ElementWords& words) {
    const int64_t place = Ravel(at, shape) % elements + at[0];
    return place % period == 0 ? SignedValue(words.At(at), most, place) : 0.0;
  };
  return absl::OkStatus();
}

absl::Status DrawCase(Case& spec, Warnings& warnings) {
  for (const CaseTensor& input : spec.inputs) {
    if (input.shape) NPUREF_RETURN_IF_ERROR(CheckShape(*input.shape));
  }
  if (IsOneOf(spec.op, "MatMul BatchMatMul"))
    return DrawMatMulCase(spec, warnings);
  if (IsOneOf(spec.op, "AllReduce ReduceScatter"))
    return DrawCollectiveCase(spec, warnings);
  if (IsOneOf(spec.op, "TransData Redistribute AllGather AllToAll Broadcast")) {
    warnings.emplace_back(kNoSumsWarning);
    return absl::OkStatus();
  }
  if (IsOneOf(spec.op, "Graph") || Operator::Find(spec.op).ok())
    return DrawGraphCase(spec, warnings);
  return Invalid("npuref does not know how ", Quoted(spec.op), " sums");
}

}  // namespace

absl::Status DrawExactSums(Case& spec, Warnings& warnings) {
  if (!spec.exact_sums) return absl::OkStatus();
  return spec.root["exact_sums"].Check(DrawCase(spec, warnings));
}

}  // namespace npuref
