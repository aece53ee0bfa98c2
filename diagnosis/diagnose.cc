#include "npuref/diagnosis/diagnose.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/data_type.h"
#include "npuref/base/float_mode.h"
#include "npuref/base/job.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/diagnosis/follow_up.h"
#include "npuref/diagnosis/hypotheses.h"
#include "npuref/diagnosis/inferred_report.h"
#include "npuref/diagnosis/pattern.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/storage.h"
#include "npuref/layout/tensor.h"
#include "npuref/layout/views.h"
#include "npuref/verdict/blindness.h"
#include "npuref/verdict/element.h"

namespace npuref {
namespace {

// Each list has the causes that say more before those that they also satisfy.
// Two swapped ranks, or other pads, can look like a shift.
constexpr Hypothesis kBeforeLayout[] = {SwappedRanks, OtherWindow};
constexpr Hypothesis kOfLayout[] = {OtherC0,      TransposedResult, OtherFormat,
                                    OtherType,    ConvertedTwice,   RowPitch,
                                    ShiftedBuffer};
constexpr Hypothesis kOfValues[] = {WrongReduce,   MisappliedValues,
                                    OtherRounding, Overflow,
                                    OtherEncoding, UnwrittenTiles};
// These come last. Some read the whole inputs, so where many ranks fail, the
// later ranks go without them.
constexpr Hypothesis kSolvedFor[] = {
    NarrowedInputs, MisreadLineValues, OtherFactor,    MiscountedK,
    PaddingRead,    NarrowAccumulator, MisplacedByMap, StaleAccumulator,
    MisreadOperand, MisplacedAnyhow};
// These can explain errors that are each within their limits.
constexpr Hypothesis kOfSmallErrors[] = {
    MisappliedValues,  NarrowedInputs,   MisreadLineValues, MiscountedK,
    NarrowAccumulator, StaleAccumulator, MisreadOperand};

// A cause that explains this share of the mismatches ends the search.
constexpr double kConclusiveShare = 0.95;
// Fewer mismatches than this may be only the tip of a fault.
constexpr int64_t kFewMismatches = 64;

void TestEach(std::span<const Hypothesis> hypotheses, const Evidence& evidence,
              BestCause& best) {
  if (evidence.wrong.empty() || Info(evidence.type()).kind == TypeKind::kOpaque)
    return;
  for (const Hypothesis hypothesis : hypotheses) {
    LeaveIfStopped();
    if (!best.cause() || best.cause()->share < kConclusiveShare)
      hypothesis(evidence, best);
  }
}

// Marks the elements whose errors are above the root of their mean square.
std::vector<uint8_t> LargerErrors(const Findings& findings) {
  const Layout& layout = findings.want->ref.layout;
  std::vector<uint8_t> marks(ElementCount(layout.shape()));
  const auto for_each_error = [&](const auto& visit) {
    double want[kNumberChunk];
    double got[kNumberChunk];
    for (int64_t first = 0; first < std::ssize(marks); first += kNumberChunk) {
      const int64_t size = std::min(kNumberChunk, std::ssize(marks) - first);
      ElementNumbers(layout.type(), findings.want->ref.bytes, first, size,
                     want);
      ElementNumbers(layout.type(), findings.got->ref.bytes, first, size, got);
      for (int64_t i = 0; i < size; ++i) visit(first + i, got[i] - want[i]);
    }
  };
  double mean_square = 0;
  for_each_error([&](int64_t, double error) {
    mean_square += std::isfinite(error) ? error * error : 0;
  });
  mean_square /= static_cast<double>(marks.size());
  for_each_error([&](int64_t index, double error) {
    marks[index] = error * error > mean_square ? 1 : 0;
  });
  return marks;
}

// Gives a failure of the right size its cause, or else what else there is to
// say.
void Diagnose(const Expectation& expectation, Bytes actual,
              const RankContext& ranks, const CaseContext& context,
              Findings& findings) {
  Comparison& result = findings.comparison;
  BestCause best;
  if (result.mismatches > 0) {
    const Evidence evidence(expectation, actual, &findings, &findings.failed,
                            ranks, context);
    TestEach(kBeforeLayout, evidence, best);
    TestEach(kOfLayout, evidence, best);
    TestEach(kOfValues, evidence, best);
    if (context.solves_for_cause) {
      TestEach(kSolvedFor, evidence, best);
      if (!best.cause() && best.note().empty() && context.spec != nullptr)
        result.follow_up = FollowUpCase(evidence, *context.spec);
    }
  }
  const bool may_lie_below_limits =
      context.solves_for_cause && expectation.rule.kind == Rule::kResidual &&
      expectation.derivation != nullptr && result.special_mismatches == 0 &&
      result.mismatches < kFewMismatches;
  if (!best.cause() && may_lie_below_limits && findings.want && findings.got) {
    const std::vector<uint8_t> marks = LargerErrors(findings);
    best.suspect_ks.clear();
    if (std::ranges::count(marks, 1) > result.mismatches)
      TestEach(kOfSmallErrors,
               Evidence(expectation, actual, &findings, &marks, ranks, context),
               best);
  }
  result.cause = best.cause();
  if (result.cause) result.follow_up.clear();
  // An input that was not recognised has only a usual name, which the case may
  // not have.
  Json detail = DetailOf(result);
  const auto is_operand = [&](const NamedInput& input) {
    return detail["operand"] == input.name;
  };
  if (detail.contains("operand") && !context.inputs.empty() &&
      std::ranges::none_of(context.inputs, is_operand)) {
    detail.erase("operand");
    result.cause->detail = CompactJsonText(detail);
  }
  if (!result.cause && !best.note().empty())
    absl::StrAppend(&result.pattern, "; ", best.note());
}

// The tensors like this one that have so many bytes.
std::string WhatHasSize(const Layout& layout, int64_t bytes) {
  using enum DataType;
  std::vector<std::string> guesses;
  const auto guess = [&](DataType type, const Shape& shape,
                         const Storage& storage) {
    const absl::StatusOr<Layout> other = Layout::Make(type, shape, storage);
    if (other.ok() && other->byte_size() == bytes && guesses.size() < 4)
      guesses.push_back(other->ToString());
  };
  const bool floats = IsFloat(layout.type());
  for (const DataType type :
       {floats ? kFloat16 : kInt16, floats ? kFloat32 : kInt32,
        floats ? kFloat64 : kInt64, kInt8})
    guess(type, layout.shape(), layout.storage());
  guess(layout.type(), layout.shape(),
        {layout.storage().format == "ND" ? "FRACTAL_NZ" : "ND"});
  for (int axis = 0; axis < layout.shape().size() && layout.byte_size() > 0;
       ++axis) {
    Shape shape = layout.shape();
    const double scale =
        static_cast<double>(bytes) / static_cast<double>(layout.byte_size());
    const int64_t padded =
        RoundUp(shape[axis],
                layout.storage().format == "ND" ? 1 : TileShape(layout)[axis]);
    shape[axis] =
        std::llround(std::min(scale * static_cast<double>(padded), 1e15));
    if (bytes > 0) guess(layout.type(), shape, layout.storage());
  }
  return guesses.empty()
             ? ""
             : "; that is the size of " + absl::StrJoin(guesses, ", or of ");
}

absl::StatusOr<Comparison> DiagnoseSize(const Expectation& expectation,
                                        Bytes actual,
                                        const RankContext& ranks) {
  const Layout& layout = expectation.golden.layout;
  NPUREF_RETURN_IF_ERROR(expectation.golden.Check());
  const std::string problem(TensorRef{layout, actual}.Check().message());
  BestCause best;
  const CaseContext no_context;
  TestEach(kOfLayout,
           Evidence(expectation, actual, nullptr, nullptr, ranks, no_context),
           best);
  std::optional<Cause> cause = best.cause();
  if (!cause) return Invalid(problem, WhatHasSize(layout, std::ssize(actual)));
  const int64_t elements = ElementCount(layout.shape());
  return Comparison{.layout = layout.ToString(),
                    .rule = expectation.rule.ToString(),
                    .passed = false,
                    .elements = elements,
                    .differences = elements,
                    .mismatches = elements,
                    .pattern = "the whole tensor: its " + problem,
                    .cause = std::move(cause)};
}

}  // namespace

absl::StatusOr<Comparison> JudgeAndDiagnose(const Expectation& expectation,
                                            Bytes actual,
                                            const RankContext& ranks,
                                            bool with_metrics, bool with_map,
                                            ThreadPool* pool,
                                            const CaseContext& context) {
  const DefaultFloatMode float_mode;
  const Layout& layout = expectation.golden.layout;
  if (std::ssize(actual) != layout.byte_size() && IsWholeTensor(layout))
    return DiagnoseSize(expectation, actual, ranks);
  NPUREF_ASSIGN_OR_RETURN(Findings findings,
                          Judge(expectation, actual, with_metrics, pool));
  Comparison& result = findings.comparison;
  NPUREF_RETURN_IF_ERROR(AssessSight(expectation, findings, pool));
  if (result.passed) return std::move(result);
  if (result.mismatches > 0)
    result.pattern = DescribePattern(layout, findings.failed, ranks);
  if (context.seeks_cause)
    Diagnose(expectation, actual, ranks, context, findings);
  if (with_map && result.mismatches > 0)
    result.map = MapErrors(layout, findings);
  return std::move(result);
}

}  // namespace npuref
