#include "npuref/golden/cases/exact_sums.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/catalog/catalog.h"
#include "npuref/catalog/graph/die_plan.h"
#include "npuref/golden/cases/bound_case.h"
#include "npuref/golden/cases/exact_budget.h"
#include "npuref/golden/cases/exact_factors.h"
#include "npuref/param/graph.h"

namespace npuref {
namespace {

constexpr char kNoSumsWarning[] =
    "exact sums change nothing here, since the case has no long sums";

// What reaches one port of a product.
struct Factor {
  size_t port;
  ExactInput input;
  // As the product gets it.
  Layout layout;
};

// A product, with what limits its sums.
struct ExactProduct {
  absl::Status Draw(uint64_t seed, Warnings& warnings) {
    NPUREF_RETURN_IF_ERROR(NarrowToArithmetic(budget.limit));
    for (Factor& operand : std::span(factors).first(2)) {
      if (form.narrowed_operands)
        operand.input.most = std::min(operand.input.most,
                                      WholeNumbersIn(*form.narrowed_operands));
    }
    NPUREF_RETURN_IF_ERROR(AllowForCoefficients());
    budget.limit.most /= std::max<int64_t>(form.summed_matrices, 1);
    ExactMatMul matrices = {.a = factors[0].input,
                            .b = factors[1].input,
                            .group_size = std::max<int64_t>(form.group_size, 1),
                            .is_stacked = form.is_stacked};
    for (const Factor& factor : std::span(factors).subspan(2))
      NPUREF_RETURN_IF_ERROR(Admit(factor, matrices));
    const SumLimit limit = budget.Settle();
    if (form.window) {
      return ExactConvolution{.x = factors[0].input,
                              .filter = factors[1].input,
                              .axes = form.axes,
                              .geometry = *form.window,
                              .limit = limit}
          .Draw(warnings);
    }
    matrices.shapes = *form.matrices;
    matrices.limit = limit;
    return matrices.Draw(seed, warnings);
  }

  absl::Status NarrowToArithmetic(SumLimit& limit) const {
    if (form.reduction_type)
      limit.NarrowTo(*form.reduction_type, "the reduction's type");
    return limit.NarrowToUnit(factors[0].layout.type(), form.unit);
  }

  // Terms with unlike powers of two need that much more room when they are
  // added.
  absl::Status AllowForCoefficients() {
    float least = 1;
    float most = 1;
    for (const float coefficient : form.coefficients) {
      int exponent = 0;
      if (coefficient == 0) continue;
      if (std::fabs(std::frexp(coefficient, &exponent)) != 0.5F ||
          std::abs(exponent) > 16)
        return Invalid("a factor of ", coefficient,
                       " rounds; use a small power of two, such as 2 or 0.25");
      least = std::min(least, std::fabs(coefficient));
      most = std::max(most, std::fabs(coefficient));
    }
    budget.limit.most /= static_cast<int64_t>(most / least);
    return absl::OkStatus();
  }

  // For an input after the two operands.
  absl::Status Admit(const Factor& factor, ExactMatMul& matrices) {
    using enum ProductInput;
    const ProductInput kind = form.inputs[factor.port];
    if (kind == kGradient) {
      if (gradients.size() != 2)
        return Invalid("a backward pass must be a case of its own");
      for (SumLimit& limit : gradients) {
        NPUREF_RETURN_IF_ERROR(NarrowToArithmetic(limit));
        // Ranks that repeat each other's work all enter the sum.
        limit.most /= form.repeats;
      }
      matrices.backward = {
          .dy = factor.input, .da = gradients[0], .db = gradients[1]};
      return absl::OkStatus();
    }
    budget.limit.NarrowTo(DataType::kFloat32, "in which sums are scaled");
    if (kind == kBOffset) {
      matrices.b_offset = factor.input;
    } else if (kind == kAScale || kind == kBScale) {
      budget.inner_scales.push_back(factor.input);
    } else if (kind == kScale || kind == kTokenScale || kind == kLastFactor) {
      budget.outer_scales.push_back(factor.input);
    } else {
      budget.addends.push_back(factor.input);
    }
    return absl::OkStatus();
  }

