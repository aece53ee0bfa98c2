#include "npuref/golden/matmul_case.h"

#include "nlohmann/json.hpp"
#include "npuref/base/text.h"
#include "npuref/golden/case.h"
#include "npuref/ops/unit.h"

namespace npuref {
namespace {

Strategy ReadStrategy(const JsonField& field) {
  if (field.IsText()) return field.Take(Strategy::Parse(field.Text()));
  const std::vector<JsonField> lists = field.Items();
  if (lists.size() == 2) return {lists[0].List(), lists[1].List()};
  field.Fail("expected two lists of cuts, one for each operand");
  return {};
}

}  // namespace

std::vector<std::string_view> MatMulKeys() {
  return {"unit",           "precision",    "precision_round", "split_k",
          "relu",           "round",        "saturate",        "transpose_a",
          "transpose_b",    "group_size",   "strategy",        "devices",
          "reduce_scatter", "reduce_order", "reduce_dtype"};
}

Reduction ReadReduction(const JsonField& field) {
  Reduction reduction;
  if (const JsonField order = field["reduce_order"])
    reduction.order = order.Take(Reduction::ParseOrder(order.Text()));
  if (const JsonField type = field["reduce_dtype"])
    reduction.type = type.Type();
  return reduction;
}

MatMulOptions ReadMatMulOptions(const JsonField& field) {
  MatMulOptions options;
  field["transpose_a"].Read(options.transpose_a);
  field["transpose_b"].Read(options.transpose_b);
  field["unit"].Read(options.unit);
  field["precision"].Read(options.precision);
  if (const JsonField round = field["precision_round"])
    options.precision_rounding = round.Take(ParseRounding(round.Text()));
  field["split_k"].Read(options.split_k);
  field["group_size"].Read(options.scales.group_size);
  field["relu"].Read(options.relu);
  options.out_cast = ReadCastOptions(field);
  options.reduction = ReadReduction(field);
  if (field["strategy"]) {
    Distribution& distribution = options.distribution.emplace(
        Distribution{ReadStrategy(field["strategy"])});
    field["devices"].Read(distribution.devices);
    field["reduce_scatter"].Read(distribution.reduce_scatter);
  } else if (field["devices"] && field["devices"].Integer() != 1) {
    field["devices"].Fail("several devices need a strategy");
  }
  return options;
}

Json ToJson(const MatMulOptions& options, const MatMulProblem& problem) {
  Json json = {{"unit", ToString(problem.arithmetic.unit)},
               {"transpose_a", options.transpose_a},
               {"transpose_b", options.transpose_b}};
  if (const int bits = problem.a.steps.fraction_bits; bits < 23) {
    json["precision"] = bits == 10 ? "tf32" : "hf32";
    json["precision_round"] = Name(options.precision_rounding);
  }
  if (options.split_k > 1) json["split_k"] = options.split_k;
  if (options.scales.group_size)
    json["group_size"] = *options.scales.group_size;
  if (options.relu) json["relu"] = true;
  json["round"] = Name(problem.out_cast.rounding);
  json["saturate"] = problem.out_cast.saturate;
  if (options.distribution) {
    json["strategy"] = {ToJson(options.distribution->strategy.a),
                        ToJson(options.distribution->strategy.b)};
    json["reduce_order"] = Name(options.reduction.order);
    json["reduce_dtype"] =
        Name(options.reduction.type.value_or(problem.sum_type));
  }
  return json;
}

}  // namespace npuref
