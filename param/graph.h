// A small computation graph: named values, each an input, a parameter or an
// output of an operator. It knows no operator, so that each pass can bring its
// own.

#ifndef NPUREF_PARAM_GRAPH_H_
#define NPUREF_PARAM_GRAPH_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/layout/storage.h"
#include "npuref/param/param_info.h"

namespace npuref {

using Attribute = std::variant<bool, double, std::string, Shape>;

struct Node {
  // An operator's node is its first output. Each further output is a node of
  // its own, whose one input is the operator's node.
  enum Kind : uint8_t { kInput, kParameter, kOperator, kFurtherOutput };

  // Which of its operator's inputs one of `inputs` is.
  size_t PortOf(size_t input) const {
    return ports.empty() ? input : ports[input];
  }

  Kind kind = kOperator;
  std::string name;
  // What is stated of its value. An extent of -1 is unknown.
  std::optional<DataType> type;
  std::optional<Shape> shape;
  std::optional<Storage> storage;

  // Of a parameter: what is stated of it, and the format that an earlier graph
  // gave it.
  std::optional<ParamInfo> info;
  std::string current_format;

  std::string op;
  std::vector<std::string> inputs;
  // For each of them its port, unless they are the first ports in order.
  std::vector<size_t> ports;
  // Of a further output: which of its operator's outputs it is.
  size_t output_port = 0;
  std::map<std::string, Attribute> attributes;
  // For each input and then the output, one value for each stored axis: 0 for
  // no cut, 1 for a split, 3 for any. Absent means the operator's default.
  std::optional<std::vector<Shape>> cut_support;
  bool gradient = false;
  // The places of `inputs` in Graph::nodes, once the graph is sorted.
  std::vector<int> sources;
  // The same for an operator's further outputs, in the order of their ports.
  std::vector<int> further_outputs;
};

struct Graph {
  static constexpr int kMaxNodes = 100'000;

  // Puts every node after its inputs, keeping their order otherwise, and fills
  // in `sources` and `results`. Fails on a repeated or unknown name, and on a
  // cycle.
  absl::Status Sort();

  // The places of all the outputs of an operator's node, itself first.
  std::vector<int> OutputsOf(int node) const;

  std::string name = "graph";
  std::vector<Node> nodes;
  std::vector<std::string> outputs;
  // The places of `outputs` in `nodes`.
  std::vector<int> results;
  bool has_subgraphs = false;
  // Off, no parameter changes its format.
  bool choose_formats = true;
};

}  // namespace npuref

#endif  // NPUREF_PARAM_GRAPH_H_
