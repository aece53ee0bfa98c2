#include "npuref/kernels/quantize.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "npuref/kernels/cast.h"
#include "npuref/kernels/float_encoding.h"
#include "npuref/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantize.cc"
#include "hwy/foreach_target.h"  // Must precede highway.h.

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;
using Words = hn::RebindToSigned<Floats>;
using FloatVector = hn::Vec<Floats>;
using WordVector = hn::Vec<Words>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());
constexpr int32_t kSizeBits = 0x7FFFFFFF;
constexpr int32_t kInfinityBits = 0x7F800000;

// Calls visit(i, lanes) for each vector of `count` values. Only the last may
// have fewer than kLanes.
template <typename Visit>
HWY_INLINE void ForEachVector(int64_t count, const Visit& visit) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) visit(i, kLanes);
  if (i < count) visit(i, count - i);
}

HWY_INLINE FloatVector Load(const float* from, int64_t lanes) {
  return lanes == kLanes ? hn::LoadU(Floats(), from)
                         : hn::LoadN(Floats(), from, lanes);
}

HWY_INLINE void Store(FloatVector values, float* to, int64_t lanes) {
  if (lanes == kLanes) return hn::StoreU(values, Floats(), to);
  hn::StoreN(values, Floats(), to, lanes);
}

// Calls visit(values, count, index) for the part of each block that the run
// has.
template <typename Visit>
HWY_INLINE void ForEachBlock(const RowRun& run, int64_t block,
                             const Visit& visit) {
  int64_t index = run.first / block;
  for (int64_t begin = 0; begin < run.count; ++index) {
    const int64_t end = std::min(run.count, (index + 1) * block - run.first);
    visit(run.values + begin, end - begin, index);
    begin = end;
  }
}

template <typename Op>
HWY_INLINE void CombineBy(const RowRun& run, int64_t block,
                          const float* operands, const Op& op) {
  if (block == 1) {
    float* const values = run.values;
    operands += run.first;
    return ForEachVector(run.count, [&](int64_t i, int64_t lanes) HWY_ATTR {
      Store(op(Load(values + i, lanes), Load(operands + i, lanes)), values + i,
            lanes);
    });
  }
  ForEachBlock(
      run, block, [&](float* values, int64_t count, int64_t index) HWY_ATTR {
        const FloatVector operand = hn::Set(Floats(), operands[index]);
        ForEachVector(count, [&](int64_t i, int64_t lanes) HWY_ATTR {
          Store(op(Load(values + i, lanes), operand), values + i, lanes);
        });
      });
}

void Combine(RowOp op, const RowRun& run, int64_t block,
             const float* operands) {
  using V = FloatVector;
  switch (op) {
    case RowOp::kMultiply:
      return CombineBy(run, block, operands,
                       [](V a, V b) HWY_ATTR { return hn::Mul(a, b); });
    case RowOp::kDivide:
      return CombineBy(run, block, operands,
                       [](V a, V b) HWY_ATTR { return hn::Div(a, b); });
    case RowOp::kAdd:
      return CombineBy(run, block, operands,
                       [](V a, V b) HWY_ATTR { return hn::Add(a, b); });
  }
}

// Turns a float's bits into an integer that has the float's order, and back.
HWY_INLINE WordVector Ordered(WordVector bits) {
  return hn::Xor(
      bits, hn::And(hn::BroadcastSignBit(bits), hn::Set(Words(), kSizeBits)));
}

HWY_INLINE int32_t Ordered(int32_t bits) {
  return bits < 0 ? bits ^ kSizeBits : bits;
}

// In that order. A NaN is made positive, so it is above infinity.
template <Measure kMeasure>
HWY_INLINE WordVector Measured(FloatVector values) {
  const Words d;
  const WordVector size = hn::BitCast(d, hn::Abs(values));
  const WordVector infinity = hn::Set(d, kInfinityBits);
  if constexpr (kMeasure == Measure::kSize) return size;
  if constexpr (kMeasure == Measure::kFiniteSize)
    return hn::IfThenElseZero(hn::Lt(size, infinity), size);
  const FloatVector own =
      kMeasure == Measure::kValue ? values : hn::Neg(values);
  return hn::IfThenElse(hn::Gt(size, infinity), size,
                        Ordered(hn::BitCast(d, own)));
}

