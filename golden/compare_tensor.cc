// The comparisons of one tensor in memory: with a golden, or with its inputs.

#include "npuref/golden/compare_tensor.h"

#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/diagnosis/diagnose.h"
#include "npuref/layout/layout_internals.h"
#include "npuref/verdict/blindness.h"
#include "npuref/verdict/derivation.h"
#include "npuref/verdict/judge.h"
#include "npuref/verdict/residual/residual.h"
#include "npuref/verdict/rule.h"

namespace npuref {
namespace {

absl::StatusOr<Derivation> WholeDerivation(const Computation& computation,
                                           const Layout& output) {
  return Derivation::Of(computation,
                        {.type = output.type(), .shape = output.shape()});
}

// `derivation` may be null.
absl::StatusOr<Expectation> ExpectationOf(const TensorRef& golden,
                                          const Derivation* derivation,
                                          const CompareOptions& options) {
  Expectation expectation = {.golden = golden,
                             .rule = DefaultRule(derivation),
                             .rule_is_default = options.rule.empty(),
                             .derivation = derivation};
  if (!options.rule.empty()) {
    NPUREF_ASSIGN_OR_RETURN(expectation.rule, Rule::Parse(options.rule));
  }
  return expectation;
}

// As "float16 [2, 3] and float16 [3, 4]".
std::string OperandsText(const Computation& computation) {
  return absl::StrJoin(computation.operands, " and ",
                       [](std::string* text, const TensorRef& operand) {
                         absl::StrAppend(text, Name(operand.layout.type()), " ",
                                         ToString(operand.layout.shape()));
                       });
}

absl::StatusOr<Derivation> CheckedDerivation(const Computation& computation,
                                             const Layout& actual) {
  NPUREF_ASSIGN_OR_RETURN(const Shape shape, computation.ResultShape());
  if (shape != actual.shape()) {
    return Invalid("they give ", ToString(shape), ", but the output is ",
                   ToString(actual.shape()));
  }
  return WholeDerivation(computation, actual);
}

// The tensor itself if it is stored as `layout` says already.
absl::StatusOr<Tensor> StoredAs(Tensor tensor, const Layout& layout,
                                ThreadPool* pool) {
  if (LayoutInternals::IsRowMajor(tensor.layout()) &&
      LayoutInternals::IsRowMajor(layout))
    return tensor;
  return Tensor::Copy(tensor.ref(), layout, {}, pool);
}

}  // namespace

absl::StatusOr<Comparison> UnlessBlind(absl::StatusOr<Comparison> result) {
  if (result.ok()) NPUREF_RETURN_IF_ERROR(RefuseBlindPass({&*result, 1}));
  return result;
}

absl::StatusOr<Comparison> CompareOneOfMany(const TensorRef& golden,
                                            Bytes actual,
                                            const CompareOptions& options,
                                            ThreadPool* pool) {
  std::optional<Derivation> derivation;
  if (options.computation) {
    NPUREF_ASSIGN_OR_RETURN(
        derivation, WholeDerivation(*options.computation, golden.layout));
  }
  NPUREF_ASSIGN_OR_RETURN(
      const Expectation expectation,
      ExpectationOf(golden, derivation ? &*derivation : nullptr, options));
  return JudgeAndDiagnose(expectation, actual, {}, options.metrics,
                          options.error_map, pool);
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
  const Layout& layout = actual.layout;
  NPUREF_RETURN_IF_ERROR(Within("the output", actual.Check()));
  NPUREF_ASSIGN_OR_RETURN(const Derivation derivation,
                          Within("operands " + OperandsText(computation),
                                 CheckedDerivation(computation, layout)));
  NPUREF_ASSIGN_OR_RETURN(Expectation expectation,
                          ExpectationOf(actual, &derivation, options));
  std::optional<Tensor> golden;
  ResidualFindings residual;
  if (expectation.rule.kind == Rule::kResidual && derivation.MayRound()) {
    // The rule computes the true output anyway, and that serves as the golden.
    const Contraction& products = *derivation.products;
    NPUREF_ASSIGN_OR_RETURN(const Layout own,
                            products.OutputLayout(layout.type()));
    NPUREF_ASSIGN_OR_RETURN(golden, Tensor::Allocate(own));
    NPUREF_ASSIGN_OR_RETURN(
        residual,
        JudgeResidual(products, actual, golden->bytes().data(), pool));
    expectation.residual = &residual;
  } else {
    NPUREF_ASSIGN_OR_RETURN(golden, computation.Run(layout.type(), pool));
  }
  NPUREF_ASSIGN_OR_RETURN(golden, StoredAs(*std::move(golden), layout, pool));
  expectation.golden.bytes = golden->bytes();
  return UnlessBlind(JudgeAndDiagnose(
      expectation, actual.bytes, {}, options.metrics, options.error_map, pool));
}

}  // namespace npuref
