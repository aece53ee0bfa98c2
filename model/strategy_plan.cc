#include "npuref/model/strategy_plan.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/buffer.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/format.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/storage.h"
#include "npuref/model/graph_formats.h"
#include "npuref/model/holding.h"
#include "npuref/model/name_flags.h"
#include "npuref/model/rank_files.h"
#include "npuref/param/format_selection.h"
#include "npuref/param/param_info.h"
#include "npuref/param/param_store.h"
#include "npuref/param/placement.h"
#include "npuref/param/strategy_checkpoint.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/strategy/strategy_file.h"
#include "npuref/serialization/strategy/strategy_json.h"

namespace npuref {
namespace {

absl::Status ApplyInt4(const ModelTensor& stored, ModelTensor& tensor) {
  if (!tensor.info || !tensor.info->is_quant_int4) return absl::OkStatus();
  const std::vector<int64_t>& stated = tensor.info->quant_shape;
  if (stated.size() > kMaxRank)
    return Invalid("quant_shape has more than ", kMaxRank, " axes");
  Shape shape;
  for (const int64_t extent : stated) shape.push_back(extent);
  if (stated.empty())
    shape = tensor.type == DataType::kInt4 ? tensor.shape
                                           : UnpairedShape(tensor.shape);
  NPUREF_RETURN_IF_ERROR(CheckShape(shape));
  if (tensor.type == DataType::kInt4 && shape == tensor.shape)
    return absl::OkStatus();
  if (!IsInteger(tensor.type) ||
      ByteSize(DataType::kInt4, ElementCount(shape)) !=
          ByteSize(tensor.type, ElementCount(tensor.shape))) {
    return Invalid("it is ", Name(tensor.type), " ", ToString(tensor.shape),
                   ", which does not hold int4 of quant_shape ",
                   ToString(shape));
  }
  if (stored.tiles != 1 || stored.storage.format != "ND")
    return Invalid("is_quant_int4 needs the whole tensor: unpack it first");
  tensor.type = DataType::kInt4;
  tensor.shape = shape;
  return absl::OkStatus();
}

absl::Status ApplyGraph(const Model& model, const PackOptions& options,
                        std::vector<ModelTensor>& tensors, Warnings& warnings) {
  NPUREF_ASSIGN_OR_RETURN(
      const GraphFormats graph,
      GraphFormats::Load(options.graph, options.tables, warnings));
  const ParamStore store = ParamStore::Of(graph.graph);
  std::map<std::string_view, const FormatChoice*> unused;
  for (const FormatChoice& choice : graph.choices)
    unused[choice.parameter] = &choice;
  for (size_t i = 0; i < tensors.size(); ++i) {
    ModelTensor& tensor = tensors[i];
    const auto entry = unused.extract(tensor.name);
    if (!entry) continue;
    const FormatChoice& choice = *entry.mapped();
    const ParamInfo& info = *store.Find(tensor.name);
    if (!info.StatedFields().empty()) tensor.info = info;
    absl::Status status = ApplyInt4(model.tensors[i], tensor);
    if (const std::optional<Shape> shape = info.parameter.lock()->shape;
        shape && shape != tensor.shape && shape != tensor.source_shape)
      status.Update(Invalid("its shape is ", ToString(tensor.shape), ", but ",
                            options.graph, " has ", ToString(*shape)));
    if (choice.on_device) {
      const FormatRequest request = {
          .format = choice.format,
          .groups = TakesGroups(choice.format) ? choice.groups : 1};
      const absl::StatusOr<Storage> storage =
          request.StorageFor(tensor.shape.size());
      status.Update(storage.status());
      if (storage.ok()) tensor.storage = *storage;
    }
    NPUREF_RETURN_IF_ERROR(InTensor(tensor.name, status));
  }
  if (!unused.empty()) {
    warnings.push_back(absl::StrCat("the model lacks ", unused.size(),
                                    " of the graph's parameters, such as ",
                                    Quoted(unused.begin()->first)));
  }
  return absl::OkStatus();
}

// The cuts that a tensor's own metadata asks for, or none.
std::vector<int64_t> OwnCuts(const ModelTensor& tensor, int64_t ranks) {
  if (!tensor.info) return {};
  if (!tensor.info->layerwise_parallel) return tensor.info->param_strategy;
  std::vector<int64_t> cuts(std::max(tensor.shape.size(), 1), 1);
  cuts[0] = ranks;
  return cuts;
}

absl::StatusOr<Placement> Place(const std::vector<ModelTensor>& tensors,
                                const PackOptions& options,
                                Warnings& warnings) {
  StrategyCheckpoint strategy;
  std::optional<int64_t> devices = options.devices;
  if (!options.strategy.empty()) {
    NPUREF_ASSIGN_OR_RETURN(strategy, ReadStrategies(options.strategy));
    if (strategy.parameters.empty())
      return Invalid(options.strategy[0],
                     ": it has no layouts, so it cuts no parameter");
    const auto odd = std::ranges::find_if(
        strategy.parameters,
        [](const auto& parameter) { return !parameter.unknown.empty(); });
    if (odd != strategy.parameters.end())
      warnings.push_back(absl::StrCat(
          "the layout of ", Quoted(odd->name),
          " has keys that are ignored: ", odd->unknown.substr(0, 200)));
  } else if (!devices) {
    devices = 1;
    for (const ModelTensor& tensor : tensors) {
      int64_t product = 1;
      for (const int64_t cut : OwnCuts(tensor, 1))
        product = CappedProduct(product, std::max<int64_t>(cut, 1));
      devices = std::max(*devices, product);
    }
  }
  NPUREF_ASSIGN_OR_RETURN(Placement placement,
                          Placement::Make(strategy, devices));
  size_t used = 0;
  for (const ModelTensor& tensor : tensors) {
    const std::vector<int64_t> cuts = OwnCuts(tensor, placement.stage_ranks());
    const bool known = placement.Knows(tensor.name);
    if (!known && !cuts.empty()) {
      const absl::StatusOr<ParamLayout> layout =
          ParamLayout::OfCuts(cuts, placement.stage_ranks());
      NPUREF_RETURN_IF_ERROR(InTensor(tensor.name, layout.status()));
      placement.Add(tensor.name, *layout);
    }
    for (ParamLayout* layout : placement.LayoutsOf(tensor.name)) {
      if (tensor.WasBytePairs() && layout->tensor_shape == tensor.source_shape)
        layout->tensor_shape.reset();
      NPUREF_RETURN_IF_ERROR(
          InTensor(tensor.name, CheckFit(*layout, tensor.type, tensor.shape)));
      layout->tensor_shape = tensor.shape;
      used += known ? 1 : 0;
    }
  }
  if (used < strategy.parameters.size()) {
    const std::string example = Quoted(strategy.parameters[0].name);
    if (used == 0)
      return Invalid(options.strategy[0],
                     ": the model has none of its parameters, such as ",
                     example);
    warnings.push_back(absl::StrCat(
        strategy.parameters.size() - used,
        " layouts of the strategy are for tensors that the model lacks"));
  }
  return placement;
}

// What the whole tensors become, in the model's order, without shards.
absl::StatusOr<std::vector<ModelTensor>> WholeTensors(
    const Model& model, const PackOptions& options, Warnings& warnings) {
  std::vector<ModelTensor> tensors;
  tensors.reserve(model.tensors.size());
  for (const ModelTensor& t : model.tensors)
    tensors.push_back({t.name, t.type, t.shape, t.storage, t.info,
                       t.source_type, t.source_shape});
  if (!options.graph.empty()) {
    NPUREF_RETURN_IF_ERROR(ApplyGraph(model, options, tensors, warnings));
  } else if (!options.tables.empty()) {
    return Invalid("a table of formats needs a graph");
  }
  NPUREF_ASSIGN_OR_RETURN(NameFlags flags,
                          NameFlags::Parse(options.formats, options.casts));
  for (ModelTensor& tensor : tensors) {
    NPUREF_RETURN_IF_ERROR(flags.Apply(tensor.name, tensor.shape.size(),
                                       tensor.type, tensor.storage));
    if (tensor.source_shape != tensor.shape && tensor.type != DataType::kInt4)
      return InTensor(tensor.name, Invalid("is_quant_int4 rules out a cast"));
  }
  NPUREF_RETURN_IF_ERROR(flags.CheckMatched(options.formats));
  NPUREF_RETURN_IF_ERROR(flags.CheckMatched(options.casts));
  return tensors;
}

class StrategyPlan final : public PackPlan {
 public:
  // Each layout of the placement has its tensor_shape.
  StrategyPlan(std::vector<ModelTensor> wholes, Placement placement)
      : wholes_(std::move(wholes)), placement_(std::move(placement)) {
    ranks = placement_.ranks();
    record_name = kStrategyFile;
    record_text = JsonText(ToJson(placement_.strategy()));
    tensors.reserve(wholes_.size());
    for (const ModelTensor& whole : wholes_)
      tensors.push_back({.name = whole.name,
                         .type = whole.type,
                         .storage = whole.storage,
                         .sources = {tensors.size()}});
  }

