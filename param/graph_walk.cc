#include "npuref/param/graph_walk.h"

#include <cstddef>
#include <utility>

#include "npuref/base/text.h"

namespace npuref {
namespace {

bool IsTransparent(const Node& node) {
  return IsOneOf(
      node.op,
      "Cast TensorMove Load Depend UpdateState MakeTuple TupleGetItem MakeList "
      "ListGetItem Partial Return StateSetItem DynamicLossScale is_ is_not "
      "isinstance");
}

}  // namespace

GraphWalk::GraphWalk(const Graph& graph)
    : graph_(graph), uses_(graph.nodes.size()), queued_in_(graph.nodes.size()) {
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    int input = 0;
    for (const int source : graph.nodes[node].sources)
      uses_[source].push_back({.node = node, .input = input++});
  }
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    Passage passage =
        IsTransparent(graph.nodes[node]) ? Passage::kPass : Passage::kCollect;
    if (IsOneOf(graph.nodes[node].op, "Partial") && FeedsSwitch(node))
      passage = Passage::kPassIntoBranch;
    passages_.push_back(passage);
  }
}

std::optional<int> GraphWalk::FirstUser(std::optional<int> node,
                                        std::string_view op) const {
  if (!node) return std::nullopt;
  for (const Use& use : uses_[*node]) {
    if (IsOneOf(graph_.nodes[use.node].op, op)) return use.node;
  }
  return std::nullopt;
}

bool GraphWalk::FeedsSwitch(int partial) const {
  return FirstUser(partial, "Switch") ||
         FirstUser(FirstUser(partial, "MakeTuple"), "SwitchLayer");
}

bool GraphWalk::FeedsConv2D(int weight) const {
  const std::optional<int> load = FirstUser(weight, "Load");
  return FirstUser(load, "Conv2D") ||
         FirstUser(FirstUser(load, "Cast"), "Conv2D");
}

std::optional<int> GraphWalk::WeightOf(int parameter) const {
  for (const Use& use : uses_[parameter]) {
    const Node& user = graph_.nodes[use.node];
    if (use.input == 1 && IsOneOf(user.op, "ApplyMomentum"))
      return user.sources[0];
  }
  return std::nullopt;
}

std::vector<Use> GraphWalk::RealUses(int parameter) const {
  const std::optional<int> weight = WeightOf(parameter);
  std::vector<Use> queue = uses_[parameter];
  const int walk = ++walks_;
  for (const Use& use : queue) queued_in_[use.node] = walk;
  std::vector<Use> real;
  for (size_t next = 0; next < queue.size(); ++next) {
    const Use use = queue[next];
    const Passage passage = passages_[use.node];
    if (passage == Passage::kCollect) {
      real.push_back(use);
      continue;
    }
    // Nothing could turn NC1HWC0 back into ND on the way into a branch.
    if (passage == Passage::kPassIntoBranch && weight && !FeedsConv2D(*weight))
      return {};
    for (const Use& onward : uses_[use.node]) {
      if (std::exchange(queued_in_[onward.node], walk) != walk)
        queue.push_back(onward);
    }
  }
  return real;
}

}  // namespace npuref
