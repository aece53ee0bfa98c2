// How a value of a graph follows from the graph's inputs: as one product with
// the elementwise operators after it, or as one operator of another kind.

#ifndef NPUREF_CATALOG_GRAPH_GRAPH_DERIVATION_H_
#define NPUREF_CATALOG_GRAPH_GRAPH_DERIVATION_H_

#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"
#include "npuref/catalog/graph/die_plan.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/derivation.h"
#include "npuref/param/graph.h"

namespace npuref {

// `inputs` are the values of the graph's first nodes, and `value` is a node's
// place. Nothing if it depends on two products, or on a sum over dies.
absl::StatusOr<std::optional<Derivation>> DeriveValue(
    const Graph& graph, const DiePlan& plan, std::span<const TensorRef> inputs,
    int value, const OutputPart& part, ThreadPool* pool);

}  // namespace npuref

#endif  // NPUREF_CATALOG_GRAPH_GRAPH_DERIVATION_H_
