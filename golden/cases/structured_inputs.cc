#include "npuref/golden/cases/structured_inputs.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/golden/cases/bound_case.h"
#include "npuref/ops/packed_scale.h"

namespace npuref {
namespace {

// From 0 up to, but not including, 1.
double ShareOfWord(uint32_t word) { return (word >> 8) * 0x1p-24; }

ValueFormula PackedScales(Range range) {
  return [range](Shape at, ElementWords& words) {
    const auto scale = static_cast<float>(
        range.low + (range.high - range.low) * ShareOfWord(words.At(at)));
    return static_cast<double>(PackScale(scale));
  };
}

// Each end lies within half a group of where equal groups would have it, and
// the last covers all rows.
ValueFormula RandomGroups(const GroupList& list, int64_t count) {
  return [list, count](Shape at, ElementWords& words) {
    const auto end_of = [&](int64_t group) -> int64_t {
      if (group < 0 || group == count - 1) return group < 0 ? 0 : list.rows;
      Shape place(at.size(), 0);
      place[0] = group;
      const double groups_so_far =
          static_cast<double>(group) + 0.5 + ShareOfWord(words.At(place));
      return static_cast<int64_t>(static_cast<double>(list.rows) *
                                  groups_so_far / static_cast<double>(count));
    };
    if (list.kind == GroupListKind::kPairs && at[1] == 0)
      return static_cast<double>(at[0] % list.experts);
    return static_cast<double>(
        end_of(at[0]) -
        (list.kind == GroupListKind::kEnds ? 0 : end_of(at[0] - 1)));
  };
}

}  // namespace

absl::Status DrawStructuredInputs(Case& spec, const Operator* op,
                                  Warnings& warnings) {
  const auto may_be_structured = [](const CaseTensor& input) {
    return input.IsRandom() && IsInteger(*input.type) &&
           Bits(*input.type) >= 32;
  };
  if (op == nullptr || std::ranges::none_of(spec.inputs, may_be_structured))
    return absl::OkStatus();
  NPUREF_ASSIGN_OR_RETURN(const BoundCase bound, BoundCase::Of(spec));
  const std::optional<GroupListInput> groups = bound.problem->group_list();
  const std::optional<ProductForm> form = bound.problem->product();
  for (size_t i = 0; i < spec.inputs.size(); ++i) {
    CaseTensor& input = spec.inputs[i];
    if (!may_be_structured(input)) continue;
    if (groups && groups->port == bound.ports[i]) {
      input.formula = RandomGroups(groups->list, (*input.shape)[0]);
      if (input.range)
        warnings.push_back(absl::StrCat("the range of ", Quoted(input.name),
                                        " is ignored, since it lists groups"));
    }
    const bool is_scale =
        form && form->inputs[bound.ports[i]] == ProductInput::kScale;
    if (!is_scale || !IsPackedScale(*input.type) || spec.exact_sums) continue;
    if (op->IsVendors()) {
      input.formula =
          PackedScales(input.range.value_or(Range{.low = 0.01, .high = 1}));
    } else {
      warnings.push_back(absl::StrCat(
          "input ", Quoted(input.name),
          " is a packed scale of random bits, which makes many outputs "
          "infinite: give it values, or use QuantBatchMatmulV3"));
    }
  }
  return absl::OkStatus();
}

}  // namespace npuref
