#include "npuref/catalog/bound_matmul.h"

#include <algorithm>
#include <numeric>

#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/catalog/common_options.h"
#include "npuref/catalog/plan_json.h"
#include "npuref/ops/gemm/unit.h"
#include "npuref/ops/matmul_epilogue.h"
#include "npuref/ops/matmul_problem.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

Strategy ReadCuts(const JsonField& field) {
  if (field.IsText()) return field.Take(Strategy::Parse(field.Text()));
  const std::vector<JsonField> lists = field.Items();
  if (lists.size() == 2) return {.a = lists[0].List(), .b = lists[1].List()};
  field.Fail("expected two lists of cuts, one for each operand");
  return {};
}

void SetTensors(Inputs inputs, MatMulOptions& options) {
  options.bias = inputs[BoundMatMul::kBias];
  size_t port = BoundMatMul::kFirstScale;
  for (const ScaleField& field : kScaleFields)
    options.scales.*field.tensor = inputs[port++];
}

DataType DefaultTypeOfY(const Call& call, MatMulOptions options) {
  SetTensors(WithoutData(call.inputs), options);
  return DefaultOutputType(call.inputs[BoundMatMul::kA]->type(), options);
}

// A manifest that was changed may name any rank, and any type.
absl::Status CheckPartial(const ResultPart& result, const MatMulPlan* plan,
                          DataType sum_type) {
  const int64_t rank = *result.partial_of_rank;
  if (plan == nullptr || rank < 0 || rank >= plan->devices())
    return Invalid("the case has no rank ", rank, " with a partial sum");
  if (result.part.type == sum_type) return absl::OkStatus();
  return Invalid("a partial sum is ", Name(result.part.type),
                 ", but its inputs give ", Name(sum_type));
}

}  // namespace

MatMulOptions ReadMatMulOptions(const JsonField& options) {
  MatMulOptions read = {.out_cast = ReadCastOptions(options),
                        .reduction = ReadReduction(options)};
  options["transpose_a"].Read(read.transpose_a);
  options["transpose_b"].Read(read.transpose_b);
  options["unit"].Read(read.unit);
  options["precision"].Read(read.precision);
  if (const JsonField round = options["precision_round"])
    read.precision_rounding = round.Take(ParseRounding(round.Text()));
  options["split_k"].Read(read.split_k);
  options["group_size"].Read(read.scales.group_size);
  options["relu"].Read(read.relu);
  if (options["strategy"]) {
    Distribution& distribution = read.distribution.emplace(
        Distribution{.strategy = ReadCuts(options["strategy"])});
    options["devices"].Read(distribution.devices);
    options["reduce_scatter"].Read(distribution.reduce_scatter);
  } else if (options["devices"] && options["devices"].Integer() != 1) {
    options["devices"].Fail("several devices need a strategy");
  }
  return read;
}

absl::StatusOr<MatMulPlan> PlanOf(const Shape& a, const Shape& b,
                                  const MatMulOptions& options) {
  const MatMulShapes shapes = {.a = a,
                               .b = b,
                               .transpose_a = options.transpose_a,
                               .transpose_b = options.transpose_b};
  const Distribution one_rank = {
      .strategy = {.a = Shape(a.size(), 1), .b = Shape(b.size(), 1)}};
  return MatMulPlan::Make(shapes, options.distribution.value_or(one_rank));
}

