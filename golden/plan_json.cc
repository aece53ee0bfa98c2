#include "npuref/golden/plan_json.h"

#include <algorithm>

#include "nlohmann/json.hpp"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

Json ToJson(const std::vector<Slice>& slices) {
  Json json = Json::array();
  for (const Slice& slice : slices) json.push_back(npuref::ToJson(slice));
  return json;
}

Json StepJson(const Graph& graph, const DiePlan& plan,
              const DiePlan::Step& step) {
  constexpr std::string_view kKinds[] = {"slice", "gather", "halo", "reduce"};
  Json json = {
      {"name", step.name},
      {"kind", kKinds[step.kind]},
      {"from", graph.nodes[step.producer].name},
      {"to",
       step.consumer < 0 ? Json() : Json(graph.nodes[step.consumer].name)},
      {"slices", ToJson(step.slices)}};
  if (step.kind == DiePlan::Step::kGather ||
      step.kind == DiePlan::Step::kReduce) {
    json.update({{"group", "hccl_world_group"}, {"fission_factor", plan.dies}});
  }
  if (step.kind == DiePlan::Step::kGather) json["rank_size"] = 1;
  if (step.kind == DiePlan::Step::kReduce)
    json.update({{"reduction", "sum"}, {"real_div", plan.dies}});
  return json;
}

}  // namespace

Json ToJson(const Slice& slice) {
  return {{"offset", ToJson(slice.offset)}, {"shape", ToJson(slice.shape)}};
}

Json ToJson(const MatMulPlan& plan) {
  return {
      {"devices", plan.devices()},
      {"dev_matrix", ToJson(plan.a.dev_matrix)},
      {"out_dev_matrix", ToJson(plan.out.dev_matrix)},
      {"a_tensor_map", ToJson(plan.a.tensor_map)},
      {"b_tensor_map", ToJson(plan.b.tensor_map)},
      {"out_tensor_map", ToJson(plan.out.tensor_map)},
      {"a_slice_shape", ToJson(plan.a.SliceOf(plan.shapes.a, 0).shape)},
      {"b_slice_shape", ToJson(plan.b.SliceOf(plan.shapes.b, 0).shape)},
      {"out_slice_shape", ToJson(plan.out.SliceOf(plan.out_shape, 0).shape)},
      {"repeats", plan.repeats},
      {"gathered", plan.gathered},
      {"forward", Name(plan.forward)},
      {"forward_groups", plan.ForwardGroups()},
      {"a_mirror_groups", plan.a.MirrorGroups()},
      {"b_mirror_groups", plan.b.MirrorGroups()}};
}

Json ToJson(const StrategyCost& cost) {
  return {{"score", cost.score},
          {"computation", cost.computation},
          {"communication", cost.forward + cost.backward},
          {"forward", cost.forward},
          {"backward", cost.backward},
          {"memory", cost.memory},
          {"aligned", cost.aligned},
          {"padding", cost.padding}};
}

Json ToJson(const Redistribution& redistribution, DataType type) {
  Json transfers = Json::array();
  int64_t moved = 0;
  int64_t kept = 0;
  for (int64_t rank = 0; rank < redistribution.to.devices(); ++rank) {
    for (const Transfer& transfer : redistribution.TransfersTo(rank)) {
      const int64_t bytes = ByteSize(type, ElementCount(transfer.box.shape));
      (transfer.from == rank ? kept : moved) += bytes;
      transfers.push_back(
          {{"from", transfer.from}, {"to", rank}, {"bytes", bytes}});
      transfers.back().update(ToJson(transfer.box));
    }
  }
  return {
      {"bytes_moved", moved}, {"bytes_kept", kept}, {"transfers", transfers}};
}

Json ToJson(const Graph& graph, const DiePlan& plan) {
  Json json = {{"cut_type", Name(plan.cut_type)},
               {"dies", plan.dies},
               {"nodes", Json::array()},
               {"steps", Json::array()}};
  for (size_t i = 0; i < plan.nodes.size(); ++i) {
    const DiePlan::PlannedNode& planned = plan.nodes[i];
    if (planned.op == nullptr) continue;
    Json node = {{"name", graph.nodes[i].name},
                 {"op", planned.op->name},
                 {"cut", planned.cut}};
    node.update(ToJson(planned.layout));
    if (planned.cut) node["slices"] = ToJson(planned.slices);
    if (!planned.pads.empty()) node["pads"] = planned.pads;
    if (planned.op->kind == Operator::kAllReduce)
      node["fission_factor"] = planned.fission ? plan.dies : 1;
    json["nodes"].push_back(node);
  }
  for (const DiePlan::Step& step : plan.steps)
    json["steps"].push_back(StepJson(graph, plan, step));
  const bool sliced = std::ranges::count(plan.steps, DiePlan::Step::kSlice,
                                         &DiePlan::Step::kind) > 0;
  for (int64_t die = 0; die < plan.dies; ++die) {
    json["deploy"].push_back(
        {{"_device_id", die},
         {"_device_type", "MultiMode"},
         {"_graph_name", graph.name},
         {"_need_return_result", die == 0},
         {"_graph_inputs", sliced ? Json::array({die}) : Json::array()}});
  }
  return json;
}

}  // namespace npuref
