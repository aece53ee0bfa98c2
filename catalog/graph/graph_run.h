// Computes a graph as the dies of a chip would, by its plan.

#ifndef NPUREF_CATALOG_GRAPH_GRAPH_RUN_H_
#define NPUREF_CATALOG_GRAPH_GRAPH_RUN_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/catalog/graph/die_plan.h"

namespace npuref {

// One of a graph's outputs.
struct GraphResult {
  // What each die computed: its slice of the plan.
  std::vector<Tensor> on_dies;
  // After the last gather, as the first die returns it.
  Tensor whole;
};

// Runs a graph die by die. `values` are its inputs and parameters, in the order
// of its nodes and in the plan's layouts. A die sees another's data only
// through the plan's steps.
absl::StatusOr<std::vector<GraphResult>> RunGraph(
    const Graph& graph, const DiePlan& plan, std::span<const TensorRef> values,
    ThreadPool* pool = nullptr);

}  // namespace npuref

#endif  // NPUREF_CATALOG_GRAPH_GRAPH_RUN_H_
