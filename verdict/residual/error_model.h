// How far a correct device's sum of products may lie from the true sum.
// docs/verdicts.md states the assumptions, and derives each formula.

#ifndef NPUREF_VERDICT_RESIDUAL_ERROR_MODEL_H_
#define NPUREF_VERDICT_RESIDUAL_ERROR_MODEL_H_

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>

#include "npuref/ops/gemm/contraction.h"
#include "npuref/verdict/residual/type_rounding.h"

namespace npuref {

// The chance that one of the rule's four tests fails a correct tensor.
inline constexpr double kChanceOfEachTest = 1e-7;

// A unit aligns products by their encoded exponents. So a factor's weight is
// its size, where a subnormal counts as `least`, the smallest normal value.
template <typename T>
T WeightOf(T factor, T least) {
  return factor == 0 ? 0 : std::max(std::fabs(factor), least);
}

// The last place of the narrowest accumulator that a correct unit has for such
// products, relative to its value. 0 for integers, whose sums are exact.
float AccumulatorStep(const Contraction& contraction);

// What is known of one true sum, besides its value.
struct SumFacts {
  float sum;
  // The size of the bias that it starts from.
  float start;
  // The largest size that it has on the way, in the order of k.
  float peak;
  // The sizes of the ranks' partial sums, added up.
  float rank_mass;
  // Upper bounds on the sum of the products' weights, and on the root of the
  // sum of their squares.
  float weight;
  float spread;
  // At least the number of products that are not zero, and at least 1.
  float count;
  // The mean sign of A's factors and of B's, from -1 to 1.
  float a_balance;
  float b_balance;
};

struct ErrorModel {
  // For all the sums of the contraction's box.
  static ErrorModel Of(const Contraction& contraction);

  // The size that a partial sum is likely to reach, in any usual order.
  static float Reach(const SumFacts& facts) {
    return facts.start +
           std::max(facts.peak, std::fabs(facts.sum) + 2 * facts.spread);
  }

  // From 0 where the products' signs are mixed, to 1 where all have one sign.
  static float Lean(const SumFacts& facts) {
    const float by_size = facts.peak / (facts.weight + facts.start + FLT_MIN);
    const float by_count = std::fabs(facts.a_balance * facts.b_balance);
    return std::min(std::max(by_size, by_count), 1.0F);
  }

  // The share of a partial sum that truncation may take away. A step of at
  // least 8 products cuts its result once, and each product once. Only the cuts
  // of products of one sign add up.
  float Drift(const SumFacts& facts) const {
    const float cuts = step * facts.count * (1.0F / 16 + Lean(facts));
    return cuts / (1 + cuts);
  }

  // For the error of the unit: its drift, and its random roundings.
  float UnitLimit(const SumFacts& facts) const {
    const float random = step * (sigmas * std::sqrt(facts.count / 3) + 4);
    const float likely = Reach(facts) * (Drift(facts) + random);
    const float roundings = 3 * facts.count + 6;
    const float worst = step * roundings * (1 + step * roundings) *
                        (facts.weight + facts.start);
    return std::min(likely, worst) + (step > 0 ? roundings * FLT_MIN : 0);
  }

  // No sum of some of the ranks' partial sums is larger than this.
  static float ReductionReach(const SumFacts& facts) {
    return (facts.rank_mass + std::fabs(facts.sum)) / 2;
  }

  // For the error of casting the partial sums to the reduction's type, and of
  // adding them there.
  float ReductionLimit(const SumFacts& facts, float unit_limit) const {
    const float reach = ReductionReach(facts) + unit_limit;
    const float lean = std::fabs(facts.sum) / (facts.rank_mass + FLT_MIN);
    const float likely =
        reach * (sigmas * reduction_deviations + members * lean / 2);
    const float worst = facts.rank_mass + (members - 1) * reach + unit_limit;
    const float compounded = 1 + members * reduction.relative;
    return reduction.relative * compounded * std::min(likely, worst) +
           2 * members * reduction.absolute;
  }

  // A device may round dequantised weights to 16 bits, or not. Equal weights
  // round alike, which adds up where A has one sign.
  float DequantisingLimit(const SumFacts& facts) const {
    const float coherent = facts.weight * std::fabs(facts.a_balance) / 4;
    return dequantising * (2 * (std::fabs(facts.sum) + facts.start) +
                           sigmas * (facts.spread + coherent));
  }

  // A sum that is not finite has no error: it is the same in every order.
  template <bool kOfUnitAlone = false>
  [[gnu::always_inline]] float Limit(const SumFacts& facts) const {
    float limit = UnitLimit(facts);
    if constexpr (!kOfUnitAlone)
      limit += ReductionLimit(facts, limit) + DequantisingLimit(facts);
    const float finite_limit = limit < FLT_MAX ? limit : FLT_MAX;
    return std::fabs(facts.sum) <= FLT_MAX ? finite_limit : 0;
  }

  // An error that one sum may have while others have none, because they happen
  // to be exact: half a standard deviation, and what errors of one sign add up
  // to. It is at least half a product.
  [[gnu::always_inline]] float NoiseFloor(const SumFacts& facts) const {
    const float root_count = std::sqrt(facts.count);
    const float one_sided = std::max(facts.peak - 4 * facts.spread, 0.0F) /
                            (facts.weight + facts.start + FLT_MIN);
    const float unit =
        step * Reach(facts) * (0.29F * root_count + facts.count * one_sided);
    const float lean = std::fabs(facts.sum) / (facts.rank_mass + FLT_MIN);
    const float reduced =
        std::max(facts.peak, facts.rank_mass / std::sqrt(members));
    const float reducing = reduction.Error(reduced) *
                           (reduction_deviations + members * lean * lean) / 2;
    return std::max(facts.spread / root_count / 2, unit + reducing);
  }

  // Whether finite products may overflow in one order, and not in another. In
  // the accumulator, that leaves the true sum unknown too.
  bool MayOverflowUnit(const SumFacts& facts) const;
  bool MayOverflowReduction(const SumFacts& facts) const;

  // The last place of the accumulator, and of the reduction.
  float UnitStep(const SumFacts& facts) const {
    return step > 0 ? step * Reach(facts) + FLT_MIN : 0;
  }
  float ReductionStep(const SumFacts& facts) const {
    return 2 * reduction.Error(ReductionReach(facts));
  }

  // How much larger and smaller a sum may come out on average.
  float Growth(const SumFacts& facts) const;
  float Shrinkage(const SumFacts& facts) const;

  // See AccumulatorStep.
  float step = 0;
  // No error of the tensor is likely to exceed so many standard deviations.
  float sigmas = 0;
  // The partial sums that ranks reduce, and how the reduction rounds. Without
  // one, it rounds by 0.
  float members = 1;
  TypeRounding reduction = {.largest = FLT_MAX};
  // The root of the summed variances of its roundings, each of which is uniform
  // within 1 of zero.
  float reduction_deviations = 0;
  // The relative rounding of dequantised weights, or 0.
  float dequantising = 0;
};

}  // namespace npuref

#endif  // NPUREF_VERDICT_RESIDUAL_ERROR_MODEL_H_
