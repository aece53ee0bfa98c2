// The block-fused unit, in 32-bit lanes where those are provably exact, and by
// Evaluate for any other tile.
//
// For each block, one pass over 8-bit exponents finds every output's largest.
// A second multiplies in float32, which is exact for up to 24 significant bits,
// scales by a power of two, and lets the conversion to int32 truncate.

#include <cmath>
#include <cstring>
#include <type_traits>
#include <utility>

#include "npuref/kernels/gemm.h"
#include "npuref/kernels/gemm_steps.h"
#include "npuref/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm_block_fused.cc"
#include "hwy/foreach_target.h"  // Must precede highway.h.

#include "hwy/highway.h"
#include "npuref/kernels/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace {

using F = hn::ScalableTag<float>;
using I = hn::RebindToSigned<F>;
using U = hn::RebindToUnsigned<F>;
using E = hn::Repartition<uint8_t, F>;
using VF = hn::Vec<F>;
using VI = hn::Vec<I>;
using VU = hn::Vec<U>;

// With operands and sums in these ranges of exponents, no scale or product can
// leave float32's normal range.
constexpr int kOperandReach = 40;
constexpr int kSumReach = 96;

// A block's integer sum is held as high * 2^kLowBits + low.
constexpr int kLowBits = 12;

// Exponents are bytes, and a 32-bit word has those of four successive products
// of one block. B's byte less A's, stopping at 0, is their product's exponent
// with the bias of float32, or 0 if either is zero or lies past the end of the
// block.
constexpr int kWordDepth = 4;
constexpr uint8_t kZeroOfA = 255;

// `lowest` is the exponent of subnormals, with the bias of float32.
HWY_INLINE uint8_t ExponentOfA(float value, int lowest) {
  const uint32_t size = hwy::BitCastScalar<uint32_t>(value) << 1;
  const int exponent = std::max(static_cast<int>(size >> 24), lowest);
  return size == 0 ? kZeroOfA : kOperandReach + 127 - exponent;
}

void PrepareA(const Arithmetic& arithmetic, const GemmBlock& block) {
  Unit unit = arithmetic.unit;
  // Rising blocks of whole words need no filling between them.
  if (unit.block % kWordDepth == 0 && unit.order == Unit::kRising)
    unit.block = static_cast<int>(block.k);
  const int lowest = arithmetic.a.min_exponent + 127;
  PrepareRows<int32_t>(
      block, [&](const float* from, int64_t depth, int32_t* words) {
        auto* to = reinterpret_cast<uint8_t*>(words);
        ForEachFusedStep(unit, 0, depth, [&](const FusedStep& step) {
          const int64_t filled = RoundUp(step.count, kWordDepth);
          uint8_t* const bytes = std::exchange(to, to + filled);
          std::memset(bytes + filled - kWordDepth, kZeroOfA, kWordDepth);
          if (step.interleaved) {
#pragma clang loop unroll(disable) vectorize(disable)
            for (int64_t i = 0; i < step.count; ++i)
              bytes[i] = ExponentOfA(from[step.At(i)], lowest);
          } else {
            for (int64_t i = 0; i < step.count; ++i)
              bytes[i] = ExponentOfA(from[step.first + i], lowest);
          }
        });
      });
}

// B's bytes, in the low bits of their lanes.
HWY_INLINE VU ExponentsOfB(const float* from, int lowest) {
  const VU size = hn::ShiftLeft<1>(hn::BitCast(U(), hn::LoadU(F(), from)));
  const VI exponent =
      hn::Max(hn::BitCast(I(), hn::ShiftRight<24>(size)), hn::Set(I(), lowest));
  return hn::IfThenZeroElse(
      hn::Eq(size, hn::Zero(U())),
      hn::Add(hn::BitCast(U(), exponent), hn::Set(U(), kOperandReach)));
}

