#include "npuref/golden/compare_tensor.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_join.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/catalog/catalog.h"
#include "npuref/catalog/named_call.h"
#include "npuref/diagnosis/diagnose.h"
#include "npuref/golden/derived_judge.h"
#include "npuref/layout/views.h"
#include "npuref/ops/derivation.h"
#include "npuref/verdict/blindness.h"
#include "npuref/verdict/computation_derivation.h"
#include "npuref/verdict/judge.h"
#include "npuref/verdict/residual/residual.h"
#include "npuref/verdict/rule.h"

namespace npuref {
namespace {

OutputPart WholeOf(const Layout& output) {
  return {.type = output.type(), .shape = output.shape()};
}

// `derivation` may be null.
absl::StatusOr<Expectation> ExpectationOf(const TensorRef& golden,
                                          const Derivation* derivation,
                                          const CompareOptions& options) {
  Expectation expectation = {.golden = golden,
                             .rule = DefaultRuleOf(derivation),
                             .rule_is_default = options.rule.empty(),
                             .derivation = derivation,
                             .identify = options.identify};
  if (!options.rule.empty()) {
    NPUREF_ASSIGN_OR_RETURN(expectation.rule, Rule::Parse(options.rule));
  }
  return expectation;
}

// As "operands float16 [2, 3] and float16 [3, 4]".
std::string OperandsText(const std::vector<TensorRef>& operands) {
  const auto describe = [](std::string* text, const TensorRef& operand) {
    absl::StrAppend(text, Name(operand.layout.type()), " ",
                    ToString(operand.layout.shape()));
  };
  return "operands " + absl::StrJoin(operands, " and ", describe);
}

absl::Status CheckOutputShape(const Shape& computed, const Layout& actual) {
  if (computed == actual.shape()) return absl::OkStatus();
  return Invalid("they give ", ToString(computed), ", but the output is ",
                 ToString(actual.shape()));
}

absl::StatusOr<Derivation> CheckedDerivation(const Computation& computation,
                                             const Layout& actual) {
  NPUREF_ASSIGN_OR_RETURN(const Shape shape, computation.ResultShape());
  NPUREF_RETURN_IF_ERROR(CheckOutputShape(shape, actual));
  return DerivationOf(computation, WholeOf(actual));
}

// The tensor itself if it is stored as `layout` says already.
absl::StatusOr<Tensor> StoredAs(Tensor tensor, const Layout& layout,
                                ThreadPool* pool) {
  if (IsRowMajor(tensor.layout()) && IsRowMajor(layout)) return tensor;
  return Tensor::Copy(tensor.ref(), layout, {}, pool);
}

CaseContext ContextOf(const Computation& computation) {
  if (!computation.IsProduct()) return {};
  const bool is_matmul = computation.kind == Computation::kMatMul;
  CaseContext context = {.inputs = {{.name = is_matmul ? "a" : "x",
                                     .tensor = computation.operands[0]},
                                    {.name = is_matmul ? "b" : "filter",
                                     .tensor = computation.operands[1]}}};
  if (computation.options.bias)
    context.inputs.push_back(
        {.name = "bias", .tensor = *computation.options.bias});
  for (const ScaleField& field : kScaleFields) {
    if (const std::optional<TensorRef>& tensor =
            computation.options.scales.*field.tensor)
      context.inputs.push_back(
          {.name = std::string(field.name), .tensor = *tensor});
  }
  return context;
}

// `compute` gives the golden, for a rule that needs one. `derivation` may be
// null.
absl::StatusOr<Comparison> JudgeWithoutGolden(
    const Derivation* derivation,
    absl::FunctionRef<absl::StatusOr<Tensor>()> compute,
    const TensorRef& actual, const CompareOptions& options, ThreadPool* pool,
    const CaseContext& context) {
  const Layout& layout = actual.layout;
  NPUREF_RETURN_IF_ERROR(Within("the output", actual.Check()));
  NPUREF_ASSIGN_OR_RETURN(Expectation expectation,
                          ExpectationOf(actual, derivation, options));
  std::optional<Tensor> golden;
  ResidualFindings residual;
  if (expectation.rule.kind == Rule::kResidual && derivation != nullptr &&
      derivation->MayRound()) {
    // The rule computes the true output anyway, and that serves as the golden.
    const Contraction& products = *derivation->products;
    NPUREF_ASSIGN_OR_RETURN(const Layout own,
                            products.OutputLayout(layout.type()));
    NPUREF_ASSIGN_OR_RETURN(golden, Tensor::Allocate(own));
    NPUREF_ASSIGN_OR_RETURN(
        residual,
        JudgeResidual(products, actual, golden->bytes().data(), pool));
    expectation.residual = &residual;
  } else {
    NPUREF_ASSIGN_OR_RETURN(golden, compute());
  }
  NPUREF_ASSIGN_OR_RETURN(golden, StoredAs(*std::move(golden), layout, pool));
  expectation.golden.bytes = golden->bytes();
  return UnlessBlind(
      JudgeDerived(expectation, actual.bytes, {},
                   {.metrics = options.metrics, .error_map = options.error_map},
                   pool, context));
}

}  // namespace

absl::StatusOr<Comparison> UnlessBlind(absl::StatusOr<Comparison> result) {
  if (result.ok()) NPUREF_RETURN_IF_ERROR(RefuseBlindPass({&*result, 1}));
  return result;
}

absl::StatusOr<Comparison> CompareOneOfMany(const TensorRef& golden,
                                            Bytes actual,
                                            const CompareOptions& options,
                                            ThreadPool* pool,
                                            const TensorRef* uncast_golden) {
  std::optional<Derivation> derivation;
  if (options.computation) {
    NPUREF_ASSIGN_OR_RETURN(
        derivation, DerivationOf(*options.computation, WholeOf(golden.layout)));
  }
  NPUREF_ASSIGN_OR_RETURN(
      Expectation expectation,
      ExpectationOf(golden, derivation ? &*derivation : nullptr, options));
  expectation.uncast_golden = uncast_golden;
  return JudgeAndDiagnose(
      expectation, actual, {}, options.metrics, options.error_map, pool,
      options.computation ? ContextOf(*options.computation) : CaseContext());
}

absl::StatusOr<Comparison> Compare(const TensorRef& golden, Bytes actual,
                                   const CompareOptions& options,
                                   ThreadPool* pool) {
  return UnlessBlind(CompareOneOfMany(golden, actual, options, pool));
}

absl::StatusOr<Comparison> CompareComputed(const Computation& computation,
                                           const TensorRef& actual,
                                           const CompareOptions& options,
                                           ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(
      const Derivation derivation,
      Within(OperandsText(computation.operands),
             CheckedDerivation(computation, actual.layout)));
  const auto compute = [&] {
    return computation.Run(actual.layout.type(), pool);
  };
  return JudgeWithoutGolden(&derivation, compute, actual, options, pool,
                            ContextOf(computation));
}

absl::StatusOr<Comparison> CompareWithProblem(const Problem& problem,
                                              Inputs inputs,
                                              const TensorRef& actual,
                                              const CompareOptions& options,
                                              ThreadPool* pool,
                                              std::span<const Port> ports) {
  NPUREF_RETURN_IF_ERROR(
      CheckOutputShape(problem.outputs()[0].shape(), actual.layout));
  NPUREF_ASSIGN_OR_RETURN(
      const std::optional<Derivation> derivation,
      problem.Derive(inputs, {.part = WholeOf(actual.layout)}));
  const auto compute = [&]() -> absl::StatusOr<Tensor> {
    NPUREF_ASSIGN_OR_RETURN(std::vector<Tensor> outputs,
                            problem.Run(inputs, pool));
    return std::move(outputs[0]);
  };
  CaseContext context;
  for (size_t port = 0; port < ports.size(); ++port) {
    if (inputs[port])
      context.inputs.push_back(
          {.name = std::string(ports[port].name), .tensor = *inputs[port]});
  }
  return JudgeWithoutGolden(derivation ? &*derivation : nullptr, compute,
                            actual, options, pool, context);
}

absl::StatusOr<Comparison> CompareWithOperator(
    std::string_view op, const std::map<std::string, TensorRef>& inputs,
    std::string_view options, const TensorRef& actual, ThreadPool* pool) {
  const auto has_one_result = [](const Operator& entry) {
    return entry.spread != Operator::Spread::kStackedRanks;
  };
  NPUREF_ASSIGN_OR_RETURN(const Operator* entry,
                          FindOperator(op, has_one_result));
  NPUREF_ASSIGN_OR_RETURN(const JsonField json,
                          ParseOptionsOf(*entry, options, kCompareKeys));
  NPUREF_ASSIGN_OR_RETURN(const CompareOptions compare,
                          ReadCompareOptions(json));
  std::vector<TensorRef> operands;
  for (const Port& port : entry->inputs) {
    const auto given = inputs.find(std::string(port.name));
    if (given != inputs.end() && !port.optional)
      operands.push_back(given->second);
  }
  const std::string place = OperandsText(operands);
  NPUREF_ASSIGN_OR_RETURN(
      const NamedCall call,
      Within(place, NamedCall::Bind(*entry, inputs, json,
                                    {{.type = actual.layout.type()}})));
  NPUREF_ASSIGN_OR_RETURN(
      Comparison result,
      Within(place, CompareWithProblem(*call.problem, call.inputs, actual,
                                       compare, pool, entry->inputs)));
  const Warnings& idle = call.warnings;
  result.warnings.insert(result.warnings.end(), idle.begin(), idle.end());
  return result;
}

absl::StatusOr<CompareOptions> ReadCompareOptions(const JsonField& options) {
  CompareOptions read;
  options["rule"].Read(read.rule);
  options["metrics"].Read(read.metrics);
  NPUREF_RETURN_IF_ERROR(options.status());
  return read;
}

}  // namespace npuref