  bool Holds(size_t index, int64_t rank) const override {
    const std::string& name = wholes_[index].name;
    return !placement_.Knows(name) || placement_.Find(name, rank) != nullptr;
  }

  Holding HoldingOf(size_t index, int64_t rank) const override {
    return Holding::OfShard(index, ShardOf(index, rank));
  }

  absl::StatusOr<Layout> LayoutOf(size_t index, int64_t rank) const override {
    return wholes_[index].LayoutOf(ShardOf(index, rank));
  }

  void AddNotes(size_t index, int64_t rank, TensorNotes& notes) const override {
    const ModelTensor& whole = wholes_[index];
    if (const ParamLayout* cut = placement_.Find(whole.name, rank))
      notes.layout = *cut;
    notes.info = whole.info;
    if (whole.source_type != whole.type) notes.source_type = whole.source_type;
    if (whole.source_shape != whole.shape)
      notes.source_shape = whole.source_shape;
    if (placement_.staged()) notes.order = index;
  }

  RankNotes NotesOfRank(int64_t rank) const override {
    RankNotes notes = {
        .rank = rank, .ranks = ranks, .strategy = StrategyText(rank)};
    if (placement_.staged()) notes.stage = placement_.StageOf(rank);
    return notes;
  }

  ArrayInfo ViewOf(size_t source) const override {
    return wholes_[source].View();
  }

