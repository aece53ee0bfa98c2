#include "npuref/catalog/plan_json.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "nlohmann/json.hpp"
#include "npuref/base/job.h"

namespace npuref {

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
  const absl::Cleanup dismantle = [&] { Dismantle(transfers); };
  int64_t moved = 0;
  int64_t kept = 0;
  for (int64_t rank = 0; rank < redistribution.to.devices(); ++rank) {
    LeaveIfStopped();
    for (const Transfer& transfer : redistribution.TransfersTo(rank)) {
      const int64_t bytes = ByteSize(type, ElementCount(transfer.box.shape));
      (transfer.from == rank ? kept : moved) += bytes;
      transfers.push_back(
          {{"from", transfer.from}, {"to", rank}, {"bytes", bytes}});
      transfers.back().update(ToJson(transfer.box));
    }
  }
  Json json = {{"bytes_moved", moved}, {"bytes_kept", kept}};
  json["transfers"] = std::move(transfers);
  return json;
}

}  // namespace npuref