void PrepareB(const Arithmetic& arithmetic, const GemmBlock& block) {
  const int lowest = arithmetic.b.min_exponent + 127;
  PreparePanels<uint32_t>(
      block, [&](const float* from, int64_t /*count*/, uint32_t* to) HWY_ATTR {
        ForEachFusedStep(
            arithmetic.unit, 0, block.k, [&](const FusedStep& step) HWY_ATTR {
              for (int64_t first = 0; first < step.count; first += kWordDepth) {
                const int64_t end = std::min(first + kWordDepth, step.count);
                for (int64_t j = 0; j < kPanel;
                     j += kFloatLanes, to += kFloatLanes) {
                  VU word = hn::Zero(U());
#pragma clang loop unroll(disable)
                  for (int64_t i = end - 1; i >= first; --i) {
                    word = hn::Or(
                        hn::ShiftLeft<8>(word),
                        ExponentsOfB(from + step.At(i) * kPanel + j, lowest));
                  }
                  hn::StoreU(word, U(), to);
                }
              }
            });
      });
}

bool FitsLanes(const Arithmetic& arithmetic) {
  const Unit& unit = arithmetic.unit;
  // A scaled product is below 2^(align + 2), and the running sum below half
  // that.
  return arithmetic.a.fraction_bits + arithmetic.b.fraction_bits <= 22 &&
         unit.align <= 29 &&
         int64_t{4 * unit.block + 2} << unit.align < int64_t{1}
                                                         << (24 + kLowBits);
}

bool Within(const ExponentRange& range, int reach) {
  return range.lowest >= -reach && range.highest <= reach;
}

// An integer of up to 36 bits.
struct WideSum {
  static HWY_INLINE WideSum Of(VI term) {
    return {hn::ShiftRight<kLowBits>(term),
            hn::And(term, hn::Set(I(), (1 << kLowBits) - 1))};
  }

  HWY_INLINE WideSum Plus(const WideSum& other) const {
    return {hn::Add(high, other.high), hn::Add(low, other.low)};
  }

  // By kTrunc or kRint, or with all 23 bits by kOdd.
  HWY_INLINE VF Rounded(int result, Rounding rounding) const {
    const VF big =
        hn::Mul(hn::ConvertTo(F(), high), hn::Set(F(), 1 << kLowBits));
    const VF small = hn::ConvertTo(F(), low);
    const VF nearest = hn::Add(big, small);
    const bool rint = rounding == Rounding::kRint;
    if (rint && result == 23) return nearest;
    const VF error = hn::Sub(small, hn::Sub(nearest, big));
    // Where `nearest` lies further from zero than the sum, step back: a mask is
    // -1.
    const auto beyond = hn::Lt(hn::Mul(error, nearest), hn::Zero(F()));
    VI bits = hn::Add(hn::BitCast(I(), nearest),
                      hn::BitCast(I(), hn::VecFromMask(F(), beyond)));
    const int dropped = 23 - result;
    const VI inexact =
        hn::BitCast(I(), hn::VecFromMask(F(), hn::Ne(error, hn::Zero(F()))));
    if (rounding == Rounding::kOdd)
      bits = hn::Or(bits, hn::And(inexact, hn::Set(I(), 1)));
    if (rint) {
      const VI up = hn::And(hn::Or(hn::ShiftRightSame(bits, dropped), inexact),
                            hn::Set(I(), 1));
      bits = hn::Add(bits, hn::Add(up, hn::Set(I(), (1 << (dropped - 1)) - 1)));
    }
    return hn::BitCast(F(), hn::And(bits, hn::Set(I(), -(1 << dropped))));
  }

  VI high;
  VI low;
};

// Rounds to the nearest float16, but a zero is +0. Adding a number that is 2^13
// times as large leaves 10 of float32's 23 fraction bits.
HWY_INLINE VF AsFloat16(VF x) {
  const VF size = hn::Abs(x);
  const VF power = hn::And(size, hn::Set(F(), INFINITY));
  const VF large = hn::Mul(
      hn::Min(hn::Max(power, hn::Set(F(), 0x1p-14F)), hn::Set(F(), 0x1p16F)),
      hn::Set(F(), 0x1p13F));
  const VF rounded = hn::Sub(hn::Add(size, large), large);
  const VF held = hn::IfThenElse(hn::Gt(rounded, hn::Set(F(), kLargestFloat16)),
                                 hn::Set(F(), INFINITY), rounded);
  return hn::Add(hn::CopySignToAbs(held, x), hn::Zero(F()));
}

