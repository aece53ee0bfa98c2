// Who uses a value, as MindSpore's choice of formats sees it.

#ifndef NPUREF_PARAM_GRAPH_WALK_H_
#define NPUREF_PARAM_GRAPH_WALK_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "npuref/param/graph.h"

namespace npuref {

struct Use {
  int node;
  int input;
};

class GraphWalk {
 public:
  // The graph must be sorted, and outlive the walk.
  explicit GraphWalk(const Graph& graph);

  // The real operators that a parameter reaches, breadth first, through nodes
  // such as Load and Cast. None under the momentum exception.
  std::vector<Use> RealUses(int parameter) const;

  // So many of them come first, at most, that take the parameter itself.
  size_t DirectUseCount(int parameter) const { return uses_[parameter].size(); }

  // The weight whose ApplyMomentum has the parameter as its accumulator.
  std::optional<int> WeightOf(int parameter) const;

 private:
  // Both ends of each step are nodes. None stays none.
  std::optional<int> FirstUser(std::optional<int> node,
                               std::string_view op) const;
  bool FeedsSwitch(int partial) const;
  bool FeedsConv2D(int weight) const;

  const Graph& graph_;
  std::vector<std::vector<Use>> uses_;
  // What the walk does at each node. One chain of UpdateState may lead every
  // parameter through most of the graph, so this is worked out once.
  enum class Passage : uint8_t { kCollect, kPass, kPassIntoBranch };
  std::vector<Passage> passages_;
  // For each node, the last walk that queued it.
  mutable std::vector<int> queued_in_;
  mutable int walks_ = 0;
};

}  // namespace npuref

#endif  // NPUREF_PARAM_GRAPH_WALK_H_
