// A graph over dies, and each of its operators alone.

#include <algorithm>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/golden/case.h"
#include "npuref/golden/manifest.h"
#include "npuref/golden/plan_json.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/die_plan.h"
#include "npuref/ops/graph_run.h"
#include "npuref/ops/operators.h"
#include "npuref/param/graph.h"
#include "npuref/serialization/graph_json.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

int64_t DiesOf(const Case& spec) {
  const bool has_dies = IsOneOf(spec.op, "Graph") || spec.root["dies"];
  return has_dies ? ReadDies(spec.root) : 1;
}

}  // namespace

absl::StatusOr<DiePlan> PlanGraphCase(const Case& spec,
                                      const std::vector<SharedTensor>& inputs,
                                      Graph& graph) {
  const int64_t dies = DiesOf(spec);
  NPUREF_RETURN_IF_ERROR(spec.root.status());
  for (size_t i = 0; i < inputs.size(); ++i) {
    graph.nodes[i].type = inputs[i].ref.layout.type();
    graph.nodes[i].shape = inputs[i].ref.layout.shape();
  }
  return Within(spec.path, DiePlan::Make(graph, dies));
}

absl::Status WriteGraphGolden(const GoldenJob& job) {
  const Case& spec = job.spec;
  NPUREF_ASSIGN_OR_RETURN(Graph graph, GraphOfCase(spec));
  const int64_t dies = DiesOf(spec);
  NPUREF_RETURN_IF_ERROR(spec.root.status());
  NPUREF_RETURN_IF_ERROR(job.Ranks(0).status());
  const std::vector<std::string>& names = graph.outputs;
  for (const std::string& name : names)
    NPUREF_RETURN_IF_ERROR(spec.root.Check(CheckTensorName(name)));
  NPUREF_ASSIGN_OR_RETURN(const std::vector<SharedTensor> inputs, job.Inputs());
  NPUREF_ASSIGN_OR_RETURN(const DiePlan plan,
                          PlanGraphCase(spec, inputs, graph));
  std::vector<TensorRef> values;
  for (const SharedTensor& input : inputs) values.push_back(input.ref);
  NPUREF_ASSIGN_OR_RETURN(
      const std::vector<GraphResult> results,
      Within(spec.path, RunGraph(graph, plan, values, job.pool)));
  job.writer.header()["plan"] = ToJson(graph, plan);
  for (size_t i = 0; i < results.size(); ++i) {
    NPUREF_RETURN_IF_ERROR(
        job.writer.Add({names[i], Role::kOutput}, results[i].whole.ref()));
    for (int64_t die = 0; die < dies && dies > 1; ++die) {
      NPUREF_RETURN_IF_ERROR(
          job.writer.Add({names[i], Role::kOutput, absl::StrCat("die_", die)},
                         results[i].on_dies[die].ref(),
                         plan.nodes[graph.results[i]].slices[die].offset));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Graph> GraphOfCase(const Case& spec) {
  if (IsOneOf(spec.op, "Graph")) {
    Graph graph = ReadGraph(spec.root);
    NPUREF_RETURN_IF_ERROR(spec.root.status());
    return graph;
  }
  NPUREF_ASSIGN_OR_RETURN(const Operator* op, Operator::Find(spec.op));
  std::vector<std::string_view> keys = absl::StrSplit(op->attributes, ' ');
  const std::vector<std::string_view> attributes = keys;
  keys.emplace_back("dies");
  NPUREF_RETURN_IF_ERROR(spec.Expect(keys, op->least_inputs, op->most_inputs));
  Graph graph;
  Node node = ReadValue(spec.outputs[0].field, Node::kOperator);
  node.op = spec.op;
  for (const std::string_view key : attributes) {
    if (spec.root[key])
      node.attributes[std::string(key)] = ReadAttribute(spec.root[key]);
  }
  for (const CaseTensor& input : spec.inputs) {
    const bool is_weight =
        op->kind == Operator::kConv2D && !graph.nodes.empty();
    graph.nodes.push_back(
        ReadValue(input.field, is_weight ? Node::kParameter : Node::kInput));
    node.inputs.push_back(input.name);
  }
  graph.outputs = {node.name};
  graph.nodes.push_back(node);
  NPUREF_RETURN_IF_ERROR(spec.root.Check(graph.Sort()));
  return graph;
}

}  // namespace npuref