template <Measure kMeasure>
void RaiseBy(const RowRun& run, int64_t block, float* largest) {
  const Words d;
  if (block == 1) {
    const float* const values = run.values;
    largest += run.first;
    return ForEachVector(run.count, [&](int64_t i, int64_t lanes) HWY_ATTR {
      const WordVector earlier =
          Ordered(hn::BitCast(d, Load(largest + i, lanes)));
      const WordVector raised =
          hn::Max(earlier, Measured<kMeasure>(Load(values + i, lanes)));
      Store(hn::BitCast(Floats(), Ordered(raised)), largest + i, lanes);
    });
  }
  ForEachBlock(
      run, block,
      [&](const float* values, int64_t count, int64_t index) HWY_ATTR {
        WordVector raised =
            hn::Set(d, Ordered(std::bit_cast<int32_t>(largest[index])));
        ForEachVector(count, [&](int64_t i, int64_t lanes) HWY_ATTR {
          const WordVector measured =
              Measured<kMeasure>(Load(values + i, lanes));
          raised = hn::Max(raised, lanes == kLanes
                                       ? measured
                                       : hn::IfThenElse(hn::FirstN(d, lanes),
                                                        measured, raised));
        });
        largest[index] =
            std::bit_cast<float>(Ordered(hn::ReduceMax(d, raised)));
      });
}

void Raise(Measure measure, const RowRun& run, int64_t block, float* largest) {
  switch (measure) {
    case Measure::kSize:
      return RaiseBy<Measure::kSize>(run, block, largest);
    case Measure::kFiniteSize:
      return RaiseBy<Measure::kFiniteSize>(run, block, largest);
    case Measure::kValue:
      return RaiseBy<Measure::kValue>(run, block, largest);
    case Measure::kNegatedValue:
      return RaiseBy<Measure::kNegatedValue>(run, block, largest);
  }
}

// Stores code(v) of each vector as bytes. It gives numbers from -128 to 127, or
// larger ones that are to saturate.
template <typename Code>
HWY_INLINE void StoreBytes(const float* values, int64_t count, std::byte* out,
                           const Code& code) {
  auto* const bytes = reinterpret_cast<int8_t*>(out);
  const auto coded = [&](int64_t i, int64_t lanes) HWY_ATTR {
    const FloatVector v = Load(values + i, lanes);
    return code(hn::IfThenZeroElse(hn::IsNaN(v), v));
  };
  int64_t done = 0;
  const hn::Repartition<int16_t, Words> halves;
  const hn::Repartition<int8_t, Words> quarters;
  for (; done + 4 * kLanes <= count; done += 4 * kLanes) {
    const auto pair = [&](int64_t i) HWY_ATTR {
      return hn::OrderedDemote2To(halves, coded(i, kLanes),
                                  coded(i + kLanes, kLanes));
    };
    hn::StoreU(
        hn::OrderedDemote2To(quarters, pair(done), pair(done + 2 * kLanes)),
        quarters, bytes + done);
  }
  const hn::Rebind<int8_t, Words> narrow;
  ForEachVector(count - done, [&](int64_t i, int64_t lanes) HWY_ATTR {
    hn::StoreN(hn::DemoteTo(narrow, coded(done + i, lanes)), narrow,
               bytes + done + i, lanes);
  });
}

// To the nearest signed integer of 8 or 4 bits.
template <int kBits>
void StoreIntegers(const float* values, int64_t count, std::byte* out) {
  constexpr float kEnd = 1 << (kBits - 1);
  StoreBytes(values, count, out, [](FloatVector v) HWY_ATTR {
    const Floats f;
    const WordVector whole = hn::NearestInt(
        hn::Min(hn::Max(v, hn::Set(f, -kEnd)), hn::Set(f, kEnd - 1)));
    return kBits == 8 ? whole : hn::And(whole, hn::Set(Words(), 0xF));
  });
}

