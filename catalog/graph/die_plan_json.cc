#include "npuref/catalog/graph/die_plan_json.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "nlohmann/json.hpp"
#include "npuref/catalog/catalog.h"
#include "npuref/catalog/plan_json.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

Json SlicesJson(const std::vector<Slice>& slices) {
  Json json = Json::array();
  for (const Slice& slice : slices) json.push_back(ToJson(slice));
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
      {"slices", SlicesJson(step.slices)}};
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

Json ToJson(const Graph& graph, const DiePlan& plan) {
  Json json = {{"cut_type", Name(plan.cut_type)},
               {"dies", plan.dies},
               {"nodes", Json::array()},
               {"steps", Json::array()}};
  for (size_t i = 0; i < plan.nodes.size(); ++i) {
    const DiePlan::PlannedNode& planned = plan.nodes[i];
    if (planned.op == nullptr) continue;
    Json node = {{"name", graph.nodes[i].name},
                 {"op", SpellingOf(*planned.op, graph.nodes[i].op)},
                 {"cut", planned.cut}};
    node.update(ToJson(planned.layout));
    if (planned.cut) node["slices"] = SlicesJson(planned.slices);
    if (!planned.pads.empty()) node["pads"] = planned.pads;
    if (planned.MaySumOverDies())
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
