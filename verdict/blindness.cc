#include "npuref/verdict/blindness.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/data_type.h"
#include "npuref/base/float_mode.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/layout/tensor.h"
#include "npuref/verdict/element.h"
#include "npuref/verdict/residual/residual.h"
#include "npuref/verdict/rule.h"
#include "npuref/verdict/terms.h"

namespace npuref {
namespace {

// So many elements are tried, evenly spread over the tensor.
constexpr int64_t kTrials = 16;

Shape TrialCoordinate(const Layout& layout, int64_t trial) {
  const int64_t elements = ElementCount(layout.shape());
  return Unravel((2 * trial + 1) * elements / (2 * kTrials), layout.shape());
}

// The product of middle size among those that are not zero, or 0.
double TypicalProduct(const Terms& terms) {
  std::vector<double> products;
  for (int64_t k = 0; k < terms.size(); ++k) {
    if (const double product = terms.a[k] * terms.b[k];
        product != 0 && std::isfinite(product))
      products.push_back(product);
  }
  if (products.empty()) return 0;
  const auto middle = products.begin() + std::ssize(products) / 2;
  std::ranges::nth_element(products, middle, {},
                           [](double product) { return std::fabs(product); });
  return *middle;
}

// A warning if a rule of single elements would pass a sum that lacks one
// product of typical size.
std::optional<std::string> WarnIfRuleMissesDroppedProduct(
    const Expectation& expectation) {
  const Layout& layout = expectation.golden.layout;
  const Derivation& derivation = *expectation.derivation;
  const Rule& rule = expectation.rule;
  const std::string blind = absl::StrCat("rule ", rule.ToString(),
                                         " could not see one dropped product");
  if (rule.Share() * static_cast<double>(ElementCount(layout.shape())) >= 1)
    return blind + ": it lets some elements be wrong";
  if (rule.kind == Rule::kRatio || rule.kind == Rule::kCannRatio)
    return std::nullopt;
  const TermReader reader(derivation);
  int trials = 0;
  int missed = 0;
  for (int64_t trial = 0; trial < kTrials; ++trial) {
    const Shape at = TrialCoordinate(layout, trial);
    const Terms terms = reader.At(at);
    const double sum = terms.Sum();
    const double product = TypicalProduct(terms);
    // An activation hides a product from every rule.
    if (!std::isfinite(sum) ||
        reader.Scaled(at, sum) == reader.Scaled(at, sum - product))
      continue;
    const auto output = [&](double value) {
      return reader.Output(at, value, layout.type(), derivation.cast);
    };
    const double error = rule.NeedsComputation()
                             ? reader.Error(terms, rule.kind == Rule::kBound)
                             : 0;
    const auto [low, high] =
        std::minmax({output(sum - error), output(sum + error)});
    const double dropped = output(sum - product);
    const bool passes = (dropped >= low && dropped <= high) ||
                        rule.Accepts(layout.type(), dropped, output(sum));
    ++trials;
    missed += passes ? 1 : 0;
  }
  if (2 * missed <= trials) return std::nullopt;
  return absl::StrCat(
      blind, " of typical size, in ", missed, " of ", trials, " trials",
      rule.NeedsComputation() ? "; try rule residual, or exact sums" : "");
}

enum class Content : uint8_t { kZeros, kZerosAndNan, kNumbers };

double NumberAt(const TensorRef& tensor, const Shape& coordinate) {
  return ElementNumber(tensor.layout.type(), tensor.bytes,
                       *tensor.layout.Offset(coordinate));
}

// It usually stops at the first element.
absl::StatusOr<Content> ContentOf(const TensorRef& golden, ThreadPool* pool) {
  const DataType type = golden.layout.type();
  if (Info(type).kind == TypeKind::kOpaque) {
    const bool zeros = std::ranges::all_of(
        golden.bytes, [](std::byte byte) { return byte == std::byte{0}; });
    return zeros ? Content::kZeros : Content::kNumbers;
  }
  const auto is_number = [](double value) { return std::fabs(value) > 0; };
  for (int64_t trial = 0; trial < kTrials; ++trial) {
    if (is_number(NumberAt(golden, TrialCoordinate(golden.layout, trial))))
      return Content::kNumbers;
  }
  NPUREF_ASSIGN_OR_RETURN(const Tensor plain, ToPlain(golden, type, pool));
  const int64_t count = ElementCount(golden.layout.shape());
  Content content = Content::kZeros;
  double numbers[kNumberChunk];
  for (int64_t first = 0; first < count; first += kNumberChunk) {
    const int64_t size = std::min(kNumberChunk, count - first);
    ElementNumbers(type, plain.bytes(), first, size, numbers);
    for (int64_t i = 0; i < size; ++i) {
      if (is_number(numbers[i])) return Content::kNumbers;
      if (std::isnan(numbers[i])) content = Content::kZerosAndNan;
    }
  }
  return content;
}

// Whether a few elements show that a rule with tolerances would fail zeros, and
// so the negated golden.
bool ClearlyFailsZeros(const Expectation& expectation) {
  const TensorRef& golden = expectation.golden;
  double failing = 0;
  for (int64_t trial = 0; trial < kTrials; ++trial) {
    const double value =
        NumberAt(golden, TrialCoordinate(golden.layout, trial));
    const bool passes =
        std::isfinite(value) &&
        expectation.rule.Accepts(golden.layout.type(), 0, value);
    failing += passes ? 0 : 1;
  }
  return failing > kTrials * std::min(2 * expectation.rule.Share(), 0.9);
}

// Whether the rule fails zeros and the negated golden, without trying them.
bool ClearlySees(const Expectation& expectation, const Findings& findings) {
  if (findings.sensitivity) return findings.sensitivity->sees_gross_faults;
  const Rule& rule = expectation.rule;
  // The other rules that derive their limits have a warning of their own.
  return rule.kind == Rule::kExact || rule.NeedsComputation() ||
         ClearlyFailsZeros(expectation);
}

// The golden times 0 or -1. NaN times 0 is 0 here.
absl::StatusOr<Tensor> Spoilt(const TensorRef& golden, bool negated,
                              ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(Tensor plain,
                          ToPlain(golden, DataType::kFloat32, pool));
  auto* values = reinterpret_cast<float*>(plain.bytes().data());
  for (int64_t i = 0; i < ElementCount(golden.layout.shape()); ++i)
    values[i] = negated ? -values[i] : 0;
  return Tensor::Copy(plain.ref(), golden.layout, {}, pool);
}

// "zeros" or "the negated golden" if the rule passes that, or else nothing.
absl::StatusOr<std::string_view> GrossFaultThatPasses(Expectation expectation,
                                                      ThreadPool* pool) {
  expectation.residual = nullptr;
  expectation.identify = false;
  for (const bool negated : {false, true}) {
    // An integer may be its own negation, once it has wrapped.
    if (negated && !IsFloat(expectation.golden.layout.type())) break;
    NPUREF_ASSIGN_OR_RETURN(const Tensor fault,
                            Spoilt(expectation.golden, negated, pool));
    NPUREF_ASSIGN_OR_RETURN(
        const Findings findings,
        Judge(expectation, fault.bytes(), /*with_metrics=*/false, pool));
    if (findings.comparison.passed)
      return negated ? "the negated golden" : "zeros";
  }
  return "";
}

// Why a pass says nothing, and what to do. Empty if it says something.
absl::StatusOr<std::string> WhyBlind(const Expectation& expectation,
                                     const Findings& findings, Content content,
                                     ThreadPool* pool) {
  const Rule& rule = expectation.rule;
  if (content == Content::kNumbers && ClearlySees(expectation, findings))
    return "";
  NPUREF_ASSIGN_OR_RETURN(const std::string_view fault,
                          GrossFaultThatPasses(expectation, pool));
  if (fault.empty()) return "";
  if (content == Content::kZerosAndNan) {
    return "the golden holds no number but NaN, so that a pass says nothing: "
           "use inputs that give finite results, or state the rule";
  }
  return absl::StrCat(
      "rule ", rule.ToString(), " would also pass ", fault,
      ", so that a pass says nothing",
      findings.sensitivity
          ? ": these sums are no larger than a correct device's errors. Use "
            "exact sums, name the device's unit, or state the rule"
          : "");
}

}  // namespace

absl::Status AssessSight(Expectation expectation, Findings& findings,
                         ThreadPool* pool) {
  const DefaultFloatMode float_mode;
  NPUREF_ASSIGN_OR_RETURN(expectation.rule, RuleInForce(expectation));
  Comparison& result = findings.comparison;
  if (result.elements == 0) return absl::OkStatus();
  const Derivation* derivation = expectation.derivation;
  const Rule::Kind rule = expectation.rule.kind;
  const bool sees_residual = rule == Rule::kResidual && derivation->MayRound();
  if (derivation != nullptr && derivation->products && !sees_residual) {
    if (std::optional<std::string> warning =
            WarnIfRuleMissesDroppedProduct(expectation))
      result.warnings.push_back(*std::move(warning));
  }
  if (!result.passed) return absl::OkStatus();

  NPUREF_ASSIGN_OR_RETURN(const Content content,
                          ContentOf(expectation.golden, pool));
  if (content == Content::kZeros) {
    result.warnings.emplace_back(
        "the golden is all zeros, so a device that computes nothing may pass");
    return absl::OkStatus();
  }
  if (sees_residual && expectation.residual != nullptr) {
    findings.sensitivity = expectation.residual->sensitivity;
  } else if (sees_residual && !findings.sensitivity) {
    NPUREF_ASSIGN_OR_RETURN(
        findings.sensitivity,
        SensitivityOf(*derivation->products, expectation.golden));
  }
  NPUREF_ASSIGN_OR_RETURN(std::string why_blind,
                          WhyBlind(expectation, findings, content, pool));
  if (!why_blind.empty()) {
    result.warnings.push_back(std::move(why_blind));
    result.blind = expectation.rule_is_default;
  } else if (sees_residual) {
    result.sensitivity = findings.sensitivity->text;
    if (findings.sensitivity->misses_lost_k) {
      result.warnings.emplace_back(
          "rule residual could not see one lost k of typical size here; exact "
          "sums would");
    }
  } else if (rule == Rule::kExact || rule == Rule::kResidual) {
    result.sensitivity = "would catch any change of a value";
  }
  return absl::OkStatus();
}

absl::Status RefuseBlindPass(std::span<const Comparison> results) {
  if (!std::ranges::all_of(results, &Comparison::passed))
    return absl::OkStatus();
  const auto blind = std::ranges::find(results, true, &Comparison::blind);
  if (blind == results.end()) return absl::OkStatus();
  return Invalid(blind->file, blind->file.empty() ? "" : ": ",
                 blind->warnings.back());
}

}  // namespace npuref
