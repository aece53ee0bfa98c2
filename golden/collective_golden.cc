// The collectives, and "op": "Redistribute".

#include <utility>

#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/golden/case.h"
#include "npuref/golden/matmul_case.h"
#include "npuref/golden/plan_json.h"
#include "npuref/layout/layout_internals.h"
#include "npuref/ops/collectives.h"

namespace npuref {
namespace {

absl::StatusOr<Collective> ReadCollective(const Case& spec) {
  Collective collective;
  NPUREF_ASSIGN_OR_RETURN(
      collective.kind,
      ParseChoice<Collective::Kind>("op", spec.op, Collective::kNames));
  const JsonField& root = spec.root;
  const std::vector<std::string_view> keys[] = {
      {"devices", "reduce", "reduce_order", "reduce_dtype"},
      {"devices", "reduce", "reduce_order", "reduce_dtype", "split_axis"},
      {"devices", "concat_axis"},
      {"devices", "split_axis", "concat_axis"},
      {"devices", "root"}};
  collective.reduction = ReadReduction(root);
  if (const JsonField op = root["reduce"])
    collective.reduction.op = op.Take(Reduction::ParseOp(op.Text()));
  root["split_axis"].Read(collective.split_axis);
  root["concat_axis"].Read(collective.concat_axis);
  root["root"].Read(collective.root);
  NPUREF_RETURN_IF_ERROR(spec.Expect(keys[collective.kind], 1, 1));
  return collective;
}

Json ToJson(const Collective& collective, DataType type) {
  Json json = Json::object();
  const Collective::Kind kind = collective.kind;
  if (kind == Collective::kAllReduce || kind == Collective::kReduceScatter) {
    const Reduction& reduction = collective.reduction;
    json = {{"reduce", Name(reduction.op)},
            {"reduce_order", Name(reduction.order)},
            {"reduce_dtype", Name(reduction.type.value_or(type))}};
  }
  if (kind == Collective::kReduceScatter || kind == Collective::kAllToAll)
    json["split_axis"] = collective.split_axis;
  if (kind == Collective::kAllGather || kind == Collective::kAllToAll)
    json["concat_axis"] = collective.concat_axis;
  if (kind == Collective::kBroadcast) json["root"] = collective.root;
  return json;
}

Sharding ReadSharding(const JsonField& field) {
  field.AllowOnly({"dev_matrix", "tensor_map"});
  return {field["dev_matrix"].List(), field["tensor_map"].List()};
}

}  // namespace

CaseTensor StackedInput(const Case& spec) {
  CaseTensor stacked = spec.inputs[0];
  stacked.storage = {};
  if (const std::optional<Shape>& shape = spec.inputs[0].shape;
      shape && !shape->full()) {
    stacked.shape = {spec.root["devices"].Integer()};
    for (const int64_t extent : *shape) stacked.shape->push_back(extent);
  }
  return stacked;
}

absl::Status WriteCollectiveGolden(const GoldenJob& job) {
  const Case& spec = job.spec;
  const int64_t devices = spec.root["devices"].Integer();
  NPUREF_ASSIGN_OR_RETURN(const Collective collective, ReadCollective(spec));
  NPUREF_RETURN_IF_ERROR(spec.root.Check(CheckDevices(devices)));
  const CaseTensor& input = spec.inputs[0];
  NPUREF_ASSIGN_OR_RETURN(const SharedTensor all,
                          spec.Input(StackedInput(spec), job.pool));
  const Layout& layout = all.ref.layout;
  if (layout.shape().empty() || layout.shape()[0] != devices) {
    return input.field.Check(Invalid("the first axis of ", layout.ToString(),
                                     " must count the ", devices, " ranks"));
  }
  std::vector<TensorRef> members;
  for (int64_t rank = 0; rank < devices; ++rank)
    members.push_back({LayoutInternals::At(layout, {rank}), all.ref.bytes});
  NPUREF_ASSIGN_OR_RETURN(const Collective::Result result,
                          Within(spec.path, collective.Run(members, job.pool)));
  const CaseTensor& output = spec.outputs[0];
  NPUREF_ASSIGN_OR_RETURN(
      const Tensor whole,
      ToPlain(result.whole.ref(), output.type.value_or(layout.type()),
              job.pool));
  NPUREF_RETURN_IF_ERROR(
      output
          .OutputLayout(
              whole.layout().type(),
              result.sharding.SliceOf(whole.layout().shape(), 0).shape)
          .status());
  job.writer.header()["devices"] = devices;
  job.writer.header().update(ToJson(collective, layout.type()));
  NPUREF_ASSIGN_OR_RETURN(const std::vector<int64_t> ranks, job.Ranks(devices));
  for (const int64_t rank : ranks) {
    NPUREF_RETURN_IF_ERROR(job.AddSlice(
        {input.name, Role::kInput, RankFolder(rank)}, members[rank],
        Slice::All(members[rank].layout.shape()), input.storage));
    NPUREF_RETURN_IF_ERROR(job.AddSlice(
        {output.name, Role::kOutput, RankFolder(rank)}, whole.ref(),
        result.sharding.SliceOf(whole.layout().shape(), rank), output.storage));
  }
  return absl::OkStatus();
}

absl::Status WriteRedistributeGolden(const GoldenJob& job) {
  const Case& spec = job.spec;
  Redistribution move = {
      {}, ReadSharding(spec.root["from"]), ReadSharding(spec.root["to"])};
  const CastOptions cast = ReadCastOptions(spec.root);
  NPUREF_RETURN_IF_ERROR(
      spec.Expect({"from", "to", "round", "saturate"}, 1, 1));
  NPUREF_ASSIGN_OR_RETURN(const std::vector<SharedTensor> inputs, job.Inputs());
  const Layout& whole = inputs[0].ref.layout;
  move.shape = whole.shape();
  NPUREF_RETURN_IF_ERROR(spec.root.Check(move.Check()));
  CaseTensor output = spec.outputs[0];
  if (output.storage.origin.empty())
    output.storage.origin = whole.storage().origin;
  NPUREF_ASSIGN_OR_RETURN(
      const Layout out,
      output.OutputLayout(output.type.value_or(whole.type()), move.shape));
  job.writer.header()["plan"] = ToJson(move, whole.type());
  std::vector<TensorRef> old_slices;
  for (int64_t rank = 0; rank < move.from.devices(); ++rank) {
    NPUREF_ASSIGN_OR_RETURN(
        TensorRef slice,
        Window(inputs[0].ref, move.from.SliceOf(move.shape, rank)));
    old_slices.push_back(std::move(slice));
  }
  NPUREF_ASSIGN_OR_RETURN(
      const std::vector<int64_t> ranks,
      job.Ranks(std::max(move.from.devices(), move.to.devices())));
  for (const int64_t rank : ranks) {
    if (rank < move.from.devices()) {
      NPUREF_RETURN_IF_ERROR(job.AddSlice(
          {spec.inputs[0].name, Role::kInput, RankFolder(rank)}, inputs[0].ref,
          move.from.SliceOf(move.shape, rank), whole.storage()));
    }
    if (rank >= move.to.devices()) continue;
    const Slice slice = move.to.SliceOf(move.shape, rank);
    NPUREF_ASSIGN_OR_RETURN(
        const Layout layout,
        Layout::Make(out.type(), slice.shape, out.storage()));
    NPUREF_ASSIGN_OR_RETURN(
        const Tensor tensor,
        move.Assemble(rank, old_slices, layout, cast, job.pool));
    NPUREF_RETURN_IF_ERROR(
        job.writer.Add({output.name, Role::kOutput, RankFolder(rank)},
                       tensor.ref(), slice.offset));
  }
  return absl::OkStatus();
}

}  // namespace npuref