// To the nearest float of 8 or 4 bits. Adding a power of two whose last place
// is the result's does the rounding, for subnormal results too.
template <DataType kType>
void StoreSmallFloats(const float* values, int64_t count, std::byte* out) {
  static constexpr FloatEncoding kEncoding = EncodingOf(kType);
  constexpr int kDropped = 23 - kEncoding.fraction_bits;
  constexpr int32_t kSmallestNormal = (127 + kEncoding.min_exponent()) << 23;
  constexpr int32_t kLargest =
      (static_cast<int32_t>(kEncoding.largest) << kDropped) + kSmallestNormal -
      (1 << 23);
  StoreBytes(values, count, out, [](FloatVector v) HWY_ATTR {
    const Words d;
    const Floats f;
    const WordVector size =
        hn::Min(hn::BitCast(d, hn::Abs(v)), hn::Set(d, kLargest));
    const WordVector binade = hn::Max(hn::And(size, hn::Set(d, kInfinityBits)),
                                      hn::Set(d, kSmallestNormal));
    const WordVector power = hn::Add(binade, hn::Set(d, kDropped << 23));
    const WordVector steps = hn::Sub(
        hn::BitCast(d, hn::Add(hn::BitCast(f, size), hn::BitCast(f, power))),
        power);
    const WordVector code = hn::Add(
        steps,
        hn::ShiftRight<kDropped>(hn::Sub(binade, hn::Set(d, kSmallestNormal))));
    const WordVector sign = hn::Set(d, kEncoding.bits == 8 ? -128 : 8);
    return hn::Or(code, hn::And(hn::BroadcastSignBit(hn::BitCast(d, v)), sign));
  });
}

void StoreAny(float* values, int64_t count, DataType type, Rounding rounding,
              std::byte* out) {
  using enum DataType;
  if (rounding == Rounding::kRint) {
    if (type == kInt8) return StoreIntegers<8>(values, count, out);
    if (type == kInt4) return StoreIntegers<4>(values, count, out);
    if (type == kFloat8E4M3Fn)
      return StoreSmallFloats<kFloat8E4M3Fn>(values, count, out);
    if (type == kFloat8E5M2)
      return StoreSmallFloats<kFloat8E5M2>(values, count, out);
    if (type == kFloat4E2M1)
      return StoreSmallFloats<kFloat4E2M1>(values, count, out);
  }
  const bool is_wide_float = IsFloat(type) && Bits(type) > 8;
  ForEachVector(is_wide_float ? count : 0,
                [&](int64_t i, int64_t lanes) HWY_ATTR {
                  const FloatVector v = Load(values + i, lanes);
                  Store(hn::IfThenElse(hn::IsNaN(v), hn::Set(Floats(), NAN), v),
                        values + i, lanes);
                });
  const CastOptions options = {
      .rounding = is_wide_float ? Rounding::kRint : rounding,
      .saturate = !is_wide_float};
  CastElements({.from = kFloat32, .to = type, .options = options},
               reinterpret_cast<std::byte*>(values), count, out);
}

}  // namespace
}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace npuref {

HWY_EXPORT(Combine);
HWY_EXPORT(Raise);
HWY_EXPORT(StoreAny);

void CombineBlocks(RowOp op, const RowRun& run, int64_t block,
                   const float* operands) {
  HWY_DYNAMIC_DISPATCH(Combine)(op, run, block, operands);
}

void RaiseToLargest(Measure measure, const RowRun& run, int64_t block,
                    float* largest) {
  HWY_DYNAMIC_DISPATCH(Raise)(measure, run, block, largest);
}

void StoreQuantized(float* values, int64_t count, DataType type,
                    Rounding rounding, std::byte* out) {
  HWY_DYNAMIC_DISPATCH(StoreAny)(values, count, type, rounding, out);
}

}  // namespace npuref
#endif
