#include "npuref/golden/matmul_case.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include "nlohmann/json.hpp"
#include "npuref/base/buffer.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/golden/case.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/gemm/unit.h"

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

std::string RoleOf(const CaseTensor& input) {
  return input.field["role"] ? input.field["role"].Text() : "bias";
}

absl::Status BindRoles(const Case& spec,
                       const std::vector<SharedTensor>& inputs,
                       MatMulOptions& options) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const JsonField field = spec.inputs[i].field["role"];
    if (i < 2) {
      if (field) field.Fail("the first two inputs are always A and B");
      continue;
    }
    const std::string role = RoleOf(spec.inputs[i]);
    if (role == "grad") continue;
    const ScaleField* scale =
        std::ranges::find(kScaleFields, role, &ScaleField::name);
    if (role != "bias" && scale == std::end(kScaleFields)) {
      field.Fail(
          Quoted(role) +
          " is not bias, grad, scale, offset, token_scale, a_scale, b_scale "
          "or b_offset");
      continue;
    }
    std::optional<TensorRef>& slot =
        role == "bias" ? options.bias : options.scales.*scale->tensor;
    if (slot) field.Fail("an earlier input is the " + role + " already");
    slot = inputs[i].ref;
  }
  return spec.root.status();
}

absl::StatusOr<MatMulPlan> PlanOfShapes(const Shape& a, const Shape& b,
                                        const MatMulOptions& options) {
  const MatMulShapes shapes = {.a = a,
                               .b = b,
                               .transpose_a = options.transpose_a,
                               .transpose_b = options.transpose_b};
  const Distribution one_rank = {
      .strategy = {.a = Shape(a.size(), 1), .b = Shape(b.size(), 1)}};
  return MatMulPlan::Make(shapes, options.distribution.value_or(one_rank));
}

absl::StatusOr<MatMulPlan> PlanOfCase(const Case& spec,
                                      const MatMulOptions& options) {
  NPUREF_ASSIGN_OR_RETURN(const Shape a, spec.ShapeOf(spec.inputs[0]));
  NPUREF_ASSIGN_OR_RETURN(const Shape b, spec.ShapeOf(spec.inputs[1]));
  NPUREF_RETURN_IF_ERROR(spec.inputs[0].field.Check(CheckShape(a)));
  NPUREF_RETURN_IF_ERROR(spec.inputs[1].field.Check(CheckShape(b)));
  absl::StatusOr<MatMulPlan> plan = PlanOfShapes(a, b, options);
  NPUREF_RETURN_IF_ERROR(spec.root.Check(plan.status()));
  return plan;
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
  const Contraction& sums = problem.contraction;
  Json json = {{"unit", ToString(sums.arithmetic.unit)},
               {"transpose_a", options.transpose_a},
               {"transpose_b", options.transpose_b}};
  if (const int bits = sums.a.steps.fraction_bits; bits < 23) {
    json["precision"] = bits == 10 ? "tf32" : "hf32";
    json["precision_round"] = Name(options.precision_rounding);
  }
  if (options.split_k > 1) json["split_k"] = options.split_k;
  if (options.scales.group_size)
    json["group_size"] = *options.scales.group_size;
  if (options.relu) json["relu"] = true;
  json["round"] = Name(sums.out_cast.rounding);
  json["saturate"] = sums.out_cast.saturate;
  if (options.distribution) {
    json["strategy"] = {ToJson(options.distribution->strategy.a),
                        ToJson(options.distribution->strategy.b)};
    json["reduce_order"] = Name(options.reduction.order);
    json["reduce_dtype"] = Name(options.reduction.type.value_or(sums.sum_type));
  }
  return json;
}

}  // namespace npuref
