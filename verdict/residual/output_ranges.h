// Follows sums and their limits through a contraction's epilogue and its cast,
// to the range of values that a correct device can store.

#ifndef NPUREF_VERDICT_RESIDUAL_OUTPUT_RANGES_H_
#define NPUREF_VERDICT_RESIDUAL_OUTPUT_RANGES_H_

#include <cstdint>
#include <span>
#include <vector>

#include "npuref/base/shape.h"
#include "npuref/ops/gemm/contraction.h"
#include "npuref/verdict/residual/float_list.h"
#include "npuref/verdict/residual/type_rounding.h"

namespace npuref {

// For a rectangle of outputs, in row-major order. The caller holds a
// DefaultFloatMode.
class OutputRanges {
 public:
  explicit OutputRanges(const Contraction& contraction);

  // `batch` and `rect` count as the contraction's box does. A device's sums lie
  // within `limits` of `sums`.
  void Follow(const Shape& batch, const Rect& rect, std::span<const float> sums,
              std::span<const float> limits);

  // Replaces values by what the output's cast makes of them.
  void Cast(std::span<float> values) const;

  // Whether a correct device can store this value at output `i`.
  bool Holds(int64_t i, float actual) const {
    return (actual >= low[i] && actual <= high[i]) || HoldsOverflow(i, actual);
  }

  // The true output before the cast, and after it.
  FloatList value;
  FloatList expected;
  // The ends of the range, after the cast.
  FloatList low;
  FloatList high;
  // How much the output changes with the sum. It is 0 where the output tells
  // nothing of the sum's error: below a ReLU, or beyond the range of a type.
  FloatList gain;
  // The most that the roundings after the sum move the output.
  FloatList rounding;

 private:
  void Multiply(float cut_share);
  void Add(bool is_exact);
  void ReadOperands(const BlockwiseValues& values, const Shape& batch,
                    const Rect& rect);
  void Widen(const BlockwiseValues& slack, const Shape& batch,
             const Rect& rect);
  void LeakyRelu(float slope);
  void CastOnTheWay(DataType type, CastOptions cast);
  void RoundTo9Bits();
  // Notes a cast's rounding and range, and changes no value.
  void AllowFor(const TypeRounding& type);
  bool HoldsOverflow(int64_t i, float actual) const;

  const Contraction& contraction_;
  const TypeRounding out_rounding_;
  // What ranks lose to underflow if they scale first, and then reduce.
  const float reduction_floor_;
  int64_t count_ = 0;
  // The current step's values, for each output.
  FloatList operands_;
  // The ends of the range before the cast.
  FloatList uncast_low_;
  FloatList uncast_high_;
};

}  // namespace npuref

#endif  // NPUREF_VERDICT_RESIDUAL_OUTPUT_RANGES_H_
