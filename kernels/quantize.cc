#include "npuref/kernels/quantize.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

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

using Floats = hn::CappedTag<float, 8>;
using Words = hn::RebindToSigned<Floats>;
using FloatVector = hn::Vec<Floats>;
using WordVector = hn::Vec<Words>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());
// Four vectors stay in registers from their load to their store. The branches
// on types and steps are then too few to cost time.
constexpr int64_t kGroup = 4 * kLanes;
// The types without a load or a store here pass through this much float32.
constexpr int64_t kPiece = 2048;
constexpr int32_t kSizeBits = 0x7FFFFFFF;
constexpr int32_t kInfinityBits = 0x7F800000;

// Calls visit(vector, offset) for the four vectors of a group.
template <typename Visit>
HWY_INLINE void ForEach(FloatVector& a, FloatVector& b, FloatVector& c,
                        FloatVector& d, const Visit& visit) {
  visit(a, 0);
  visit(b, kLanes);
  visit(c, 2 * kLanes);
  visit(d, 3 * kLanes);
}

// Makes a whole group of a short one by repeating its first element, which
// changes no maximum.
template <typename T>
HWY_NOINLINE void Pad(const T* from, int64_t count, T* group) {
  std::memcpy(group, from, count * sizeof(T));
  for (int64_t i = count; i < kGroup; ++i) group[i] = group[0];
}

template <typename T, typename Visit>
HWY_INLINE void WithGroup(const void* elements, int64_t first, int64_t count,
                          const Visit& visit) {
  T padded[kGroup];
  const T* group = static_cast<const T*>(elements) + first;
  if (HWY_UNLIKELY(count < kGroup)) Pad(group, count, padded);
  visit(count < kGroup ? padded : group);
}

bool HasLoad(DataType type) {
  using enum DataType;
  // Highway's float16 for SSE2 is not held to IEEE 754's special values.
  return type == kFloat32 || type == kBFloat16 || type == kInt8 ||
         (type == kFloat16 && HWY_TARGET != HWY_SSE2);
}

// Reads a run from its start to its end, a group at a time.
class Reader {
 public:
  explicit Reader(const RowRun& run) : run_(run) {
    for (int s = 0; s < run_.step_count; ++s) {
      BlockStep& step = run_.steps[s];
      const int64_t index = run_.first / step.block;
      step.operands += index;
      block_ends_[s] =
          step.block == 1 ? run_.count : (index + 1) * step.block - run_.first;
    }
  }

  // Calls visit(i, count, a, b, c, d) for each group from `begin` to `end`.
  // A group ends early where a step's block does.
  template <typename Visit>
  HWY_INLINE void ForEachGroup(int64_t begin, int64_t end, const Visit& visit) {
    for (int64_t i = begin; i < end;) {
      const int64_t stretch_end = EnterBlocksAt(i, end);
      for (int64_t count = 0; i < stretch_end; i += count) {
        count = std::min(kGroup, stretch_end - i);
        FloatVector a;
        FloatVector b;
        FloatVector c;
        FloatVector d;
        Load(i, count, a, b, c, d);
        for (int s = 0; s < run_.step_count; ++s)
          Apply(run_.steps[s], i, count, a, b, c, d);
        visit(i, count, a, b, c, d);
      }
    }
  }

 private:
  // Gives the first place, up to `end`, at which an operand changes again.
  HWY_INLINE int64_t EnterBlocksAt(int64_t i, int64_t end) {
    for (int s = 0; s < run_.step_count; ++s) {
      if (block_ends_[s] == i) {
        ++run_.steps[s].operands;
        block_ends_[s] += run_.steps[s].block;
      }
      end = std::min(end, block_ends_[s]);
    }
    return end;
  }