  ProductForm form;
  // In the order of their ports.
  std::vector<Factor> factors;
  ExactBudget budget;
  // For the outputs after the first.
  std::vector<SumLimit> gradients;
};

std::string TypeRole(const std::string& name) {
  return "the type of " + Quoted(name);
}

absl::Status DrawProductCase(Case& spec, const BoundCase& bound,
                             Warnings& warnings) {
  ExactProduct product = {.form = *bound.problem->product()};
  for (size_t port = 0; port < bound.op->inputs.size(); ++port) {
    const auto place = std::ranges::find(bound.ports, port);
    if (place == bound.ports.end() ||
        product.form.inputs[port] == ProductInput::kOther)
      continue;
    CaseTensor& tensor = spec.inputs[place - bound.ports.begin()];
    NPUREF_ASSIGN_OR_RETURN(const ExactInput input,
                            ExactInput::Of(tensor, warnings));
    NPUREF_ASSIGN_OR_RETURN(const Layout layout, spec.LayoutOf(tensor));
    product.factors.push_back({.port = port, .input = input, .layout = layout});
  }
  const std::vector<Layout>& outputs = bound.problem->outputs();
  const bool has_gradients =
      std::ranges::count(product.form.inputs, ProductInput::kGradient) > 0;
  for (size_t port = 0; port < (has_gradients ? outputs.size() : 1); ++port) {
    SumLimit& limit =
        port == 0 ? product.budget.limit : product.gradients.emplace_back();
    limit.NarrowTo(outputs[port].type(), TypeRole(bound.output_names[port]));
  }
  const DataType out_type = outputs[0].type();
  product.budget.output_has_range = IsFloat(out_type) && Bits(out_type) >= 16 &&
                                    product.form.summed_matrices == 1;
  return product.Draw(spec.seed, warnings);
}

// A graph with one product, and elementwise operators around it.
class ExactGraph {
 public:
  ExactGraph(Case& spec, const BoundCase& bound, Warnings& warnings)
      : spec_(spec),
        graph_(*bound.graph),
        plan_(*bound.plan),
        warnings_(warnings) {}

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
      const auto summed = std::ranges::count_if(
          graph_.nodes[node].sources,
          [&](int source) { return follows_product[source]; });
      follows_product[node] = node == product || summed > 0;
      if (!follows_product[node]) continue;
      budget_.limit.NarrowTo(plan_.nodes[node].layout.type(),
                             TypeRole(graph_.nodes[node].name));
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
    for (; node >= std::ssize(spec_.inputs);
         node = graph_.nodes[node].sources[0]) {
      const std::optional<ElementStep> step = plan_.nodes[node].Step();
      if (!step || step->kind != ElementStep::kCopy)
        return Invalid("node ", NameOf(node),
                       " changes values before they are summed");
      most = std::min(most, WholeNumbersIn(plan_.nodes[node].layout.type()));
    }
    NPUREF_ASSIGN_OR_RETURN(ExactInput input,
                            ExactInput::Of(spec_.inputs[node], warnings_));
    input.most = std::min(input.most, most);
    return input;
  }

  absl::Status AllowForStep(int node,
                            const std::vector<bool>& follows_product) {
    const std::optional<ElementStep> step = plan_.nodes[node].Step();
    // Another operator gets the same sums on every device, and then does its
    // own.
    if (!step) return absl::OkStatus();
    for (const int source : graph_.nodes[node].sources) {
      if (follows_product[source]) continue;
      NPUREF_ASSIGN_OR_RETURN(const ExactInput addend, InputBehind(source));
      budget_.addends.push_back(addend);
      budget_.other_factor = slopes_;
    }
    if (step->slope == 0) return absl::OkStatus();
    int exponent = 0;
    if (std::fabs(std::frexp(step->slope, &exponent)) != 0.5F || exponent > 1) {
      return Invalid(
          "the alpha of node ", NameOf(node), " is ", step->slope,
          ", which rounds; use a power of two up to 1, such as 0.125");
    }
    slopes_ = CappedProduct(slopes_, int64_t{1} << std::min(1 - exponent, 32));
    return absl::OkStatus();
  }