absl::StatusOr<std::unique_ptr<Problem>> BoundMatMul::Bind(const Call& call) {
  MatMulOptions options = ReadMatMulOptions(call.options);
  NPUREF_RETURN_IF_ERROR(call.options.status());
  const MatMulShapes shapes = {.a = call.inputs[kA]->shape(),
                               .b = call.inputs[kB]->shape(),
                               .transpose_a = options.transpose_a,
                               .transpose_b = options.transpose_b};
  const std::optional<Layout>& grad = call.inputs[kGrad];
  std::optional<MatMulPlan> plan;
  if (options.distribution || grad) {
    NPUREF_ASSIGN_OR_RETURN(plan, PlanOf(shapes.a, shapes.b, options));
  }
  NPUREF_ASSIGN_OR_RETURN(const Shape shape, shapes.ResultShape());
  NPUREF_ASSIGN_OR_RETURN(
      const Layout y,
      call.PlainOutput(kY, DefaultTypeOfY(call, options), shape));
  options.out_type = y.type();
  options.out_storage = y.storage();
  options.out_cast = ReadCastTo(y.type(), call.options);
  std::vector<Layout> outputs = {y};
  for (size_t port = kDa; grad && port <= kDb; ++port) {
    NPUREF_ASSIGN_OR_RETURN(
        Layout gradient, call.PlainOutput(port, SumTypeOf(grad->type()),
                                          port == kDa ? shapes.a : shapes.b));
    outputs.push_back(std::move(gradient));
  }
  auto problem = std::make_unique<BoundMatMul>(
      std::move(outputs), std::move(options), shapes, std::move(plan));
  problem->WarnOfIdleOptions(call);
  return problem;
}

void BoundMatMul::WarnOfIdleOptions(const Call& call) {
  const bool cuts_k = plan_ && plan_->k_cut > 1;
  const bool reduces = cuts_k || (has_backward() && plan_->devices() > 1);
  if (!cuts_k)
    WarnIfStated(call.options, "reduce_scatter", "no strategy cuts K");
  for (const std::string_view key : {"reduce_dtype", "reduce_order"}) {
    if (!reduces)
      WarnIfStated(call.options, key, "no strategy cuts K over ranks");
  }
  const DataType type = call.inputs[kA]->type();
  const bool narrows =
      !options_.precision.empty() ||
      (type == DataType::kFloat32 && NamesPreset(options_.unit));
  if (!narrows)
    WarnIfStated(call.options, "precision_round", "there is no precision");
  const auto keeps_the_sums = [&](const Layout& output) {
    return output.type() == SumTypeOf(type);
  };
  if (options_.out_cast.rounding != Rounding::kRint &&
      !IsOneOf(options_.unit, "exact") &&
      std::ranges::all_of(outputs(), keeps_the_sums))
    WarnIfStated(call.options, "round", "the output has the type of the sums");
}

MatMulOptions BoundMatMul::OptionsWith(Inputs inputs) const {
  MatMulOptions options = options_;
  SetTensors(inputs, options);
  return options;
}

absl::StatusOr<MatMulGradient> BoundMatMul::Gradient(
    size_t port, Inputs inputs, const MatMulOptions& options,
    ThreadPool* pool) const {
  MatMulGradient gradient = {.plan = *plan_,
                             .options = options,
                             .a = *inputs[kA],
                             .b = *inputs[kB],
                             .dy = *inputs[kGrad],
                             .of_b = port == kDb,
                             .pool = pool};
  NPUREF_RETURN_IF_ERROR(gradient.Check());
  return gradient;
}

absl::StatusOr<std::vector<Tensor>> BoundMatMul::Run(Inputs inputs,
                                                     ThreadPool* pool) const {
  NPUREF_ASSIGN_OR_RETURN(
      std::vector<Tensor> results,
      Only(MatMul(*inputs[kA], *inputs[kB], OptionsWith(inputs), pool)));
  if (!has_backward()) return results;
  std::vector<int64_t> every_rank(plan_->devices());
  std::iota(every_rank.begin(), every_rank.end(), 0);
  for (const size_t port : {kDa, kDb}) {
    NPUREF_ASSIGN_OR_RETURN(Tensor whole, Tensor::Allocate(outputs()[port]));
    const auto paste = [&](const RankTensor& part) {
      if (part.role != RankTensor::kOutput) return absl::OkStatus();
      return whole.Paste(part.values, part.offset, {}, pool);
    };
    NPUREF_RETURN_IF_ERROR(RunGradient(port, inputs, every_rank, paste, pool));
    results.push_back(std::move(whole));
  }
  return results;
}

