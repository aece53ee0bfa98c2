#include "npuref/diagnosis/diagnose.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "npuref/base/data_type.h"
#include "npuref/base/float_mode.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/diagnosis/hypotheses.h"
#include "npuref/diagnosis/pattern.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/storage.h"
#include "npuref/layout/tensor.h"
#include "npuref/layout/views.h"
#include "npuref/verdict/blindness.h"

namespace npuref {
namespace {

constexpr Hypothesis kOfAnySize[] = {
    OtherC0,        TransposedResult, OtherFormat,  OtherType,
    ConvertedTwice, RowPitch,         ShiftedBuffer};

// Before those: a swap of two ranks can look like a shift.
constexpr Hypothesis kFirst[] = {SwappedRanks};
constexpr Hypothesis kLater[] = {WrongReduce, WrongBias,      OtherRounding,
                                 Overflow,    MisreadInputs,  UnwrittenTiles,
                                 DroppedTail, NarrowedInputs, ConstantFactor,
                                 PaddingRead, SpoiltTail,     MisplacedValues};

std::optional<Cause> FindCause(const Evidence& evidence) {
  if (evidence.wrong.empty() || Info(evidence.type()).kind == TypeKind::kOpaque)
    return std::nullopt;
  BestCause best;
  const auto test = [&](std::span<const Hypothesis> hypotheses) {
    for (const Hypothesis hypothesis : hypotheses) {
      if (!best.cause() || best.cause()->share < 0.95)
        hypothesis(evidence, best);
    }
  };
  if (evidence.findings != nullptr) test(kFirst);
  test(kOfAnySize);
  if (evidence.findings != nullptr) test(kLater);
  return best.cause();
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
  NPUREF_ASSIGN_OR_RETURN(const Evidence evidence,
                          Evidence::Make(expectation, actual, nullptr, ranks));
  const std::string problem(TensorRef{layout, actual}.Check().message());
  std::optional<Cause> cause = FindCause(evidence);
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
                                            ThreadPool* pool) {
  const DefaultFloatMode float_mode;
  const Layout& layout = expectation.golden.layout;
  if (std::ssize(actual) != layout.byte_size() && IsWholeTensor(layout))
    return DiagnoseSize(expectation, actual, ranks);
  NPUREF_ASSIGN_OR_RETURN(Findings findings,
                          Judge(expectation, actual, with_metrics, pool));
  Comparison& result = findings.comparison;
  NPUREF_RETURN_IF_ERROR(AssessSight(expectation, findings, pool));
  if (result.passed || result.mismatches == 0) return std::move(result);
  result.pattern = DescribePattern(layout, findings.failed, ranks);
  NPUREF_ASSIGN_OR_RETURN(
      const Evidence evidence,
      Evidence::Make(expectation, actual, &findings, ranks));
  result.cause = FindCause(evidence);
  if (with_map) result.map = MapErrors(layout, findings);
  return std::move(result);
}

}  // namespace npuref