// Some rows by two vectors. A block takes three passes over them. The state
// stays in memory, and each pass is a function of its own, so that its loop has
// all the registers.
class Strip {
 public:
  Strip(const Arithmetic& arithmetic, const GemmBlock& block, int rows,
        int64_t row, int64_t column, int64_t offset)
      : unit_(arithmetic.unit),
        truncates_(unit_.result == 23 && unit_.rounding == Rounding::kTrunc),
        rows_(rows),
        depth_(block.k),
        a_pitch_(block.a_pitch),
        a_(reinterpret_cast<const float*>(block.a) + row * a_pitch_),
        b_(reinterpret_cast<const float*>(block.b) + column * depth_ + offset),
        a_exponents_(Prepared<int32_t>(block.a_prepared, block.m).values +
                     row * depth_),
        b_exponents_(Prepared<uint32_t>(block.b_prepared, block.n).values +
                     column * depth_ + offset) {}

  HWY_INLINE void Run(const float* start, int64_t start_pitch, float* out,
                      int64_t pitch) {
    const bool has_spans = unit_.span != 0;
    // Under spans, `out` has the running sums, and `sums_` a span's own.
    ForEachVector([&](int i, int j) HWY_ATTR {
      const VF sum =
          Held(hn::LoadU(F(), start + i * start_pitch + j * kFloatLanes));
      hn::StoreU(sum, F(), out + i * pitch + j * kFloatLanes);
      sums_[i][j] = has_spans ? hn::Zero(F()) : sum;
    });
    const int64_t span = has_spans ? unit_.span : depth_;
    for (int64_t k = 0; k < depth_; k += span) {
      ForEachFusedStep(unit_, k, std::min(k + span, depth_),
                       [&](const FusedStep& step) HWY_ATTR { AddStep(step); });
      ForEachVector([&](int i, int j) HWY_ATTR {
        float* to = out + i * pitch + j * kFloatLanes;
        const VF sum =
            has_spans
                ? WithOneNan(Held(hn::Add(hn::LoadU(F(), to), sums_[i][j])))
                : sums_[i][j];
        hn::StoreU(sum, F(), to);
        sums_[i][j] = hn::Zero(F());
      });
    }
  }

 private:
  HWY_INLINE VF Held(VF sum) const {
    return unit_.sums_float16 ? AsFloat16(sum) : sum;
  }

  HWY_INLINE void AddStep(const FusedStep& step) {
    // This many terms cannot overflow int32.
    const int64_t run = int64_t{1} << (29 - unit_.align);
    bool only_enlarges = false;
    WithRows([&](auto rows) HWY_ATTR {
      only_enlarges = Align<rows>(CeilDiv(step.count, kWordDepth));
    });
    for (int64_t i = 0;; i += run) {
      const int64_t end = std::min(i + run, step.count);
      WithRows([&](auto rows) HWY_ATTR {
        // Only whole tiles earn a second copy of the loop.
        if constexpr (rows == kGemmRows) {
          if (only_enlarges) return SumProducts<rows, true>(step, i, end);
        }
        SumProducts<rows, false>(step, i, end);
      });
      if (end == step.count) {
        const bool carries = i != 0;
        if (carries || !truncates_ || !TruncateSmallSums()) Round(carries);
        return;
      }
      Carry(i == 0);
    }
  }

  // Calls pass(rows) with the number of rows as a compile-time constant. Only
  // the passes that keep all rows in registers are compiled for each number.
  template <int kRows = kGemmRows, typename Pass>
  HWY_INLINE void WithRows(const Pass& pass) const {
    if (rows_ == kRows) return pass(std::integral_constant<int, kRows>());
    if constexpr (kRows > 1) WithRows<kRows - 1>(pass);
  }

