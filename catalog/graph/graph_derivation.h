// How a value of a graph follows from the graph's inputs: as one product with
// the elementwise operators after it, or as one operator of another kind.

#ifndef NPUREF_CATALOG_GRAPH_GRAPH_DERIVATION_H_
#define NPUREF_CATALOG_GRAPH_GRAPH_DERIVATION_H_

#include <functional>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"
#include "npuref/catalog/graph/die_plan.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/derivation.h"
#include "npuref/param/graph.h"

namespace npuref {

// Takes a node's place. Gives nothing if its value depends on two products, or
// on a sum over dies. A derivation lasts as long as the function does.
using ValueDeriver = std::function<absl::StatusOr<std::optional<Derivation>>(
    int value, const OutputPart& part)>;

// `inputs` are the values of the graph's first nodes. It computes each further
// value once, when that is first needed. The graph, the plan and the inputs'
// memory must outlive it.
ValueDeriver DeriverOf(const Graph& graph, const DiePlan& plan,
                       std::span<const TensorRef> inputs, ThreadPool* pool);

}  // namespace npuref

#endif  // NPUREF_CATALOG_GRAPH_GRAPH_DERIVATION_H_