 private:
  Shard ShardOf(size_t index, int64_t rank) const {
    const ModelTensor& whole = wholes_[index];
    const ParamLayout* layout = placement_.Find(whole.name, rank);
    return layout != nullptr ? layout->ShardOf(whole.shape, rank)
                             : Shard{Slice::All(whole.shape)};
  }

  // Of a stage's ranks, without the layouts that their tensors have.
  const std::string& StrategyText(int64_t rank) const {
    const auto [text, added] =
        texts_by_stage_.try_emplace(placement_.StageOf(rank));
    if (!added) return text->second;
    std::set<std::string> own;
    for (const ModelTensor& whole : wholes_)
      own.insert(placement_.StoredName(whole.name, rank));
    StrategyCheckpoint rest = placement_.strategy();
    std::erase_if(rest.parameters, [&](const StrategyCheckpoint::Parameter& p) {
      return own.contains(p.name);
    });
    return text->second = CompactJsonText(ToJson(rest));
  }

  std::vector<ModelTensor> wholes_;
  Placement placement_;
  mutable std::map<int64_t, std::string> texts_by_stage_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PackPlan>> PlanByStrategy(
    const Model& model, const PackOptions& options, Warnings& warnings) {
  NPUREF_ASSIGN_OR_RETURN(std::vector<ModelTensor> wholes,
                          WholeTensors(model, options, warnings));
  NPUREF_ASSIGN_OR_RETURN(Placement placement,
                          Place(wholes, options, warnings));
  std::unique_ptr<PackPlan> plan =
      std::make_unique<StrategyPlan>(std::move(wholes), std::move(placement));
  plan->cast = PackCast::Of(options);
  return plan;
}

}  // namespace npuref
