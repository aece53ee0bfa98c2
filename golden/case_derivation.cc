#include "npuref/golden/case_derivation.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/golden/graph_derivation.h"
#include "npuref/golden/matmul_case.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/matmul.h"
#include "npuref/ops/matmul_backward.h"
#include "npuref/ops/matmul_plan.h"
#include "npuref/ops/matmul_problem.h"
#include "npuref/ops/operators.h"
#include "npuref/serialization/json/json.h"
#include "npuref/verdict/computation.h"

namespace npuref {
namespace {

OutputPart PartOf(const GoldenFile& file) {
  return {.type = file.layout.type(),
          .shape = file.layout.shape(),
          .offset = file.offset};
}

absl::StatusOr<int64_t> RankOf(const GoldenFile& file, const MatMulPlan& plan) {
  int64_t rank = -1;
  if (absl::SimpleAtoi(absl::StripPrefix(file.name.folder, "rank_"), &rank) &&
      rank >= 0 && rank < plan.devices())
    return rank;
  return Invalid(file.name.File(), " is not of one of the case's ranks");
}

// A partial sum has the type of its sums.
absl::Status CheckPartialType(const GoldenFile& file, const Contraction& sums) {
  if (file.layout.type() == sums.out_type) return absl::OkStatus();
  return Invalid(file.name.File(), " is ", Name(file.layout.type()),
                 ", but its inputs give ", Name(sums.out_type));
}

absl::StatusOr<Derivation> PartialDerivation(Computation product,
                                             const GoldenFile& file) {
  NPUREF_ASSIGN_OR_RETURN(
      const MatMulProblem problem,
      MatMulProblem::Make(product.operands[0], product.operands[1],
                          product.options));
  if (!problem.plan) return Invalid("a case without ranks has no partial sums");
  NPUREF_ASSIGN_OR_RETURN(const int64_t rank, RankOf(file, *problem.plan));
  NPUREF_ASSIGN_OR_RETURN(const Slice box, PartOf(file).BoxIn(problem.shape()));
  Contraction sums =
      problem.contraction.Restricted(box).Partial(problem.plan->KPart(rank));
  NPUREF_RETURN_IF_ERROR(CheckPartialType(file, sums));
  return Derivation{.products = std::move(sums),
                    .operands = std::move(product.operands),
                    .box = box,
                    .names_unit = !product.options.unit.empty()};
}

absl::StatusOr<std::optional<Derivation>> GradientDerivation(
    const MatMulGradient& gradient, const GoldenFile& file) {
  NPUREF_RETURN_IF_ERROR(gradient.Check());
  Derivation derivation = {
      .operands = {gradient.dy, gradient.of_b ? gradient.a : gradient.b},
      .names_unit = !gradient.options.unit.empty()};
  OutputPart part = PartOf(file);
  if (file.name.role == Role::kPartial) {
    NPUREF_ASSIGN_OR_RETURN(const int64_t rank, RankOf(file, gradient.plan));
    NPUREF_ASSIGN_OR_RETURN(derivation.products, gradient.LocalSums(rank));
    NPUREF_RETURN_IF_ERROR(CheckPartialType(file, *derivation.products));
    part.offset = {};
  } else {
    NPUREF_ASSIGN_OR_RETURN(derivation.products, gradient.Sums());
    // The factor of the repeats is a float step, and integers have none.
    if (!derivation.SumsFloats() && derivation.MayRound()) return std::nullopt;
    derivation.products->out_type = part.type;
    derivation.products->out_cast = derivation.cast = gradient.options.out_cast;
  }
  Slice& box = derivation.products->box;
  NPUREF_ASSIGN_OR_RETURN(box, part.BoxIn(box.shape));
  derivation.box = box;
  return derivation;
}

absl::StatusOr<std::optional<Derivation>> MatMulDerivation(
    const Case& spec, const std::vector<SharedTensor>& inputs,
    const GoldenFile& file, ThreadPool* pool) {
  if (inputs.size() < 2 || spec.outputs.empty()) return std::nullopt;
  MatMulOptions options = ReadMatMulOptions(spec.root);
  NPUREF_RETURN_IF_ERROR(BindRoles(spec, inputs, options));
  options.out_type = spec.outputs[0].type;
  const TensorRef& a = inputs[0].ref;
  const TensorRef& b = inputs[1].ref;
  if (file.name.name == spec.outputs[0].name) {
    const Computation product = Computation::OfMatMul(a, b, options);
    return file.name.role == Role::kPartial
               ? PartialDerivation(product, file)
               : Derivation::Of(product, PartOf(file));
  }
  const auto grad = std::ranges::find(spec.inputs, "grad", RoleOf);
  if (grad == spec.inputs.end()) return std::nullopt;
  NPUREF_ASSIGN_OR_RETURN(
      const MatMulPlan plan,
      PlanOfShapes(a.layout.shape(), b.layout.shape(), options));
  return GradientDerivation({.plan = plan,
                             .options = options,
                             .a = a,
                             .b = b,
                             .dy = inputs[grad - spec.inputs.begin()].ref,
                             .of_b = file.name.name == spec.outputs.back().name,
                             .pool = pool},
                            file);
}

}  // namespace

bool OnlyMovesData(const Case& spec) {
  return IsOneOf(spec.op, "AllGather AllToAll Broadcast");
}

absl::StatusOr<std::optional<Derivation>> DerivationOf(
    const Case& spec, const std::vector<SharedTensor>& inputs,
    const GoldenFile& result, ThreadPool* pool) {
  if (inputs.empty()) return std::nullopt;
  if (IsOneOf(spec.op, "MatMul BatchMatMul"))
    return MatMulDerivation(spec, inputs, result, pool);
  if (IsOneOf(spec.op, "TransData Redistribute")) {
    return Derivation::Of({.kind = Computation::kCopy,
                           .operands = {inputs[0].ref},
                           .options = {.out_cast = ReadCastOptions(spec.root)}},
                          PartOf(result));
  }
  if (IsOneOf(spec.op, "AllReduce ReduceScatter")) {
    if (spec.root["reduce"] && !IsOneOf(spec.root["reduce"].Text(), "sum"))
      return std::nullopt;
    return Derivation::Of(
        {.kind = Computation::kSum, .operands = {inputs[0].ref}},
        PartOf(result));
  }
  if (!IsOneOf(spec.op, "Graph") && !Operator::Find(spec.op).ok())
    return std::nullopt;
  return GraphDerivation(spec, inputs, result.name.name, PartOf(result), pool);
}

bool LeavesUnitOpen(const Case& spec, const std::vector<SharedTensor>& inputs) {
  if (inputs.empty() || !IsFloat(inputs[0].ref.layout.type())) return false;
  const auto sums = [](const JsonField& op, const JsonField& unit) {
    return IsOneOf(op.Text(), "MatMul BatchMatMul Conv2D") && !unit;
  };
  return sums(spec.root["op"], spec.root["unit"]) ||
         std::ranges::any_of(spec.root["nodes"].ItemsIfAny(),
                             [&](const JsonField& node) {
                               return sums(node["op"], node["attrs"]["unit"]);
                             });
}

}  // namespace npuref
