#include "npuref/golden/cases/exact_budget.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/kernels/gemm.h"
#include "npuref/ops/gemm/unit.h"
#include "npuref/ops/packed_scale.h"
#include "npuref/verdict/element.h"

namespace npuref {
namespace {

int64_t PlaceOf(const Shape& coordinate) {
  return std::accumulate(coordinate.begin(), coordinate.end(), int64_t{0});
}

// A scale of an integer type is packed, and holds a float32's bits.
double StoredScale(const ExactInput& input, float scale) {
  if (IsFloat(*input.tensor->type)) return scale;
  return static_cast<double>(PackScale(scale));
}

// 1 or 2.
ValueFormula NarrowScales(const ExactInput& input) {
  const double scales[] = {StoredScale(input, 1), StoredScale(input, 2)};
  return [one = scales[0], two = scales[1]](Shape at, ElementWords& words) {
    return words.At(at) % 2 == 0 ? one : two;
  };
}

// From 1/4 to 2, and never the same as a neighbour.
ValueFormula WideScales(const ExactInput& input) {
  const std::vector<double> scales = {
      StoredScale(input, 0.25), StoredScale(input, 0.5), StoredScale(input, 1),
      StoredScale(input, 2)};
  return [scales](Shape at, ElementWords& words) {
    return scales[words.At(at) % 2 * 2 + PlaceOf(at) % 2];
  };
}

}  // namespace

int64_t WholeNumbersIn(DataType type) {
  const DefaultFloatMode float_mode;
  if (!IsFloat(type)) return (int64_t{1} << (std::min(Bits(type), 32) - 1)) - 1;
  const auto holds = [type](int64_t number) {
    const auto value = static_cast<double>(number);
    return RoundedTo(type, value) == value;
  };
  int64_t most = 1;
  while (most < 1 << 24 && holds(2 * most - 1) && holds(2 * most)) most *= 2;
  return most;
}

double SignedValue(uint32_t word, int64_t most, int64_t place) {
  int64_t size = 1;
  if (most >= 2) {
    const int64_t smallest = 1 + place % 2;
    size = smallest + 2 * (word / 2 % ((most - smallest) / 2 + 1));
  }
  return static_cast<double>(word % 2 == 0 ? size : -size);
}

void SumLimit::NarrowTo(DataType type, std::string_view role) {
  if (WholeNumbersIn(type) >= most) return;
  most = WholeNumbersIn(type);
  holder = absl::StrCat(Name(type), ", ", role, ",");
}

absl::Status SumLimit::NarrowToUnit(DataType factors, std::string_view unit) {
  NPUREF_ASSIGN_OR_RETURN(const Unit named, ParseUnit(unit, factors));
  if (!IsFloat(factors)) return absl::OkStatus();
  int bits = Bits(factors) <= 8 ? 13 : 23;
  if (named.kind == Unit::kBlockFused)
    bits = std::min({bits, named.align, named.result});
  if (int64_t{1} << bits >= most) return absl::OkStatus();
  most = int64_t{1} << bits;
  holder = absl::StrCat("the ", bits, "-bit accumulator for ", Name(factors));
  return absl::OkStatus();
}

absl::Status SumLimit::TooSmallFor(int64_t count) const {
  return Invalid("no inputs give exact sums of ", count, " terms: ", holder,
                 " leaves room for whole numbers up to ", most,
                 " only. Use a wider type there, or fewer terms");
}

absl::StatusOr<ExactInput> ExactInput::Of(CaseTensor& tensor,
                                          Warnings& warnings) {
  const std::string name = "input " + Quoted(tensor.name);
  if (!tensor.IsRandom())
    return Invalid(name, " has values of its own, and exact sums draw theirs");
  if (!IsFloat(*tensor.type) && !IsInteger(*tensor.type))
    return Invalid(name, " is ", Name(*tensor.type), ", which is not summed");
  if (tensor.formula) return Invalid(name, " enters the sums in two places");
  if (tensor.field["range"] || tensor.field["distribution"]) {
    warnings.push_back(absl::StrCat(
        name,
        " is drawn for exact sums, and not by its range or distribution"));
  }
  // It marks the input as taken, until its own formula is known.
  tensor.formula = [](const Shape&, ElementWords&) { return 0.0; };
  return ExactInput{.tensor = &tensor, .most = WholeNumbersIn(*tensor.type)};
}

SumLimit ExactBudget::Settle() const {
  SumLimit left = limit;
  // The addends together get a sixteenth.
  const int64_t share =
      limit.most / 16 / std::max<int64_t>(std::ssize(addends), 1);
  int64_t added = 0;
  for (const ExactInput& addend : addends) {
    const int64_t most = std::clamp<int64_t>(share, 1, addend.most);
    addend.tensor->formula = [most](Shape at, ElementWords& words) {
      return SignedValue(words.At(at), most, PlaceOf(at));
    };
    added += most;
  }
  // A power of two is free, unless terms with different ones are added.
  const bool outer_are_free = addends.empty() && output_has_range;
  for (const ExactInput& scale : outer_scales) {
    scale.tensor->formula =
        outer_are_free ? WideScales(scale) : NarrowScales(scale);
    if (!outer_are_free) left.most /= 2;
  }
  left.most = std::max<int64_t>(left.most / other_factor - added, 0);
  for (const ExactInput& scale : inner_scales) {
    scale.tensor->formula = NarrowScales(scale);
    left.most /= 2;
  }
  return left;
}

}  // namespace npuref
