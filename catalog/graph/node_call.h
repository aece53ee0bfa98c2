// A node of a graph, as a call of its operator.

#ifndef NPUREF_CATALOG_GRAPH_NODE_CALL_H_
#define NPUREF_CATALOG_GRAPH_NODE_CALL_H_

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/catalog/operator.h"
#include "npuref/catalog/problem.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/tensor.h"
#include "npuref/param/graph.h"

namespace npuref {

// Fails with the names of the operators that a node may have.
absl::StatusOr<const Operator*> OperatorOf(const Node& node);

// What a node states of its own value.
OutputWish WishOf(const Node& node);

// `inputs` has a layout for each of the node's sources. What a wish does not
// state follows from them.
absl::StatusOr<std::unique_ptr<Problem>> BindNode(
    const Node& node, std::span<const Layout> inputs,
    std::vector<OutputWish> outputs);

// Puts a value for each of the node's sources at its operator's port.
template <typename Value>
std::vector<std::optional<Value>> ByPort(const Operator& op, const Node& node,
                                         std::span<const Value> values) {
  std::vector<std::optional<Value>> by_port(op.inputs.size());
  for (size_t i = 0; i < values.size(); ++i)
    by_port[node.PortOf(i)] = values[i];
  return by_port;
}

}  // namespace npuref

#endif  // NPUREF_CATALOG_GRAPH_NODE_CALL_H_