  HWY_INLINE void Load(int64_t i, int64_t count, FloatVector& a, FloatVector& b,
                       FloatVector& c, FloatVector& d) const {
    const auto load = [&]<typename T>(T /*element*/) HWY_ATTR {
      WithGroup<T>(run_.values, i, count, [&](const T* group) HWY_ATTR {
        ForEach(a, b, c, d, [&](FloatVector& v, int64_t at) HWY_ATTR {
          const auto own = hn::LoadU(hn::Rebind<T, Floats>(), group + at);
          if constexpr (std::is_same_v<T, float>) {
            v = own;
          } else if constexpr (std::is_same_v<T, int8_t>) {
            v = hn::ConvertTo(Floats(), hn::PromoteTo(Words(), own));
          } else {
            v = hn::PromoteTo(Floats(), own);
          }
        });
      });
    };
    if (run_.type == DataType::kFloat16) return load(hwy::float16_t());
    if (run_.type == DataType::kBFloat16) return load(hwy::bfloat16_t());
    if (run_.type == DataType::kInt8) return load(int8_t{});
    load(float{});
  }

  static HWY_INLINE void Apply(const BlockStep& step, int64_t i, int64_t count,
                               FloatVector& a, FloatVector& b, FloatVector& c,
                               FloatVector& d) {
    const auto combine = [&](const auto& operand_at) HWY_ATTR {
      const auto by = [&](const auto& op) HWY_ATTR {
        ForEach(a, b, c, d, [&](FloatVector& v, int64_t at) HWY_ATTR {
          v = op(v, operand_at(at));
        });
      };
      using V = FloatVector;
      if (step.op == RowOp::kDivide)
        return by([](V x, V y) HWY_ATTR { return hn::Div(x, y); });
      if (step.op == RowOp::kMultiply)
        return by([](V x, V y) HWY_ATTR { return hn::Mul(x, y); });
      by([](V x, V y) HWY_ATTR { return hn::Add(x, y); });
    };
    if (step.block != 1) {
      return combine([&](int64_t /*at*/) HWY_ATTR {
        return hn::Set(Floats(), *step.operands);
      });
    }
    WithGroup<float>(step.operands, i, count, [&](const float* group) HWY_ATTR {
      combine([&](int64_t at)
                  HWY_ATTR { return hn::LoadU(Floats(), group + at); });
    });
  }

  // Each step's operands start at its present block.
  RowRun run_;
  int64_t block_ends_[RowRun::kMaxSteps] = {};
};

