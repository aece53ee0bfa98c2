// Who uses a value, as MindSpore's choice of formats sees it.

#ifndef NPUREF_PARAM_GRAPH_WALK_H_
#define NPUREF_PARAM_GRAPH_WALK_H_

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
};

}  // namespace npuref

#endif  // NPUREF_PARAM_GRAPH_WALK_H_
