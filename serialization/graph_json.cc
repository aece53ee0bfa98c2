#include "npuref/serialization/graph_json.h"

#include <algorithm>
#include <set>

#include <string>
#include <utility>
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/serialization/param_json.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

Node ReadOperator(const JsonField& field) {
  Node node = ReadValue(field, Node::kOperator);
  node.op = field["op"].Text();
  const std::vector<JsonField> inputs = field["inputs"].Items();
  for (size_t port = 0; port < inputs.size(); ++port) {
    // A null leaves an optional input out.
    if (!inputs[port]) continue;
    node.inputs.push_back(inputs[port].Text());
    node.ports.push_back(port);
  }
  if (field["attrs"]) {
    for (const auto& [key, value] : field["attrs"].Members())
      node.attributes[key] = ReadAttribute(value);
  }
  node.gradient = node.name.starts_with("gradients/");
  field["gradient"].Read(node.gradient);
  const JsonField support = field["cut_support"];
  if (!support) return node;
  node.cut_support.emplace();
  for (const JsonField& list : support.Items()) {
    node.cut_support->push_back(list.List());
    if (std::ranges::any_of(node.cut_support->back(),
                            [](int64_t v) { return v < 0 || v > 3; }))
      list.Fail("each value must be from 0 to 3");
  }
  if (node.cut_support->size() != node.inputs.size() + 1)
    support.Fail("expected a list for each input, and one for the output");
  return node;
}

// Each is a name, or an object that also states a type, a shape or a format.
void AddFurtherOutputs(const JsonField& field, Graph& graph) {
  const std::string producer = graph.nodes.back().name;
  size_t port = 0;
  for (const JsonField& output : field["more_outputs"].ItemsIfAny()) {
    Node node = output.IsText()
                    ? Node{.kind = Node::kFurtherOutput, .name = output.Text()}
                    : ReadValue(output, Node::kFurtherOutput);
    node.inputs = {producer};
    node.output_port = ++port;
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace

Node ReadValue(const JsonField& field, Node::Kind kind) {
  std::vector<std::string_view> keys = {
      "op", "inputs", "attrs", "cut_support", "gradient", "more_outputs"};
  if (kind != Node::kOperator) keys = ValueSourceKeys();
  if (kind == Node::kFurtherOutput) keys.clear();
  if (kind == Node::kParameter) {
    std::ranges::copy(ParamInfoKeys(), std::back_inserter(keys));
    keys.emplace_back("current_format");
  }
  field.AllowOnly(TensorKeys(keys));
  Node node = {.kind = kind, .name = field["name"].Text()};
  node.info = ReadParamInfo(field, node.name);
  field["current_format"].Read(node.current_format);
  if (field["dtype"]) node.type = field["dtype"].Type();
  if (field["shape"]) node.shape = field["shape"].List();
  if (std::ranges::any_of(StorageKeys(), [&](std::string_view key) {
        return static_cast<bool>(field[key]);
      })) {
    node.storage = ReadStorage(field);
  }
  return node;
}

std::vector<std::string_view> ValueSourceKeys() {
  return {"file", "values", "stored", "range", "distribution", "include"};
}

Attribute ReadAttribute(const JsonField& field) {
  if (field.IsText()) return field.Text();
  // A list of lists, such as a strategy, may be given as a text too.
  if (field.IsList() && !field.value().empty() && field.value()[0].is_array())
    return CompactJsonText(field.value());
  if (field.IsList()) return field.List();
  if (field.IsBool()) return field.Bool();
  return field.Number();
}

int64_t ReadDies(const JsonField& root) {
  int64_t dies = 2;
  std::string device_type = "chip";
  root["dies"].Read(dies);
  root["device_type"].Read(device_type);
  if (device_type != "chip" && device_type != "die")
    root["device_type"].Fail("expected chip or die");
  return device_type == "chip" ? dies : 1;
}

Graph ReadGraph(const JsonField& root) {
  root.AllowOnly({"name", "inputs", "parameters", "nodes", "outputs",
                  "has_subgraphs", "dies", "device_type", "op", "seed",
                  "comment", "enabled", "rule", "poison", "exact_sums",
                  "$schema"});
  Graph graph;
  if (const size_t count = root["inputs"].value().size() +
                           root["parameters"].value().size() +
                           root["nodes"].value().size();
      count > Graph::kMaxNodes) {
    root.Fail(absl::StrCat("a graph may have ", Graph::kMaxNodes,
                           " nodes, not ", count));
    return graph;
  }
  root["name"].Read(graph.name);
  root["has_subgraphs"].Read(graph.has_subgraphs);
  root["enabled"].Read(graph.choose_formats);
  for (const JsonField& field : root["inputs"].ItemsIfAny())
    graph.nodes.push_back(ReadValue(field, Node::kInput));
  for (const JsonField& field : root["parameters"].ItemsIfAny())
    graph.nodes.push_back(ReadValue(field, Node::kParameter));
  std::set<std::string> used;
  for (const JsonField& field : root["nodes"].ItemsIfAny()) {
    graph.nodes.push_back(ReadOperator(field));
    used.insert(graph.nodes.back().inputs.begin(),
                graph.nodes.back().inputs.end());
    AddFurtherOutputs(field, graph);
  }
  if (root["outputs"]) {
    for (const JsonField& output : root["outputs"].Items())
      graph.outputs.push_back(output.Text());
  } else {
    for (const Node& node : graph.nodes) {
      const bool is_computed =
          node.kind == Node::kOperator || node.kind == Node::kFurtherOutput;
      if (is_computed && !used.contains(node.name))
        graph.outputs.push_back(node.name);
    }
  }
  root.Check(graph.Sort()).IgnoreError();
  return graph;
}

}  // namespace npuref