// Calls visit(piece, done) for each piece of the run, in a type that has a
// load.
template <typename Visit>
void ForEachPiece(const RowRun& run, const Visit& visit) {
  HWY_ALIGN float widened[kPiece];
  RowRun piece = run;
  for (int64_t done = 0; done < run.count; done += kPiece) {
    piece.values = run.values + done * ItemSize(run.type);
    piece.count = std::min(kPiece, run.count - done);
    piece.first = run.first + done;
    if (!HasLoad(run.type)) {
      piece.type = DataType::kFloat32;
      CastElements({.from = run.type, .to = piece.type}, piece.values,
                   piece.count, reinterpret_cast<std::byte*>(widened));
      piece.values = reinterpret_cast<const std::byte*>(widened);
    }
    visit(piece, done);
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

// The largest measure of two vectors in each lane, in that order. A NaN is made
// positive, so it is above infinity.
template <Measure kMeasure>
HWY_INLINE WordVector Measured(FloatVector a, FloatVector b) {
  const Words d;
  const auto size_of = [&](FloatVector v) HWY_ATTR {
    const WordVector size = hn::BitCast(d, hn::Abs(v));
    if constexpr (kMeasure == Measure::kSize) return size;
    return hn::IfThenElseZero(hn::Lt(size, hn::Set(d, kInfinityBits)), size);
  };
  if constexpr (kMeasure == Measure::kSize || kMeasure == Measure::kFiniteSize)
    return hn::Max(size_of(a), size_of(b));
  const FloatVector zero = hn::Zero(Floats());
  const FloatVector larger = kMeasure == Measure::kValue
                                 ? hn::Add(zero, hn::Max(a, b))
                                 : hn::Sub(zero, hn::Min(a, b));
  return Ordered(hn::BitCast(
      d,
      hn::IfThenElse(hn::IsEitherNaN(a, b), hn::Set(Floats(), NAN), larger)));
}

template <Measure kMeasure>
HWY_FLATTEN void RaiseColumns(const RowRun& run, float* largest) {
  using V = FloatVector;
  const Words words;
  Reader(run).ForEachGroup(
      0, run.count, [&](int64_t i, int64_t count, V a, V b, V c, V d) HWY_ATTR {
        ForEach(a, b, c, d, [&](V v, int64_t at) HWY_ATTR {
          if (at >= count) return;
          float* const place = largest + run.first + i + at;
          const WordVector raised =
              hn::Max(Ordered(hn::BitCast(
                          words, hn::LoadN(Floats(), place, count - at))),
                      Measured<kMeasure>(v, v));
          hn::StoreN(hn::BitCast(Floats(), Ordered(raised)), Floats(), place,
                     count - at);
        });
      });
}

template <Measure kMeasure>
HWY_FLATTEN void RaiseBlocks(const RowRun& run, int64_t block, float* largest) {
  using V = FloatVector;
  Reader reader(run);
  const int64_t size = run.count;
  const int64_t index = run.first / block;
  float* place = largest + index;
  for (int64_t begin = 0, end = (index + 1) * block - run.first; begin < size;
       begin = end, end += block, ++place) {
    WordVector raised =
        hn::Set(Words(), Ordered(std::bit_cast<int32_t>(*place)));
    reader.ForEachGroup(
        begin, std::min(end, size),
        [&](int64_t /*i*/, int64_t /*count*/, V a, V b, V c, V d) HWY_ATTR {
          raised = hn::Max(raised, hn::Max(Measured<kMeasure>(a, b),
                                           Measured<kMeasure>(c, d)));
        });
    *place = std::bit_cast<float>(Ordered(hn::ReduceMax(Words(), raised)));
  }
}

template <Measure kMeasure>
void RaiseBy(const RowRun& run, int64_t block, float* largest) {
  ForEachPiece(run, [&](const RowRun& piece, int64_t /*done*/) HWY_ATTR {
    if (block == 1) return RaiseColumns<kMeasure>(piece, largest);
    RaiseBlocks<kMeasure>(piece, block, largest);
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

// Storing is bound by arithmetic, so it has time to fetch what is read next.
struct Fetcher {
  HWY_INLINE void FetchFor(int64_t i) const {
    __builtin_prefetch(std::bit_cast<const void*>(start + i * item_size), 0, 2);
  }

  // It may lie past the input's end, where a fetch does nothing.
  uintptr_t start;
  int64_t item_size;
};

// Stores code(v) of each vector as bytes. It gives numbers from -128 to 127, or
// others that are to saturate.
template <typename Code>
HWY_FLATTEN HWY_NOINLINE void StoreBytes(const RowRun& run, Fetcher fetcher,
                                         std::byte* out, const Code& code) {
  using V = FloatVector;
  const hn::Repartition<int16_t, Words> halves;
  const hn::Repartition<int8_t, Words> quarters;
  const auto pair = [&](V a, V b) HWY_ATTR {
    return hn::OrderedDemote2To(halves,
                                code(hn::IfThenZeroElse(hn::IsNaN(a), a)),
                                code(hn::IfThenZeroElse(hn::IsNaN(b), b)));
  };
  Reader(run).ForEachGroup(
      0, run.count, [&](int64_t i, int64_t count, V a, V b, V c, V d) HWY_ATTR {
        fetcher.FetchFor(i);
        const auto bytes =
            hn::OrderedDemote2To(quarters, pair(a, b), pair(c, d));
        auto* const place = reinterpret_cast<int8_t*>(out) + i;
        if (HWY_LIKELY(count == kGroup))
          return hn::StoreU(bytes, quarters, place);
        int8_t whole[kGroup];
        hn::StoreU(bytes, quarters, whole);
        std::memcpy(place, whole, count);
      });
}

// To the nearest signed integer of 8 or 4 bits.
template <int kBits>
void StoreIntegers(const RowRun& run, Fetcher fetcher, std::byte* out) {
  constexpr float kEnd = 1 << (kBits - 1);
  StoreBytes(run, fetcher, out, [](FloatVector v) HWY_ATTR {
    // The sum's last bits are the nearest integer.
    const FloatVector rounder = hn::Set(Floats(), 0x1.8p23F);
    const FloatVector clamped = hn::Min(hn::Max(v, hn::Set(Floats(), -kEnd)),
                                        hn::Set(Floats(), kEnd - 1));
    const WordVector sum = hn::BitCast(Words(), hn::Add(clamped, rounder));
    return kBits == 8 ? hn::Sub(sum, hn::BitCast(Words(), rounder))
                      : hn::And(sum, hn::Set(Words(), 0xF));
  });
}

// To the nearest float of 8 or 4 bits. Adding a power of two whose last place
// is the result's does the rounding, for subnormal results too.
template <DataType kType>
void StoreSmallFloats(const RowRun& run, Fetcher fetcher, std::byte* out) {
  static constexpr FloatEncoding kEncoding = EncodingOf(kType);
  constexpr int kDropped = 23 - kEncoding.fraction_bits;
  constexpr int32_t kSmallestNormal = (127 + kEncoding.min_exponent()) << 23;
  constexpr int32_t kLargest =
      (static_cast<int32_t>(kEncoding.largest) << kDropped) + kSmallestNormal -
      (1 << 23);
  StoreBytes(run, fetcher, out, [](FloatVector v) HWY_ATTR {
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

// `run` is at most a piece.
HWY_FLATTEN void StoreByCast(const RowRun& run, Fetcher fetcher, DataType type,
                             Rounding rounding, std::byte* out) {
  using V = FloatVector;
  HWY_ALIGN float values[kPiece + kGroup];
  Reader(run).ForEachGroup(
      0, run.count,
      [&](int64_t i, int64_t /*count*/, V a, V b, V c, V d) HWY_ATTR {
        fetcher.FetchFor(i);
        ForEach(a, b, c, d, [&](V v, int64_t at) HWY_ATTR {
          hn::StoreU(hn::IfThenElse(hn::IsNaN(v), hn::Set(Floats(), NAN), v),
                     Floats(), values + i + at);
        });
      });
  const bool is_wide_float = IsFloat(type) && Bits(type) > 8;
  const CastOptions options = {
      .rounding = is_wide_float ? Rounding::kRint : rounding,
      .saturate = !is_wide_float};
  CastElements({.from = DataType::kFloat32, .to = type, .options = options},
               reinterpret_cast<std::byte*>(values), run.count, out);
}

void StoreAny(const RowRun& run, DataType type, Rounding rounding,
              std::byte* out) {
  using enum DataType;
  const int64_t item_size = ItemSize(run.type);
  const int64_t ahead =
      std::clamp<int64_t>(run.count * item_size, 4096, 1 << 16);
  ForEachPiece(run, [&](const RowRun& piece, int64_t done) HWY_ATTR {
    const Fetcher fetcher = {.start = std::bit_cast<uintptr_t>(run.values) +
                                      done * item_size + ahead,
                             .item_size = item_size};
    std::byte* const place = out + done * ItemSize(type);
    if (rounding == Rounding::kRint) {
      if (type == kInt8) return StoreIntegers<8>(piece, fetcher, place);
      if (type == kInt4) return StoreIntegers<4>(piece, fetcher, place);
      if (type == kFloat8E4M3Fn)
        return StoreSmallFloats<kFloat8E4M3Fn>(piece, fetcher, place);
      if (type == kFloat8E5M2)
        return StoreSmallFloats<kFloat8E5M2>(piece, fetcher, place);
      if (type == kFloat4E2M1)
        return StoreSmallFloats<kFloat4E2M1>(piece, fetcher, place);
    }
    StoreByCast(piece, fetcher, type, rounding, place);
  });
}

}  // namespace
}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace npuref {

HWY_EXPORT(Raise);
HWY_EXPORT(StoreAny);

void RaiseToLargest(Measure measure, const RowRun& run, int64_t block,
                    float* largest) {
  HWY_DYNAMIC_DISPATCH(Raise)(measure, run, block, largest);
}

void StoreQuantized(const RowRun& run, DataType type, Rounding rounding,
                    std::byte* out) {
  HWY_DYNAMIC_DISPATCH(StoreAny)(run, type, rounding, out);
}

}  // namespace npuref
#endif
