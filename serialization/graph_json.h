// Graphs as JSON: see docs/graphs.md. Errors go to the field's document.

#ifndef NPUREF_SERIALIZATION_GRAPH_JSON_H_
#define NPUREF_SERIALIZATION_GRAPH_JSON_H_

#include <cstdint>
#include <string_view>
#include <vector>
#include "npuref/param/graph.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

// Reads and sorts the graph. Without "outputs", they are the nodes that none
// uses.
Graph ReadGraph(const JsonField& root);

// Two unless "dies" says otherwise, and one if "device_type" is not "chip".
int64_t ReadDies(const JsonField& root);

// The name, type, shape and storage of a value.
Node ReadValue(const JsonField& field, Node::Kind kind);

// The keys that say where the elements of an input come from.
std::vector<std::string_view> ValueSourceKeys();

Attribute ReadAttribute(const JsonField& field);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_GRAPH_JSON_H_
