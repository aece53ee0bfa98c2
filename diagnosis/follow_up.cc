#include "npuref/diagnosis/follow_up.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "nlohmann/json.hpp"

namespace npuref {
namespace {

// A misread operand spoils whole sums. Small or scattered errors have other
// causes.
bool LooksMisread(const Evidence& evidence) {
  double errors = 0;
  double values = 0;
  for (const Element& element : evidence.more_wrong) {
    errors += std::fabs(element.actual - element.golden);
    values += std::fabs(element.golden);
  }
  const Comparison& result = evidence.findings->comparison;
  return 16 * errors > values && 16 * result.mismatches > result.elements;
}

// Returns whether the operand could be given tracers.
bool AddTracers(const Evidence& evidence, Side side, Json& spec) {
  const SumModel& model = *evidence.model;
  const SourceInput& input = evidence.inputs[static_cast<size_t>(side)];
  const auto has_offset = [&](const Source& source) {
    return source.kind == Source::kOffset && source.side == side;
  };
  // It takes a tracer for k = 0, and one for each binary digit of k.
  const int64_t needed =
      std::bit_width(static_cast<uint64_t>(model.depth() - 1)) + 1;
  if (!input.IsKnown() || model.LineCount(side) < needed ||
      std::ranges::any_of(model.sources(), has_offset))
    return false;
  const InputCoordinates line =
      input.CoordinatesFor(model.PlaceOf(evidence.more_wrong[0].coordinate));
  const bool k_is_last = line.At(0).back() != line.At(1).back();
  for (Json& tensor : spec["inputs"]) {
    if (!tensor.is_object() || tensor["name"] != input.name()) continue;
    for (const char* key : {"file", "values", "stored", "range"})
      tensor.erase(key);
    tensor.update(
        {{"dtype", Name(input.layout().type())},
         {"shape", ToJson(input.layout().shape())},
         {"distribution", k_is_last ? "tracer_rows" : "tracer_columns"}});
    return true;
  }
  return false;
}

}  // namespace

std::string FollowUpCase(const Evidence& evidence, const Json& spec) {
  // The tracer distributions fill all lines of an operand that has fewer.
  constexpr int64_t kLeastMixedLines = 40;
  if (!evidence.model || !evidence.derivation().IsMatrixProduct() ||
      evidence.model->depth() < 2 || !LooksMisread(evidence))
    return "";
  const SumModel& model = *evidence.model;
  Json follow_up = spec;
  follow_up.erase("exact_sums");
  // An operand that is all tracers hides its own faults. With room for only
  // one, the larger operand is the suspect.
  const bool has_fewer_columns =
      model.LineCount(Side::kB) < model.LineCount(Side::kA);
  const Side smaller = has_fewer_columns ? Side::kB : Side::kA;
  const bool has_tracers = AddTracers(evidence, smaller, follow_up);
  if (!has_tracers || model.LineCount(smaller) >= kLeastMixedLines)
    AddTracers(evidence, Opposite(smaller), follow_up);
  return follow_up["inputs"] != spec["inputs"] ? CompactJsonText(follow_up)
                                               : "";
}

}  // namespace npuref