  template <typename Visit>
  HWY_INLINE void ForEachVector(const Visit& visit) const {
    const int rows = rows_;
    for (int i = 0; i < rows; ++i) {
      visit(i, 0);
      visit(i, 1);
    }
  }

  template <int kRows, typename Visit>
  static HWY_INLINE void ForEach(const Visit& visit) {
    NPUREF_UNROLL
    for (int i = 0; i < kRows; ++i) {
      visit(i, 0);
      visit(i, 1);
    }
  }

  // An exponent in the place where float32 has it.
  static HWY_INLINE VI Field(int exponent) {
    return hn::BitCast(I(),
                       hn::Set(U(), static_cast<uint32_t>(exponent) << 23));
  }

  // Finds each output's scale for the next block, which has this many words.
  // Returns whether all are at least 1.
  template <int kRows>
  HWY_NOINLINE bool Align(int64_t words) {
    hn::Vec<E> largest[kRows][2];
    ForEach<kRows>(
        [&](int i, int j) { largest[i][j] = hn::Set(E(), 127 - kSumReach); });
    const int32_t* a = a_exponents_;
    const uint32_t* b = b_exponents_;
    a_exponents_ += words;
    b_exponents_ += words * kPanel;
#pragma clang loop unroll(disable)
    do {
      ForEach<kRows>([&](int i, int j) {
        const VI of_a = RegisterTile<int32_t, kRows>::Broadcast(a[i * depth_]);
        const VU of_b = hn::LoadU(U(), b + j * kFloatLanes);
        largest[i][j] = hn::Max(
            largest[i][j],
            hn::SaturatedSub(hn::BitCast(E(), of_b), hn::BitCast(E(), of_a)));
      });
      b += kPanel;
    } while (++a != a_exponents_);
    const VI top = Field(unit_.align + 127);
    VI signs = hn::Zero(I());
    if (unit_.sums_float16) {
      // A subnormal float16 has the exponent of the smallest normal one.
      const VU least =
          hn::Set(U(), static_cast<uint32_t>(kFloat16MinExponent + 127) << 24);
      ForEach<kRows>([&](int i, int j) {
        const auto is_zero =
            hn::RebindMask(U(), hn::Eq(sums_[i][j], hn::Zero(F())));
        largest[i][j] =
            hn::Max(largest[i][j],
                    hn::BitCast(E(), hn::IfThenZeroElse(is_zero, least)));
      });
    }
    ForEach<kRows>([&](int i, int j) {
      // The largest byte moves to the top of its word.
      VU word = hn::BitCast(U(), largest[i][j]);
      word = MaxBytes(word, hn::ShiftLeft<16>(word));
      word = MaxBytes(word, hn::ShiftLeft<8>(word));
      word = MaxBytes(word, hn::ShiftLeft<1>(hn::BitCast(U(), sums_[i][j])));
      const VI field =
          hn::And(hn::BitCast(I(), hn::ShiftRight<1>(word)), Field(255));
      const VI shift = hn::Sub(top, field);
      shifts_[i][j] = shift;
      scales_[i][j] = hn::BitCast(F(), hn::Add(shift, Field(127)));
      signs = hn::Or(signs, shift);
    });
    return hn::AllFalse(I(), hn::IsNegative(signs));
  }

  static HWY_INLINE VU MaxBytes(VU a, VU b) {
    return hn::BitCast(U(), hn::Max(hn::BitCast(E(), a), hn::BitCast(E(), b)));
  }

