#include "npuref/catalog/graph/graph_derivation.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "npuref/base/status.h"
#include "npuref/catalog/graph/node_call.h"

namespace npuref {
namespace {

// Nodes are named by their places in the graph.
class GraphReader {
 public:
  GraphReader(const Graph& graph, const DiePlan& plan,
              std::span<const TensorRef> inputs, ThreadPool* pool)
      : graph_(graph), plan_(plan), pool_(pool), values_(graph.nodes.size()) {
    std::ranges::copy(inputs, values_.begin());
    for (int node = 0; node < std::ssize(graph.nodes); ++node) {
      int products = plan.nodes[node].IsProduct() ? 1 : 0;
      for (const int source : graph.nodes[node].sources)
        products += products_in_[source];
      if (plan.nodes[node].SumsOverDies()) products = kTooMany;
      products_in_.push_back(std::min(products, kTooMany));
    }
  }

  absl::StatusOr<std::optional<Derivation>> Derive(int output,
                                                   const OutputPart& part) {
    if (products_in_[output] == kTooMany) return std::nullopt;
    // From the product, if there is one, to the output.
    std::vector<int> chain = {output};
    while (products_in_[output] == 1 && !plan_.nodes[chain.back()].IsProduct())
      chain.push_back(SourceWithProduct(chain.back()));
    std::ranges::reverse(chain);
    // A further output is derived by the node that gives it.
    ResultPart first = {.part = part};
    if (chain.size() <= 2 &&
        graph_.nodes[output].kind == Node::kFurtherOutput) {
      first.port = graph_.nodes[output].output_port;
      chain = {graph_.nodes[output].sources[0]};
    }
    if (chain.size() > 1 && !CanFollow(chain)) return std::nullopt;
    if (chain.size() > 1) first.part.type = LayoutOf(chain[0]).type();
    NPUREF_RETURN_IF_ERROR(ComputeOperands(chain));

    NPUREF_ASSIGN_OR_RETURN(
        std::optional<Derivation> derivation,
        plan_.nodes[chain[0]].problem->Derive(InputsOf(chain[0]), first));
    if (!derivation || (chain.size() > 1 && !derivation->products))
      return std::nullopt;
    for (size_t i = 1; i < chain.size(); ++i) {
      NPUREF_RETURN_IF_ERROR(Append(chain[i], *derivation));
      for (Derivation& alternative : derivation->alternatives)
        NPUREF_RETURN_IF_ERROR(Append(chain[i], alternative));
    }
    return derivation;
  }

 private:
  static constexpr int kTooMany = 2;

  const Layout& LayoutOf(int node) const { return plan_.nodes[node].layout; }

  int SourceWithProduct(int node) const {
    return *std::ranges::find_if(graph_.nodes[node].sources, [&](int source) {
      return products_in_[source] > 0;
    });
  }

  // Whether the later nodes are steps of the first one's epilogue. Steps on
  // integers are exact, and an Add may broadcast the product.
  bool CanFollow(const std::vector<int>& chain) const {
    const auto has_step = [&](int node) {
      return plan_.nodes[node].Step().has_value();
    };
    const auto has_floats = [&](int node) {
      return IsFloat(LayoutOf(node).type());
    };
    return std::all_of(chain.begin() + 1, chain.end(), has_step) &&
           std::all_of(chain.begin(), chain.end() - 1, has_floats) &&
           LayoutOf(chain[0]).shape() == LayoutOf(chain.back()).shape();
  }

  // Computes what the chain takes in. None of it depends on a product, so every
  // correct device has the same bits there.
  absl::Status ComputeOperands(const std::vector<int>& chain) {
    const std::set<int> in_chain(chain.begin(), chain.end());
    std::set<int> needed;
    for (std::vector<int> waiting = chain; !waiting.empty();) {
      const Node& node = graph_.nodes[waiting.back()];
      waiting.pop_back();
      for (const int source : node.sources) {
        if (!values_[source] && !in_chain.contains(source) &&
            needed.insert(source).second)
          waiting.push_back(source);
      }
    }
    for (const int node : needed) {
      if (values_[node]) continue;
      NPUREF_ASSIGN_OR_RETURN(
          std::vector<Tensor> outputs,
          plan_.nodes[node].problem->Run(InputsOf(node), pool_));
      const std::vector<int> places = graph_.OutputsOf(node);
      for (size_t port = 0; port < places.size(); ++port) {
        owners_.push_back(std::make_shared<Tensor>(std::move(outputs[port])));
        values_[places[port]] = owners_.back()->ref();
      }
    }
    return absl::OkStatus();
  }

  // For a node whose sources all have their values.
  std::vector<std::optional<TensorRef>> InputsOf(int index) const {
    const Node& node = graph_.nodes[index];
    std::vector<TensorRef> values;
    for (const int source : node.sources) values.push_back(*values_[source]);
    return ByPort<TensorRef>(*plan_.nodes[index].op, node, values);
  }

  absl::Status Append(int node, Derivation& derivation) const {
    const ElementStep step = *plan_.nodes[node].Step();
    const Layout& layout = LayoutOf(node);
    if (step.kind == ElementStep::kLeakyRelu)
      derivation.ThenLeakyRelu(step.slope);
    for (const int source : graph_.nodes[node].sources) {
      if (products_in_[source] == 0)
        NPUREF_RETURN_IF_ERROR(
            derivation.ThenAdd(*values_[source], layout.shape()));
    }
    derivation.ThenCast(layout.type(), step.cast);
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

ValueDeriver DeriverOf(const Graph& graph, const DiePlan& plan,
                       std::span<const TensorRef> inputs, ThreadPool* pool) {
  const auto reader = std::make_shared<GraphReader>(graph, plan, inputs, pool);
  return [reader, &plan, first_computed = std::ssize(inputs)](
             int value, const OutputPart& part)
             -> absl::StatusOr<std::optional<Derivation>> {
    if (value < first_computed || plan.nodes[value].layout.type() != part.type)
      return std::nullopt;
    return reader->Derive(value, part);
  };
}

}  // namespace npuref
