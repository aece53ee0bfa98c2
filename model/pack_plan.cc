#include "npuref/model/pack_plan.h"

#include <fnmatch.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/buffer.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/format.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/storage.h"
#include "npuref/model/graph_formats.h"
#include "npuref/param/format_selection.h"
#include "npuref/param/param_info.h"
#include "npuref/param/param_store.h"
#include "npuref/param/strategy_checkpoint.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/strategy/strategy_file.h"

namespace npuref {
namespace {

struct Rule {
  // A text without '=' has no pattern.
  static Rule Of(const std::string& text) {
    const size_t equals = text.rfind('=');
    if (equals == std::string::npos) return {std::nullopt, text};
    return {text.substr(0, equals), text.substr(equals + 1)};
  }

  // A name may have brackets of its own, so it also matches as it is.
  bool Matches(const ModelTensor& tensor) const {
    if (!pattern) return IsFloat(tensor.type);
    return pattern == tensor.name ||
           fnmatch(pattern->c_str(), tensor.name.c_str(), 0) == 0;
  }

  std::optional<std::string> pattern;
  std::string value;
};

absl::Status SetFormat(std::string_view name, int64_t groups,
                       ModelTensor& tensor) {
  NPUREF_ASSIGN_OR_RETURN(const Format format, Format::Parse(name));
  Storage storage = {std::string(name)};
  // Frameworks keep their weights in these orders.
  if (!format.nd() && !format.formula().matrix &&
      (tensor.shape.size() == 4 || tensor.shape.size() == 5))
    storage.origin = tensor.shape.size() == 4 ? "NCHW" : "NCDHW";
  if (groups > 1) storage.options.groups = groups;
  tensor.storage = storage;
  return absl::OkStatus();
}

absl::Status SetFormatText(const std::string& text, ModelTensor& tensor) {
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos) return SetFormat(text, 1, tensor);
  NPUREF_ASSIGN_OR_RETURN(const int64_t groups,
                          ParseInteger(text.substr(colon + 1)));
  if (groups < 1) return Invalid("groups is ", groups);
  return SetFormat(text.substr(0, colon), groups, tensor);
}

absl::Status SetType(const std::string& text, ModelTensor& tensor) {
  NPUREF_ASSIGN_OR_RETURN(tensor.type, ParseDataType(text));
  return absl::OkStatus();
}

absl::Status ApplyRules(const std::vector<std::string>& texts,
                        absl::Status (*set)(const std::string&, ModelTensor&),
                        std::vector<ModelTensor>& tensors) {
  for (const std::string& text : texts) {
    const Rule rule = Rule::Of(text);
    if (!rule.pattern && set != SetType)
      return Invalid(Quoted(text), " is not PATTERN=FORMAT");
    bool used = false;
    for (ModelTensor& tensor : tensors) {
      if (!rule.Matches(tensor)) continue;
      NPUREF_RETURN_IF_ERROR(Within(Quoted(text), set(rule.value, tensor)));
      used = true;
    }
    if (!used) return Invalid(Quoted(text), " matches no tensor");
  }
  return absl::OkStatus();
}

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
    if (choice.on_device)
      status.Update(SetFormat(choice.format,
                              TakesGroups(choice.format) ? choice.groups : 1,
                              tensor));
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
      if (WasBytePairs(tensor) && layout->tensor_shape == tensor.source_shape)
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

}  // namespace

bool WasBytePairs(const ModelTensor& tensor) {
  return tensor.type == DataType::kInt4 && tensor.source_shape != tensor.shape;
}

absl::StatusOr<PackPlan> PackPlan::Make(const Model& model,
                                        const PackOptions& options,
                                        Warnings& warnings) {
  PackPlan plan;
  for (const ModelTensor& t : model.tensors)
    plan.tensors.push_back({t.name, t.type, t.shape, t.storage, t.info,
                            t.source_type, t.source_shape});
  if (!options.graph.empty()) {
    NPUREF_RETURN_IF_ERROR(ApplyGraph(model, options, plan.tensors, warnings));
  } else if (!options.tables.empty()) {
    return Invalid("a table of formats needs a graph");
  }
  NPUREF_RETURN_IF_ERROR(
      ApplyRules(options.formats, SetFormatText, plan.tensors));
  NPUREF_RETURN_IF_ERROR(ApplyRules(options.casts, SetType, plan.tensors));
  for (const ModelTensor& tensor : plan.tensors) {
    if (tensor.source_shape != tensor.shape && tensor.type != DataType::kInt4)
      return InTensor(tensor.name, Invalid("is_quant_int4 rules out a cast"));
    if (options.kind != "npr" && tensor.storage.format != "ND")
      return InTensor(tensor.name,
                      Invalid("a .", options.kind, " cannot say that it is in ",
                              tensor.storage.format,
                              ": write .npr files, or use format ND"));
  }
  NPUREF_ASSIGN_OR_RETURN(plan.placement,
                          Place(plan.tensors, options, warnings));
  return plan;
}

std::optional<Shard> PackPlan::ShardOf(const ModelTensor& tensor,
                                       int64_t rank) const {
  if (const ParamLayout* layout = placement.Find(tensor.name, rank))
    return layout->ShardOf(tensor.shape, rank);
  if (placement.Knows(tensor.name)) return std::nullopt;
  return Shard{Slice::All(tensor.shape)};
}

}  // namespace npuref