  // Of the step's products from `begin` up to `end`. With kShifts it scales by
  // adding to the exponents, which more of the processor's ports can do than
  // multiply. That needs scales of at least 1, and makes a zero a number below
  // 1, which is cut off.
  template <int kRows, bool kShifts>
  HWY_NOINLINE void SumProducts(const FusedStep& step, int64_t begin,
                                int64_t end) {
    VI parts[kRows][2];
    ForEach<kRows>([&](int i, int j) { parts[i][j] = hn::Zero(I()); });
    const int64_t pitch = a_pitch_;
    const float* top = a_ + step.At(begin);
    const float* bottom = kRows > 3 ? top + 3 * pitch : top;
    const float* b = b_ + step.At(begin) * kPanel;
    // An interleaved step goes on by 1 and by 3 in turn.
    int64_t advance = step.At(begin + 1) - step.At(begin);
    const int64_t turn = step.interleaved ? 1 ^ 3 : 0;
    int64_t left = end - begin;
    auto* scales = scales_;
    auto* shifts = shifts_;
#pragma clang loop unroll(disable)
    while (true) {
      // With 16 registers, the compiler would copy the scales to the stack.
      if constexpr (kTileVectors == 2) asm("" : "+r"(scales), "+r"(shifts));
      // Otherwise it keeps a pointer for each row.
      asm("" : "+r"(top), "+r"(bottom));
      ForEach<kRows>([&](int i, int j) {
        const float a = (i < 3 ? top : bottom)[i % 3 * pitch];
        const VF product =
            hn::Mul(hn::Set(F(), a), hn::LoadU(F(), b + j * kFloatLanes));
        const VF scaled =
            kShifts ? hn::BitCast(
                          F(), hn::Add(hn::BitCast(I(), product), shifts[i][j]))
                    : hn::Mul(product, scales[i][j]);
        parts[i][j] = hn::Add(parts[i][j], hn::ConvertInRangeTo(I(), scaled));
      });
      if (--left == 0) break;
      top += advance;
      bottom += advance;
      b += advance * kPanel;
      advance ^= turn;
    }
    ForEach<kRows>([&](int i, int j) { parts_[i][j] = parts[i][j]; });
  }

  // Makes room for the next part of a long block.
  HWY_NOINLINE void Carry(bool first) {
    ForEachVector([&](int i, int j) HWY_ATTR {
      const WideSum part = WideSum::Of(parts_[i][j]);
      carried_[i][j] = first ? part : carried_[i][j].Plus(part);
    });
  }

  // The power of two that undoes a scale.
  static HWY_INLINE VF Inverse(VF scale) {
    return hn::BitCast(F(), hn::Sub(Field(2 * 127), hn::BitCast(I(), scale)));
  }

  HWY_INLINE bool TruncateSmallSums() {
    bool done = false;
    WithRows([&](auto rows) HWY_ATTR { done = TruncateSmallSums<rows>(); });
    return done;
  }

  // What Round does for a unit that truncates, in half the steps. It needs
  // totals below 2^30, which cannot have wrapped, and otherwise changes
  // nothing.
  template <int kRows>
  HWY_NOINLINE bool TruncateSmallSums() {
    VF after[kRows][2];
    VU sizes = hn::Zero(U());
    ForEach<kRows>([&](int i, int j) {
      const VF scale = scales_[i][j];
      const VI total = hn::Add(
          parts_[i][j], hn::ConvertInRangeTo(I(), hn::Mul(sums_[i][j], scale)));
      const VU size = hn::BitCast(U(), hn::Abs(total));
      sizes = hn::Or(sizes, size);
      // This clears the bit after the first 24, so the conversion rounds down.
      const VI cut =
          hn::BitCast(I(), hn::AndNot(hn::ShiftRight<24>(size), size));
      after[i][j] = hn::Mul(
          hn::ConvertTo(F(), hn::IfNegativeThenNegOrUndefIfZero(total, cut)),
          Inverse(scale));
    });
    if (!hn::AllTrue(U(), hn::Eq(hn::ShiftRight<30>(sizes), hn::Zero(U()))))
      return false;
    ForEach<kRows>([&](int i, int j) { sums_[i][j] = after[i][j]; });
    return true;
  }