absl::Status BoundMatMul::Describe(Inputs inputs, Json& manifest) const {
  NPUREF_ASSIGN_OR_RETURN(
      const MatMulProblem problem,
      MatMulProblem::Make(*inputs[kA], *inputs[kB], OptionsWith(inputs)));
  DescribeArithmetic(problem.contraction, manifest);
  manifest["transpose_a"] = options_.transpose_a;
  manifest["transpose_b"] = options_.transpose_b;
  if (options_.split_k > 1) manifest["split_k"] = options_.split_k;
  if (options_.scales.group_size)
    manifest["group_size"] = *options_.scales.group_size;
  if (options_.relu) manifest["relu"] = true;
  if (has_backward()) manifest["gradient_factor"] = plan_->repeats;
  if (!options_.distribution) return absl::OkStatus();
  const Strategy& strategy = options_.distribution->strategy;
  manifest["strategy"] = {ToJson(strategy.a), ToJson(strategy.b)};
  manifest["reduce_order"] = Name(options_.reduction.order);
  manifest["reduce_dtype"] =
      Name(options_.reduction.type.value_or(problem.contraction.sum_type));
  manifest["plan"] = ToJson(*plan_);
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Derivation>> BoundMatMul::Derive(
    Inputs inputs, const ResultPart& result) const {
  if (result.port != kY) return DeriveGradient(inputs, result);
  MatMulOptions options = OptionsWith(inputs);
  if (!result.partial_of_rank) options.out_type = result.part.type;
  NPUREF_ASSIGN_OR_RETURN(
      const MatMulProblem problem,
      MatMulProblem::Make(*inputs[kA], *inputs[kB], options));
  NPUREF_ASSIGN_OR_RETURN(const Slice box, result.part.BoxIn(problem.shape()));
  Contraction sums = problem.contraction.Restricted(box);
  if (result.partial_of_rank) {
    NPUREF_RETURN_IF_ERROR(CheckPartial(
        result, problem.plan ? &*problem.plan : nullptr, sums.sum_type));
    sums = sums.Partial(plan_->KPart(*result.partial_of_rank));
  }
  return Derivation::OfProducts(std::move(sums), {*inputs[kA], *inputs[kB]},
                                box,
                                /*names_unit=*/!options.unit.empty());
}

absl::StatusOr<std::optional<Derivation>> BoundMatMul::DeriveGradient(
    Inputs inputs, const ResultPart& result) const {
  const MatMulOptions options = OptionsWith(inputs);
  NPUREF_ASSIGN_OR_RETURN(const MatMulGradient gradient,
                          Gradient(result.port, inputs, options, nullptr));
  OutputPart part = result.part;
  std::optional<Contraction> sums;
  if (result.partial_of_rank) {
    NPUREF_RETURN_IF_ERROR(
        CheckPartial(result, &*plan_, SumTypeOf(gradient.dy.layout.type())));
    NPUREF_ASSIGN_OR_RETURN(sums, gradient.LocalSums(*result.partial_of_rank));
    // These sums are the rank's slice already.
    part.offset = {};
  } else {
    NPUREF_ASSIGN_OR_RETURN(sums, gradient.Sums());
    // The factor of the repeats is a float step, and integers have none.
    if (!sums->SumsFloats() && sums->MayRound()) return std::nullopt;
    sums->out_type = part.type;
    sums->out_cast = options.out_cast;
  }
  NPUREF_ASSIGN_OR_RETURN(const Slice box, part.BoxIn(sums->box.shape));
  return Derivation::OfProducts(
      sums->Restricted(box),
      {gradient.dy, gradient.of_b ? gradient.a : gradient.b}, box,
      /*names_unit=*/!options.unit.empty());
}

std::optional<ProductForm> BoundMatMul::product() const {
  using Input = ProductInput;
  return ProductForm{
      .matrices = shapes_,
      .unit = options_.unit,
      .reduction_type = options_.reduction.type,
      .repeats = plan_ ? plan_->repeats : 1,
      .group_size = options_.scales.group_size.value_or(1),
      .inputs = {Input::kA, Input::kB, Input::kBias, Input::kScale,
                 Input::kOffset, Input::kTokenScale, Input::kAScale,
                 Input::kBScale, Input::kBOffset, Input::kGradient}};
}

}  // namespace npuref
