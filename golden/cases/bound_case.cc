#include "npuref/golden/cases/bound_case.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/catalog/catalog.h"
#include "npuref/catalog/graph/graph_derivation.h"
#include "npuref/golden/cases/exact_sums.h"
#include "npuref/golden/cases/structured_inputs.h"
#include "npuref/layout/format.h"
#include "npuref/serialization/graph_json.h"

namespace npuref {
namespace {

// The origin format that either side states, or is itself.
std::string CommonOrigin(const Storage& from, const Storage& to) {
  for (const Storage* side : {&from, &to}) {
    if (!side->origin.empty()) return side->origin;
    const absl::StatusOr<Format> format = Format::Parse(side->format);
    if (format.ok() && format->plain() && !format->nd()) return side->format;
  }
  return "";
}

// A tensor takes the port that its role names, or else the first free one. So
// does a null, which leaves that port out.
absl::StatusOr<std::vector<size_t>> PortsOf(const Case& spec,
                                            const Operator& op) {
  const size_t count = spec.inputs.size();
  const size_t required = op.RequiredInputs();
  if (count < required || count > op.inputs.size()) {
    const bool has_optional = op.inputs.size() > required;
    spec.root["inputs"].Fail(
        absl::StrCat(spec.op, " takes ", required,
                     has_optional ? absl::StrCat(" to ", op.inputs.size()) : "",
                     ", not ", count));
    return spec.root.status();
  }
  std::vector<bool> taken(op.inputs.size());
  const auto take_first_free = [&] {
    const size_t port = std::ranges::find(taken, false) - taken.begin();
    if (port < taken.size()) taken[port] = true;
    return port;
  };
  std::vector<size_t> ports;
  for (const CaseTensor& input : spec.inputs) {
    for (int64_t null = 0; null < input.nulls_before; ++null) take_first_free();
    const JsonField role = input.field["role"];
    if (!role) {
      ports.push_back(take_first_free());
      if (ports.back() >= op.PositionalInputs())
        input.field.Fail(
            "the inputs before it fill the places, so it needs a role");
      continue;
    }
    ports.push_back(role.Take(op.FindInput(role.Text())));
    if (taken[ports.back()])
      role.Fail(
          absl::StrCat("an earlier input is the ", role.Text(), " already"));
    taken[ports.back()] = true;
  }
  NPUREF_RETURN_IF_ERROR(spec.root.status());
  return ports;
}

absl::Status CheckOutputCount(const Case& spec, size_t given) {
  if (spec.outputs.size() != given) {
    spec.root["outputs"].Fail(
        absl::StrCat(spec.op, " gives ", given, ", not ", spec.outputs.size()));
  }
  return spec.root.status();
}

// The case's operator as the only node of a graph.
absl::StatusOr<Graph> GraphOfOneNode(const Case& spec, const Operator& op,
                                     const std::vector<size_t>& ports) {
  NPUREF_RETURN_IF_ERROR(CheckOutputCount(spec, 1));
  if (const JsonField rule = spec.outputs[0].field["rule"])
    return rule.Check(Invalid("write it as a key of the case"));
  Node node = ReadValue(spec.outputs[0].field, Node::kOperator);
  node.op = spec.op;
  for (const Option& option : op.options) {
    if (const JsonField value = spec.root[option.name])
      node.attributes[std::string(option.name)] = ReadAttribute(value);
  }
  Graph graph = {.outputs = {node.name}};
  for (size_t i = 0; i < ports.size(); ++i) {
    const Node::Kind kind =
        op.inputs[ports[i]].is_weight ? Node::kParameter : Node::kInput;
    graph.nodes.push_back(ReadValue(spec.inputs[i].field, kind));
    node.inputs.push_back(spec.inputs[i].name);
    node.ports.push_back(ports[i]);
  }
  graph.nodes.push_back(std::move(node));
  NPUREF_RETURN_IF_ERROR(spec.root.Check(graph.Sort()));
  return graph;
}

absl::Status PlanGraph(const Case& spec, std::span<const Layout> inputs,
                       BoundCase& bound) {
  const bool has_dies = bound.op == nullptr || spec.root["dies"];
  const int64_t dies = has_dies ? ReadDies(spec.root) : 1;
  NPUREF_RETURN_IF_ERROR(spec.root.status());
  Graph& graph = *bound.graph;
  for (const std::string& name : graph.outputs)
    NPUREF_RETURN_IF_ERROR(CheckTensorName(name));
  for (size_t i = 0; i < inputs.size(); ++i) {
    graph.nodes[i].type = inputs[i].type();
    graph.nodes[i].shape = inputs[i].shape();
  }
  NPUREF_ASSIGN_OR_RETURN(bound.plan, DiePlan::Make(graph, dies));
  if (bound.plan->nodes.size() != graph.nodes.size())
    return Invalid("a graph with unknown extents cannot be run");
  bound.output_names = graph.outputs;
  if (bound.op != nullptr) bound.problem = bound.plan->nodes.back().problem;
  return absl::OkStatus();
}

absl::Status BindOperator(const Case& spec, std::span<const Layout> inputs,
                          BoundCase& bound) {
  const Operator& op = *bound.op;
  Call call = {.options = spec.root};
  call.inputs.resize(op.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    call.inputs[bound.ports[i]] = inputs[i];
  for (const CaseTensor& output : spec.outputs) {
    bound.output_names.push_back(output.name);
    if (call.outputs.size() == op.outputs.size()) continue;
    // The vendor's operators have default formats of their own.
    const bool leaves_format_open = op.IsVendors() && !output.field["format"] &&
                                    output.storage == Storage();
    call.outputs.push_back({.type = output.type,
                            .storage = leaves_format_open
                                           ? std::nullopt
                                           : std::optional(output.storage),
                            .shape = output.shape,
                            .place = output.field});
  }
  NPUREF_ASSIGN_OR_RETURN(bound.problem, op.Bind(std::move(call)));
  return CheckOutputCount(spec, bound.problem->outputs().size());
}

}  // namespace

absl::StatusOr<const Operator*> OperatorOf(const Case& spec) {
  if (IsOneOf(spec.op, kGraphCase)) return nullptr;
  absl::StatusOr<const Operator*> op = FindOperator(
      spec.op, [](const Operator& entry) { return entry.can_be_case; });
  if (op.ok()) return op;
  return spec.root["op"].Check(
      Invalid(op.status().message(), ", ", kGraphCase,
              "; say which is meant with --as, or compute it yourself with "
              "--inputs-only and --expected"));
}

absl::Status CheckKeys(const Case& spec) {
  NPUREF_ASSIGN_OR_RETURN(const Operator* op, OperatorOf(spec));
  // A graph's reader checks its own.
  if (op == nullptr) return absl::OkStatus();
  for (const std::vector<CaseTensor>* tensors : {&spec.inputs, &spec.outputs}) {
    for (const CaseTensor& tensor : *tensors) {
      if (const JsonField map = tensor.field["tensor_map"])
        map.Fail("it is only for an operator that you compute yourself");
    }
  }
  std::vector<std::string_view> keys = CommonCaseKeys();
  if (op->spread == Operator::Spread::kOverDies) keys.emplace_back("dies");
  return op->CheckOptions(spec.root, keys);
}

absl::Status PrepareInputs(Case& spec, Warnings& warnings) {
  NPUREF_ASSIGN_OR_RETURN(const Operator* op, OperatorOf(spec));
  if (op != nullptr && !spec.inputs.empty() && !spec.outputs.empty()) {
    CaseTensor& input = spec.inputs[0];
    if (op->shares_origin) {
      Storage& output = spec.outputs[0].storage;
      const std::string origin = CommonOrigin(input.storage, output);
      if (input.storage.origin.empty()) input.storage.origin = origin;
      if (output.origin.empty()) output.origin = origin;
    }
    if (op->spread == Operator::Spread::kStackedRanks) {
      const int64_t ranks = spec.root["devices"].Integer();
      NPUREF_RETURN_IF_ERROR(spec.root.Check(CheckDevices(ranks)));
      for (CaseTensor& each : spec.inputs) each.StackRanks(ranks);
    }
  }
  NPUREF_RETURN_IF_ERROR(DrawStructuredInputs(spec, op, warnings));
  return DrawExactSums(spec, warnings);
}

absl::StatusOr<BoundCase> BoundCase::Of(const Case& spec,
                                        std::span<const Layout> inputs) {
  BoundCase bound = {.has_floats =
                         !inputs.empty() && IsFloat(inputs[0].type())};
  NPUREF_ASSIGN_OR_RETURN(bound.op, OperatorOf(spec));
  if (bound.op == nullptr) {
    bound.graph = ReadGraph(spec.root);
  } else {
    NPUREF_ASSIGN_OR_RETURN(bound.ports, PortsOf(spec, *bound.op));
    if (bound.op->spread == Operator::Spread::kOverDies) {
      NPUREF_ASSIGN_OR_RETURN(bound.graph,
                              GraphOfOneNode(spec, *bound.op, bound.ports));
    }
  }
  NPUREF_RETURN_IF_ERROR(bound.graph ? PlanGraph(spec, inputs, bound)
                                     : BindOperator(spec, inputs, bound));
  return bound;
}

absl::StatusOr<BoundCase> BoundCase::Of(const Case& spec) {
  std::vector<Layout> layouts;
  for (const CaseTensor& input : spec.inputs) {
    NPUREF_ASSIGN_OR_RETURN(Layout layout, spec.LayoutOf(input));
    layouts.push_back(std::move(layout));
  }
  return Of(spec, layouts);
}

std::vector<std::optional<TensorRef>> BoundCase::ByPort(
    const std::vector<SharedTensor>& inputs) const {
  std::vector<std::optional<TensorRef>> by_port(op->inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) by_port[ports[i]] = inputs[i].ref;
  return by_port;
}

BoundCase::Deriver BoundCase::DeriverFor(
    const std::vector<SharedTensor>& inputs, ThreadPool* pool) const {
  std::map<std::string, size_t> port_of;
  for (size_t port = 0; port < output_names.size(); ++port)
    port_of.emplace(output_names[port], port);
  ValueDeriver of_value;
  if (graph) of_value = DeriverOf(*graph, *plan, Refs(inputs), pool);
  return [this, &inputs, port_of, of_value](
             const std::string& output,
             ResultPart result) -> absl::StatusOr<std::optional<Derivation>> {
    if (!port_of.contains(output)) return std::nullopt;
    result.port = port_of.at(output);
    if (!graph) return problem->Derive(ByPort(inputs), result);
    return of_value(graph->results[result.port], result.part);
  };
}

bool BoundCase::LeavesUnitOpen() const {
  const auto is_open = [](const std::shared_ptr<const Problem>& any) {
    const std::optional<ProductForm> form = any ? any->product() : std::nullopt;
    return form && form->unit.empty();
  };
  if (!has_floats) return false;
  if (!plan) return is_open(problem);
  return std::ranges::any_of(plan->nodes, is_open,
                             &DiePlan::PlannedNode::problem);
}

}  // namespace npuref
