#include "npuref/golden/graph_derivation.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <variant>

#include "npuref/base/status.h"
#include "npuref/ops/die_plan.h"
#include "npuref/ops/operators.h"
#include "npuref/param/graph.h"
#include "npuref/verdict/computation.h"

namespace npuref {
namespace {

// Nodes are named by their places in the graph.
class GraphReader {
 public:
  GraphReader(const Graph& graph, const DiePlan& plan,
              const std::vector<SharedTensor>& inputs, ThreadPool* pool)
      : graph_(graph), plan_(plan), pool_(pool), values_(graph.nodes.size()) {
    for (size_t i = 0; i < inputs.size(); ++i) values_[i] = inputs[i].ref;
    for (int node = 0; node < std::ssize(graph.nodes); ++node) {
      int products = IsProduct(node) ? 1 : 0;
      for (const int source : graph.nodes[node].sources)
        products += products_in_[source];
      products_in_.push_back(plan.nodes[node].SumsOverDies()
                                 ? kTooMany
                                 : std::min(products, kTooMany));
    }
  }

  absl::StatusOr<std::optional<Derivation>> Derive(int output,
                                                   const OutputPart& part) {
    if (products_in_[output] == kTooMany) return std::nullopt;
    // From the product, if there is one, to the output.
    std::vector<int> chain = {output};
    while (products_in_[output] == 1 && !IsProduct(chain.back()))
      chain.push_back(SourceWithProduct(chain.back()));
    std::ranges::reverse(chain);
    if (!IsDerivable(chain)) return std::nullopt;
    NPUREF_RETURN_IF_ERROR(ComputeOperands(chain));

    NPUREF_ASSIGN_OR_RETURN(const Computation first, ComputationOf(chain[0]));
    OutputPart first_part = part;
    if (chain.size() > 1) first_part.type = LayoutOf(chain[0]).type();
    NPUREF_ASSIGN_OR_RETURN(Derivation derivation,
                            Derivation::Of(first, first_part));
    for (size_t i = 1; i < chain.size(); ++i)
      NPUREF_RETURN_IF_ERROR(Append(chain[i], derivation));
    derivation.owners = std::move(owners_);
    return derivation;
  }

 private:
  static constexpr int kTooMany = 2;

  const Layout& LayoutOf(int node) const { return plan_.nodes[node].layout; }
  bool Is(int node, Operator::Kind kind) const {
    const Operator* op = plan_.nodes[node].op;
    return op != nullptr && op->kind == kind;
  }
  bool IsProduct(int node) const { return plan_.nodes[node].IsProduct(); }
  int SourceWithProduct(int node) const {
    return *std::ranges::find_if(graph_.nodes[node].sources, [&](int source) {
      return products_in_[source] > 0;
    });
  }

  bool IsDerivable(const std::vector<int>& chain) const {
    const int output = chain.back();
    if (chain.size() == 1) {
      return IsProduct(output) || Is(output, Operator::kAdd) ||
             Is(output, Operator::kCopy);
    }
    // Steps on integers are exact. And an Add may broadcast the product.
    const int first_input = graph_.nodes[chain[0]].sources[0];
    return IsFloat(LayoutOf(first_input).type()) &&
           LayoutOf(chain[0]).shape() == LayoutOf(output).shape() &&
           std::all_of(chain.begin(), chain.end() - 1, [&](int node) {
             return IsFloat(LayoutOf(node).type());
           });
  }

  // Computes what the chain takes in. None of it depends on a product, so every
  // correct device has the same bits there.
  absl::Status ComputeOperands(const std::vector<int>& chain) {
    std::vector<bool> needed(graph_.nodes.size());
    for (const int node : chain) needed[node] = true;
    for (int node = chain.back(); node >= 0; --node) {
      if (!needed[node]) continue;
      for (const int source : graph_.nodes[node].sources) needed[source] = true;
    }
    for (const int node : chain) needed[node] = false;
    for (int node = 0; node < chain.back(); ++node) {
      if (!needed[node] || values_[node]) continue;
      NPUREF_ASSIGN_OR_RETURN(
          Tensor value,
          plan_.nodes[node].op->Run(graph_.nodes[node], OperandsOf(node),
                                    LayoutOf(node), pool_));
      owners_.push_back(std::make_shared<Tensor>(std::move(value)));
      values_[node] = owners_.back()->ref();
    }
    return absl::OkStatus();
  }

  // Those that do not depend on the product.
  std::vector<TensorRef> OperandsOf(int node) const {
    std::vector<TensorRef> operands;
    for (const int source : graph_.nodes[node].sources) {
      if (values_[source]) operands.push_back(*values_[source]);
    }
    return operands;
  }

  absl::StatusOr<Computation> ComputationOf(int index) const {
    const Node& node = graph_.nodes[index];
    const std::vector<TensorRef> operands = OperandsOf(index);
    NPUREF_ASSIGN_OR_RETURN(MatMulOptions options, MatMulOptionsOf(node));
    if (!IsProduct(index)) {
      return Computation{.kind = Is(index, Operator::kAdd) ? Computation::kAdd
                                                           : Computation::kCopy,
                         .operands = operands,
                         .options = options};
    }
    if (operands.size() > 2) options.bias = operands[2];
    if (Is(index, Operator::kMatMul))
      return Computation::OfMatMul(operands[0], operands[1], options);
    NPUREF_ASSIGN_OR_RETURN(Conv2DOptions conv, ConvOptionsOf(node));
    conv.bias = options.bias;
    return Computation::OfConv2D(operands[0], operands[1], conv);
  }

  absl::Status Append(int index, Derivation& derivation) const {
    const Node& node = graph_.nodes[index];
    const Layout& layout = LayoutOf(index);
    if (Is(index, Operator::kAdd)) {
      NPUREF_RETURN_IF_ERROR(
          derivation.ThenAdd(OperandsOf(index)[0], layout.shape()));
    } else if (Is(index, Operator::kRelu)) {
      derivation.ThenLeakyRelu(0);
    } else if (Is(index, Operator::kLeakyRelu)) {
      NPUREF_ASSIGN_OR_RETURN(const float slope, SlopeOf(node));
      derivation.ThenLeakyRelu(slope);
    }
    NPUREF_ASSIGN_OR_RETURN(const MatMulOptions options, MatMulOptionsOf(node));
    derivation.ThenCast(layout.type(), options.out_cast);
    return absl::OkStatus();
  }

  const Graph& graph_;
  const DiePlan& plan_;
  ThreadPool* const pool_;
  // For each node, how many products its value depends on, up to kTooMany.
  std::vector<int> products_in_;
  std::vector<std::optional<TensorRef>> values_;
  std::vector<std::shared_ptr<const Tensor>> owners_;
};

}  // namespace

absl::StatusOr<std::optional<Derivation>> GraphDerivation(
    const Case& spec, const std::vector<SharedTensor>& inputs,
    const std::string& output, const OutputPart& part, ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(Graph graph, GraphOfCase(spec));
  NPUREF_ASSIGN_OR_RETURN(const DiePlan plan,
                          PlanGraphCase(spec, inputs, graph));
  const auto node = std::ranges::find(graph.nodes, output, &Node::name);
  if (node == graph.nodes.end() || node->kind != Node::kOperator ||
      plan.nodes.size() != graph.nodes.size())
    return std::nullopt;
  const auto index = static_cast<int>(node - graph.nodes.begin());
  if (plan.nodes[index].layout.type() != part.type) return std::nullopt;
  return GraphReader(graph, plan, inputs, pool).Derive(index, part);
}

}  // namespace npuref
