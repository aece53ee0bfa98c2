#include "npuref/verdict/identify.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <variant>

#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/layout/binding.h"
#include "npuref/ops/gemm/product.h"
#include "npuref/ops/gemm/unit_presets.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/verdict/element.h"
#include "npuref/verdict/reference.h"

namespace npuref {
namespace {

std::vector<std::string> CandidateUnits() {
  std::vector<std::string> units = {"fp32", "exact"};
  for (const std::string_view suffix : {"", ",sum=float16"}) {
    for (const std::string_view name : UnitPresetNames())
      units.push_back(absl::StrCat(name, suffix));
  }
  return units;
}

bool HasSameBits(DataType type, Bytes a, int64_t in_a, Bytes b, int64_t in_b) {
  return ElementBytes(type, a, in_a) == ElementBytes(type, b, in_b) ||
         (std::isnan(ElementNumber(type, a, in_a)) &&
          std::isnan(ElementNumber(type, b, in_b)));
}

// A wrong unit nearly always shows in the first few sums, which cost little.
absl::StatusOr<bool> ReproducesCorner(const Contraction& products,
                                      const TensorRef& actual) {
  constexpr int64_t kSide = 32;
  Slice corner = products.box;
  for (int axis = 0; axis < corner.shape.size(); ++axis) {
    const bool is_batch = axis + 2 < corner.shape.size();
    corner.shape[axis] = std::min(corner.shape[axis], is_batch ? 1 : kSide);
  }
  NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                          Layout::Make(products.out_type, corner.shape));
  NPUREF_ASSIGN_OR_RETURN(Tensor sums, Tensor::Allocate(layout));
  NPUREF_RETURN_IF_ERROR(RunProduct(products.Restricted(corner), layout,
                                    sums.bytes().data(), nullptr));
  for (int64_t i = 0; i < ElementCount(corner.shape); ++i) {
    Shape place = Unravel(i, corner.shape);
    for (int axis = 0; axis < place.size(); ++axis)
      place[axis] += corner.offset[axis];
    const int64_t index =
        Ravel(products.CoordinateOf(place), actual.layout.shape());
    if (!HasSameBits(products.out_type, sums.bytes(), i, actual.bytes, index))
      return false;
  }
  return true;
}

absl::StatusOr<bool> Reproduces(const Contraction& products,
                                const TensorRef& actual, ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(const bool starts_alike,
                          ReproducesCorner(products, actual));
  if (!starts_alike) return false;
  NPUREF_ASSIGN_OR_RETURN(const Tensor result, ResultOf(products, pool));
  if (AsText(result.bytes()) == AsText(actual.bytes)) return true;
  for (int64_t i = 0; i < ElementCount(actual.layout.shape()); ++i) {
    if (!HasSameBits(products.out_type, result.bytes(), i, actual.bytes, i))
      return false;
  }
  return true;
}

}  // namespace

std::string WhyUnitsCannotBeTried(const Derivation* derivation) {
  if (derivation == nullptr || !derivation->SumsFloats())
    return "that needs the inputs of one product of floats";
  const Contraction& products = *derivation->products;
  if (products.cuts.ranks * products.cuts.repeats > 1)
    return "this output is summed over ranks, so compare their partial sums";
  // Units that take one k at a time leave the padding channels out of K.
  const auto* patches = std::get_if<Patches>(&products.a.source);
  if (patches != nullptr &&
      products.arithmetic.unit.kind != Unit::kBlockFused &&
      patches->geometry().channel_block ==
          patches->geometry().group_channels() &&
      patches->geometry().channel_block % DefaultC0(products.a.type()) != 0)
    return "this convolution has fewer channels than C0, so first give it any "
           "block-fused unit, such as h100";
  return "";
}

absl::StatusOr<std::vector<std::string>> UnitsThatReproduce(
    const Contraction& products, const TensorRef& actual, ThreadPool* pool) {
  // Many presets are the same unit for a given type.
  struct Trial {
    Unit unit;
    int operand_bits;
    bool reproduces;
  };
  std::vector<Trial> trials;
  std::vector<std::string> units;
  for (const std::string& name : CandidateUnits()) {
    const absl::StatusOr<Contraction> candidate = ByNamedUnit(products, name);
    if (!candidate.ok()) continue;  // It is not for these types.
    const Arithmetic& arithmetic = candidate->arithmetic;
    auto trial = std::ranges::find_if(trials, [&](const Trial& earlier) {
      return earlier.unit == arithmetic.unit &&
             earlier.operand_bits == arithmetic.a.fraction_bits;
    });
    if (trial == trials.end()) {
      NPUREF_ASSIGN_OR_RETURN(const bool reproduces,
                              Reproduces(*candidate, actual, pool));
      trial = trials.insert(trial, {.unit = arithmetic.unit,
                                    .operand_bits = arithmetic.a.fraction_bits,
                                    .reproduces = reproduces});
    }
    if (trial->reproduces) units.push_back(name);
  }
  return units;
}

}  // namespace npuref
