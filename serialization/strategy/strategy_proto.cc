#include "npuref/serialization/strategy/strategy_proto.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/param/param_layout.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/wire.h"
#include "npuref/serialization/wire_writer.h"

namespace npuref {
namespace {

enum MapField : uint8_t { kCurrentStage = 1, kStrategyItems, kLayoutItems };
// Each item is a name and a value.
enum ItemField : uint8_t { kItemName = 1, kItemValue };
enum StrategysField : uint8_t { kItemStage = 1, kItemCuts };
enum LayoutsField : uint8_t {
  kDevices = 1,
  kMaps,
  kSplitRows,
  kSplitOffsets,
  kFieldCount,
  kOptStep,
  kOptSize
};
// Each list is a message of its own, with this field.
constexpr int kDim = 1;

std::vector<int64_t> Dims(const WireMessage& message, int number) {
  std::vector<int64_t> dims;
  message.Child(number).ForEachNumber(
      kDim, [&](int64_t dim) { dims.push_back(dim); });
  return dims;
}

WireWriter DimsOf(std::span<const int64_t> dims) {
  return WireWriter().Repeated(kDim, dims);
}

ParamLayout ReadLayouts(const WireMessage& message) {
  const auto int32 = [](int64_t value) { return static_cast<int32_t>(value); };
  ParamLayout layout = {
      .dev_matrix = message.Child(kDevices).List(kDim),
      .field = int32(message.Integer(kFieldCount)),
      .opt_weight_shard_step = int32(message.Integer(kOptStep)),
      .opt_weight_shard_size = int32(message.Integer(kOptSize)),
      .param_split_shape = Dims(message, kSplitRows),
      .indices_offset = Dims(message, kSplitOffsets)};
  if (layout.param_split_shape.empty() || layout.indices_offset.empty())
    layout.param_split_shape = layout.indices_offset = {};
  std::vector<Shape> maps;
  message.ForEachMessage(kMaps, [&](const WireMessage& map) {
    if (!message.Expect(maps.size() < kMaxRank)) return;
    for (int64_t& axis : maps.emplace_back(map.List(kDim))) axis = int32(axis);
  });
  // Several maps are one for each axis. An empty second one marks rank 1.
  layout.nested = maps.size() > 1;
  if (maps.size() == 2 && maps[1].empty()) maps.pop_back();
  if (layout.nested || maps.empty()) {
    layout.tensor_map = maps;
  } else {
    for (const int64_t axis : maps[0]) layout.tensor_map.push_back({axis});
  }
  return layout;
}

WireWriter LayoutsOf(const ParamLayout& layout) {
  WireWriter message;
  message.Child(kDevices, DimsOf(layout.dev_matrix));
  if (layout.nested) {
    for (const Shape& axes : layout.tensor_map)
      message.Child(kMaps, DimsOf(axes.empty() ? Shape{-1} : axes));
    if (layout.tensor_map.size() == 1) message.Child(kMaps, {});
  } else {
    Shape flat;
    for (const Shape& axes : layout.tensor_map) flat.push_back(axes[0]);
    message.Child(kMaps, DimsOf(flat));
  }
  return message.Child(kSplitRows, DimsOf(layout.param_split_shape))
      .Child(kSplitOffsets, DimsOf(layout.indices_offset))
      .Integer(kFieldCount, layout.field)
      .Integer(kOptStep, layout.opt_weight_shard_step)
      .Integer(kOptSize, layout.opt_weight_shard_size);
}

void WarnOfLosses(const StrategyCheckpoint& strategy, Warnings& warnings) {
  std::set<std::string> lost;
  const auto add = [&](const std::string& unknown) {
    if (const absl::StatusOr<JsonField> keys = JsonField::Parse(unknown);
        keys.ok()) {
      for (const auto& [key, value] : keys->Members()) lost.insert(Quoted(key));
    }
  };
  add(strategy.unknown);
  for (const StrategyCheckpoint::Operator& op : strategy.operators)
    add(op.unknown);
  for (const auto& [name, layout, unknown] : strategy.parameters) {
    add(unknown);
    if (layout.tensor_shape) lost.insert(Quoted("tensor_shape"));
  }
  if (!lost.empty())
    warnings.push_back("protobuf has no place for " +
                       absl::StrJoin(lost, ", "));
}

}  // namespace

absl::StatusOr<StrategyCheckpoint> ReadStrategyProto(Bytes file) {
  bool damaged = false;
  const WireMessage map(file, damaged);
  StrategyCheckpoint strategy = {map.Integer(kCurrentStage)};
  map.ForEachMessage(kStrategyItems, [&](const WireMessage& item) {
    const WireMessage value = item.Child(kItemValue);
    if (!item.Expect(item.Has(kItemName) && value.Has(kItemStage))) return;
    StrategyCheckpoint::Operator op = {std::string(item.Text(kItemName)),
                                       value.Integer(kItemStage)};
    value.ForEachMessage(kItemCuts, [&](const WireMessage& cuts) {
      op.cuts.push_back(cuts.List(kDim));
    });
    strategy.operators.push_back(std::move(op));
  });
  map.ForEachMessage(kLayoutItems, [&](const WireMessage& item) {
    if (!item.Expect(item.Has(kItemName) && item.Has(kItemValue))) return;
    strategy.parameters.push_back({std::string(item.Text(kItemName)),
                                   ReadLayouts(item.Child(kItemValue))});
  });
  // Little else tells a foreign file from this one.
  const bool foreign = strategy.operators.empty() &&
                       strategy.parameters.empty() && file.size() > 6;
  if (damaged || foreign)
    return Invalid(
        "it starts as a strategy checkpoint does, but is cut short or damaged");
  NPUREF_RETURN_IF_ERROR(strategy.Check());
  return strategy;
}

absl::StatusOr<std::string> StrategyProto(const StrategyCheckpoint& strategy,
                                          Warnings& warnings) {
  const auto is_uint32 = [](int64_t value) {
    return std::in_range<uint32_t>(value);
  };
  if (!is_uint32(strategy.current_stage))
    return Invalid("protobuf cannot hold current_stage ",
                   strategy.current_stage);
  WireWriter map;
  map.Integer(kCurrentStage, strategy.current_stage);
  for (const StrategyCheckpoint::Operator& op : strategy.operators) {
    WireWriter value;
    value.Integer(kItemStage, op.stage);
    bool fits = is_uint32(op.stage);
    for (const Shape& cuts : op.cuts) {
      fits &= std::ranges::all_of(cuts, is_uint32);
      value.Child(kItemCuts, DimsOf(cuts));
    }
    if (!fits)
      return Invalid("the strategy of ", Quoted(op.name),
                     " has a number that protobuf's uint32 cannot hold");
    map.Child(kStrategyItems,
              WireWriter().Text(kItemName, op.name).Child(kItemValue, value));
  }
  for (const auto& [name, layout, unknown] : strategy.parameters) {
    if (!std::in_range<int32_t>(layout.field) ||
        !std::in_range<int32_t>(layout.opt_weight_shard_step))
      return Invalid("the layout of ", Quoted(name),
                     " has a number that protobuf's int32 cannot hold");
    map.Child(kLayoutItems, WireWriter()
                                .Text(kItemName, name)
                                .Child(kItemValue, LayoutsOf(layout)));
  }
  WarnOfLosses(strategy, warnings);
  return map.text();
}

}  // namespace npuref