  HWY_NOINLINE void Round(bool carries) {
    const auto round = [&](int result, Rounding rounding,
                           bool carried) HWY_ATTR NPUREF_INLINED {
      ForEachVector([&](int i, int j) HWY_ATTR NPUREF_INLINED {
        const VF before = sums_[i][j];
        const VF scale = scales_[i][j];
        const VI sum = hn::ConvertInRangeTo(I(), hn::Mul(before, scale));
        WideSum total = WideSum::Of(sum).Plus(WideSum::Of(parts_[i][j]));
        if (carried) total = total.Plus(carried_[i][j]);
        const VF after =
            hn::Mul(total.Rounded(result, rounding), Inverse(scale));
        // Only a float16 sum can overflow here, and it stays infinite.
        sums_[i][j] =
            rounding == Rounding::kOdd
                ? hn::IfThenElse(hn::IsInf(before), before, AsFloat16(after))
                : after;
      });
    };
    // Float16's last place stops at 2^-24, so it is rounded after the scaling.
    if (unit_.sums_float16) return round(23, Rounding::kOdd, carries);
    round(
        unit_.result,
        unit_.rounding == Rounding::kRint ? Rounding::kRint : Rounding::kTrunc,
        carries);
  }

  const Unit unit_;
  // Whether it cuts its sums to float32, as most measured devices do.
  const bool truncates_;
  const int rows_;
  const int64_t depth_;
  const int64_t a_pitch_;
  const float* const a_;
  const float* const b_;
  const int32_t* a_exponents_;
  const uint32_t* b_exponents_;
  VF sums_[kGemmRows][2];
  VF scales_[kGemmRows][2];
  // The scales' exponents, in the place where float32 has them.
  VI shifts_[kGemmRows][2];
  VI parts_[kGemmRows][2];
  WideSum carried_[kGemmRows][2];
};

HWY_NOINLINE bool SumsFit(const float* start, int64_t pitch, int rows) {
  for (int i = 0; i < rows; ++i) {
    if (!Within(ExponentRange::Of(start + i * pitch, kPanel), kSumReach))
      return false;
  }
  return true;
}

HWY_NOINLINE void MultiplyTile(const Arithmetic& arithmetic,
                               const GemmBlock& block, int rows, int64_t row,
                               int64_t column) {
  const float* start = reinterpret_cast<const float*>(block.start) +
                       row * block.start_pitch + column;
  float* sums =
      reinterpret_cast<float*>(block.sums) + row * block.sums_pitch + column;
  const bool fits =
      FitsLanes(arithmetic) &&
      Within(
          ExponentRange::Union(
              Prepared<int32_t>(block.a_prepared, block.m).ranges + row, rows),
          kOperandReach) &&
      Within(Prepared<uint32_t>(block.b_prepared, block.n).ranges[column],
             kOperandReach) &&
      SumsFit(start, block.start_pitch, rows);
  if (!fits) return EvaluateTile(arithmetic, block, row, rows, column, kPanel);
#pragma clang loop unroll(disable)
  for (int64_t j = 0; j < kPanel; j += 2 * kFloatLanes) {
    Strip(arithmetic, block, rows, row, column, j)
        .Run(start + j, block.start_pitch, sums + j, block.sums_pitch);
  }
}

void Multiply(const Arithmetic& arithmetic, const GemmBlock& block) {
  ForEachTile(block, [&](int rows, int64_t row, int64_t column) {
    MultiplyTile(arithmetic, block, rows, row, column);
  });
}

}  // namespace
}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace npuref {

HWY_EXPORT(PrepareA);
HWY_EXPORT(PrepareB);
HWY_EXPORT(Multiply);

GemmKernel BlockFusedKernel() {
  return {.prepare_a = HWY_DYNAMIC_POINTER(PrepareA),
          .prepare_b = HWY_DYNAMIC_POINTER(PrepareB),
          .multiply = HWY_DYNAMIC_POINTER(Multiply),
          .prepared_width = 4};
}

}  // namespace npuref
#endif
