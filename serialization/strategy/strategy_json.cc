#include "npuref/serialization/strategy/strategy_json.h"

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/shape.h"
#include "npuref/base/text.h"

namespace npuref {
namespace {

constexpr char kOperatorsKey[] = "parallel_strategy_item";
constexpr char kLayoutsKey[] = "parallel_layout_item";

// The members that are not among `known`, as the text of an object.
std::string UnknownKeys(const JsonField& field, std::string_view known) {
  Json::object_t unknown;
  for (const auto& [key, member] : field.Members()) {
    if (!IsOneOf(key, known)) unknown.emplace_back(key, member.value());
  }
  return unknown.empty() ? "" : CompactJsonText(unknown);
}

Json WithUnknown(Json json, const std::string& unknown) {
  if (const absl::StatusOr<JsonField> more = JsonField::Parse(unknown);
      more.ok())
    json.update(more->value());
  return json;
}

ParamLayout ReadLayout(const JsonField& field) {
  ParamLayout layout = {field["dev_matrix"].List()};
  for (const JsonField& axes : field["tensor_map"].Items()) {
    layout.nested |= axes.IsList();
    layout.tensor_map.push_back(axes.IsList() ? axes.List()
                                              : Shape{axes.Integer()});
  }
  if (field["tensor_shape"]) layout.tensor_shape = field["tensor_shape"].List();
  field["field"].Read(layout.field);
  field["opt_weight_shard_step"].Read(layout.opt_weight_shard_step);
  field["opt_weight_shard_size"].Read(layout.opt_weight_shard_size);
  if (field["param_split_shape"] && field["indices_offset"]) {
    layout.param_split_shape = field["param_split_shape"].Integers();
    layout.indices_offset = field["indices_offset"].Integers();
  }
  return layout;
}

}  // namespace

StrategyCheckpoint ReadStrategyJson(const JsonField& root) {
  StrategyCheckpoint strategy;
  if (!root["current_stage"] && !root[kOperatorsKey] && !root[kLayoutsKey])
    root.Fail(absl::StrCat("it is no strategy checkpoint: it has neither ",
                           kOperatorsKey, " nor ", kLayoutsKey));
  root["current_stage"].Read(strategy.current_stage);
  strategy.unknown = UnknownKeys(
      root, absl::StrCat("current_stage ", kOperatorsKey, " ", kLayoutsKey));
  if (root[kOperatorsKey]) {
    for (const auto& [name, field] : root[kOperatorsKey].Members()) {
      StrategyCheckpoint::Operator op = {
          name,
          field["stage"].Integer(),
          {},
          UnknownKeys(field, "stage parallel_strategy")};
      if (field["parallel_strategy"]) {
        for (const JsonField& cuts : field["parallel_strategy"].Items())
          op.cuts.push_back(cuts.List());
      }
      strategy.operators.push_back(std::move(op));
    }
  }
  if (root[kLayoutsKey]) {
    for (const auto& [name, field] : root[kLayoutsKey].Members()) {
      strategy.parameters.push_back(
          {name, ReadLayout(field),
           UnknownKeys(
               field,
               "dev_matrix tensor_map tensor_shape field opt_weight_shard_step "
               "opt_weight_shard_size param_split_shape indices_offset")});
    }
  }
  root.Check(strategy.Check()).IgnoreError();
  return strategy;
}

Json ToJson(const ParamLayout& layout) {
  Json map = Json::array();
  for (const Shape& axes : layout.tensor_map)
    map.push_back(layout.nested || axes.size() != 1 ? ToJson(axes)
                                                    : Json(axes[0]));
  Json json = {{"dev_matrix", ToJson(layout.dev_matrix)}, {"tensor_map", map}};
  if (layout.tensor_shape) json["tensor_shape"] = ToJson(*layout.tensor_shape);
  json["field"] = layout.field;
  json["opt_weight_shard_step"] = layout.opt_weight_shard_step;
  json["opt_weight_shard_size"] = layout.opt_weight_shard_size;
  if (!layout.param_split_shape.empty()) {
    json["param_split_shape"] = layout.param_split_shape;
    json["indices_offset"] = layout.indices_offset;
  }
  return json;
}

Json ToJson(const StrategyCheckpoint& strategy) {
  std::map<std::string_view, const StrategyCheckpoint::Operator*> last;
  for (const StrategyCheckpoint::Operator& op : strategy.operators)
    last[op.name] = &op;
  Json::object_t operators;
  operators.reserve(last.size());
  for (const StrategyCheckpoint::Operator& op : strategy.operators) {
    if (last[op.name] != &op) continue;
    Json cuts = Json::array();
    for (const Shape& input : op.cuts) cuts.push_back(ToJson(input));
    operators.emplace_back(
        op.name, WithUnknown({{"stage", op.stage}, {"parallel_strategy", cuts}},
                             op.unknown));
  }
  Json::object_t layouts;
  layouts.reserve(strategy.parameters.size());
  for (const auto& [name, layout, unknown] : strategy.parameters)
    layouts.emplace_back(name, WithUnknown(ToJson(layout), unknown));
  return WithUnknown({{"current_stage", strategy.current_stage},
                      {kOperatorsKey, std::move(operators)},
                      {kLayoutsKey, std::move(layouts)}},
                     strategy.unknown);
}

}  // namespace npuref