  absl::Status DrawProduct(int index) {
    const Node& node = graph_.nodes[index];
    const DiePlan::PlannedNode& planned = plan_.nodes[index];
    ExactProduct product = {.form = *planned.problem->product(),
                            .budget = budget_};
    for (size_t i = 0; i < node.sources.size(); ++i) {
      if (product.form.inputs[node.PortOf(i)] == ProductInput::kOther) continue;
      NPUREF_ASSIGN_OR_RETURN(const ExactInput input,
                              InputBehind(node.sources[i]));
      product.factors.push_back(
          {.port = node.PortOf(i),
           .input = input,
           .layout = plan_.nodes[node.sources[i]].layout});
    }
    return product.Draw(spec_.seed, warnings_);
  }

  Case& spec_;
  const Graph& graph_;
  const DiePlan& plan_;
  Warnings& warnings_;
  ExactBudget budget_;
  // One over the product of the slopes so far.
  int64_t slopes_ = 1;
};

// Where the ranks are too many for the type, each element leaves some out.
absl::Status DrawReductionCase(Case& spec, const Problem& problem,
                               Warnings& warnings) {
  const Reduction reduction = *problem.reduction();
  if (reduction.op == Reduction::Op::kProd)
    return Invalid("a reduction by prod cannot be kept exact");
  CaseTensor& tensor = spec.inputs[0];
  NPUREF_ASSIGN_OR_RETURN(const ExactInput input,
                          ExactInput::Of(tensor, warnings));
  SumLimit limit;
  limit.NarrowTo(reduction.type.value_or(*tensor.type), "the reduction's type");
  limit.NarrowTo(problem.outputs()[0].type(), "the output's type");
  const int64_t ranks = problem.ranks();
  const int64_t period = CeilDiv(ranks, limit.most);
  const int64_t elements = ElementCount(*tensor.shape) / ranks;
  if (period > std::clamp<int64_t>(elements, 1, 16))
    return limit.TooSmallFor(ranks);
  const int64_t most =
      std::min(limit.most / CeilDiv(ranks, period), input.most);
  tensor.formula = [=, shape = *tensor.shape](Shape at, ElementWords& words) {
    const int64_t place = Ravel(at, shape) % elements + at[0];
    return place % period == 0 ? SignedValue(words.At(at), most, place) : 0.0;
  };
  return absl::OkStatus();
}

absl::Status DrawCase(Case& spec, const BoundCase& bound, Warnings& warnings) {
  if (bound.graph) return ExactGraph(spec, bound, warnings).Draw();
  if (bound.problem->product()) return DrawProductCase(spec, bound, warnings);
  if (bound.problem->reduction())
    return DrawReductionCase(spec, *bound.problem, warnings);
  warnings.emplace_back(kNoSumsWarning);
  return absl::OkStatus();
}

}  // namespace

absl::Status DrawExactSums(Case& spec, Warnings& warnings) {
  if (!spec.exact_sums) return absl::OkStatus();
  const JsonField key = spec.root["exact_sums"];
  if (!IsOneOf(spec.op, kGraphCase) && FindOperator(spec.op) == nullptr)
    return key.Check(
        Invalid("npuref does not know how ", Quoted(spec.op), " sums"));
  NPUREF_ASSIGN_OR_RETURN(const BoundCase bound, BoundCase::Of(spec));
  return key.Check(DrawCase(spec, bound, warnings));
}

}  // namespace npuref
