// The block-fused unit, in 32-bit lanes where those are provably exact, and by
// Evaluate for any other tile.
//
// For each block, one pass over 8-bit exponents finds every output's largest.
// A second multiplies in float32, which is exact for up to 24 significant bits,
// scales by a power of two, and lets the conversion to int32 truncate.

#include <cstring>

#include "npuref/kernels/dot.h"
#include "npuref/kernels/gemm.h"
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

// Exponents are bytes, and a 32-bit word has those of four successive k of one
// block. B's byte less A's, stopping at 0, is their product's exponent with the
// bias of float32, or 0 if either is zero or lies past the end of the block.
constexpr int kWordDepth = 4;
constexpr uint8_t kZeroOfA = 255;

void PrepareA(const Arithmetic& arithmetic, const GemmBlock& block) {
  // Blocks of whole words need no filling between them.
  const int64_t unbroken =
      arithmetic.unit.block % kWordDepth == 0 ? block.k : arithmetic.unit.block;
  const int lowest = arithmetic.a.min_exponent + 127;
  PrepareRows<int32_t>(
      block, [&](const float* from, int64_t depth, int32_t* words) {
        auto* to = reinterpret_cast<uint8_t*>(words);
        for (int64_t begin = 0; begin < depth; begin += unbroken) {
          const int64_t count = std::min(unbroken, depth - begin);
          std::memset(to + RoundUp(count, kWordDepth) - kWordDepth, kZeroOfA,
                      kWordDepth);
          for (int64_t k = 0; k < count; ++k) {
            const uint32_t size = hwy::BitCastScalar<uint32_t>(from[begin + k])
                                  << 1;
            const int exponent = std::max(static_cast<int>(size >> 24), lowest);
            to[k] = size == 0 ? kZeroOfA : kOperandReach + 127 - exponent;
          }
          to += RoundUp(count, kWordDepth);
        }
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
  PreparePanels<uint32_t>(block, [&](const float* from, int64_t /*count*/,
                                     uint32_t* to) HWY_ATTR {
    for (int64_t begin = 0; begin < block.k; begin += arithmetic.unit.block) {
      const int64_t end = std::min(begin + arithmetic.unit.block, block.k);
      for (int64_t first = begin; first < end; first += kWordDepth) {
        const int64_t count = std::min<int64_t>(kWordDepth, end - first);
        for (int64_t j = 0; j < kPanel; j += kFloatLanes, to += kFloatLanes) {
          VU word = hn::Zero(U());
#pragma clang loop unroll(disable)
          for (int64_t k = first + count - 1; k >= first; --k) {
            word = hn::Or(hn::ShiftLeft<8>(word),
                          ExponentsOfB(from + k * kPanel + j, lowest));
          }
          hn::StoreU(word, U(), to);
        }
      }
    }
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
    if (rint) {
      const VI inexact =
          hn::BitCast(I(), hn::VecFromMask(F(), hn::Ne(error, hn::Zero(F()))));
      const VI up = hn::And(hn::Or(hn::ShiftRightSame(bits, dropped), inexact),
                            hn::Set(I(), 1));
      bits = hn::Add(bits, hn::Add(up, hn::Set(I(), (1 << (dropped - 1)) - 1)));
    }
    return hn::BitCast(F(), hn::And(bits, hn::Set(I(), -(1 << dropped))));
  }

  VI high;
  VI low;
};

// Some rows by two vectors. A block takes three passes over them. The state
// stays in memory, and each pass is a function of its own, so that its loop has
// all the registers.
class Strip {
 public:
  Strip(const Arithmetic& arithmetic, const GemmBlock& block, int64_t row,
        int64_t column, int64_t offset)
      : unit_(arithmetic.unit),
        depth_(block.k),
        a_pitch_(block.a_pitch),
        a_(reinterpret_cast<const float*>(block.a) + row * a_pitch_),
        b_(reinterpret_cast<const float*>(block.b) + column * depth_ + offset),
        a_exponents_(Prepared<int32_t>(block.a_prepared, block.m).values +
                     row * depth_),
        b_exponents_(Prepared<uint32_t>(block.b_prepared, block.n).values +
                     column * depth_ + offset) {}

  template <int kRows>
  HWY_INLINE void Run(const float* start, int64_t start_pitch, float* out,
                      int64_t pitch) {
    ForEach<kRows>([&](int i, int j) {
      sums_[i][j] = hn::LoadU(F(), start + i * start_pitch + j * kFloatLanes);
    });
    // This many terms cannot overflow int32.
    const int64_t run = int64_t{1} << (29 - unit_.align);
    for (int64_t begin = 0; begin < depth_; begin += unit_.block) {
      const int64_t end = std::min(begin + unit_.block, depth_);
      Align<kRows>(CeilDiv(end - begin, kWordDepth));
      int64_t k = begin;
      for (; k + run < end; k += run) {
        SumProducts<kRows>(k, k + run);
        Carry(kRows, k == begin);
      }
      SumProducts<kRows>(k, end);
      Round(kRows, k != begin);
    }
    ForEach<kRows>([&](int i, int j) {
      hn::StoreU(sums_[i][j], F(), out + i * pitch + j * kFloatLanes);
    });
  }

 private:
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
  template <int kRows>
  HWY_NOINLINE void Align(int64_t words) {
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
    const VI top = Field(unit_.align + 2 * 127);
    ForEach<kRows>([&](int i, int j) {
      // The largest byte moves to the top of its word.
      VU word = hn::BitCast(U(), largest[i][j]);
      word = MaxBytes(word, hn::ShiftLeft<16>(word));
      word = MaxBytes(word, hn::ShiftLeft<8>(word));
      word = MaxBytes(hn::ShiftLeft<1>(hn::BitCast(U(), sums_[i][j])), word);
      const VI field =
          hn::And(hn::BitCast(I(), hn::ShiftRight<1>(word)), Field(255));
      scales_[i][j] = hn::BitCast(F(), hn::Sub(top, field));
    });
  }

  static HWY_INLINE VU MaxBytes(VU a, VU b) {
    return hn::BitCast(U(), hn::Max(hn::BitCast(E(), a), hn::BitCast(E(), b)));
  }

  template <int kRows>
  HWY_NOINLINE void SumProducts(int64_t begin, int64_t end) {
    VI parts[kRows][2];
    ForEach<kRows>([&](int i, int j) { parts[i][j] = hn::Zero(I()); });
    const int64_t pitch = a_pitch_;
    const float* top = a_ + begin;
    const float* bottom = kRows > 3 ? top + 3 * pitch : top;
    const float* b = b_ + begin * kPanel;
    const float* const last = a_ + end;
    auto* scales = scales_;
#pragma clang loop unroll(disable)
    do {
      // With 16 registers, the compiler would copy the scales to the stack.
      if constexpr (kTileVectors == 2) asm("" : "+r"(scales));
      // Otherwise it keeps a pointer for each row.
      asm("" : "+r"(top), "+r"(bottom));
      ForEach<kRows>([&](int i, int j) {
        const float a = (i < 3 ? top : bottom)[i % 3 * pitch];
        const VF product =
            hn::Mul(hn::Set(F(), a), hn::LoadU(F(), b + j * kFloatLanes));
        const VF scaled = hn::Mul(product, scales[i][j]);
        parts[i][j] = hn::Add(parts[i][j], hn::ConvertInRangeTo(I(), scaled));
      });
      ++bottom;
      b += kPanel;
    } while (++top != last);
    ForEach<kRows>([&](int i, int j) { parts_[i][j] = parts[i][j]; });
  }

  // Makes room for the next part of a long block.
  HWY_NOINLINE void Carry(int rows, bool first) {
    for (int i = 0; i < rows; ++i) {
      ForEach<1>([&](int /*row*/, int j) {
        const WideSum part = WideSum::Of(parts_[i][j]);
        carried_[i][j] = first ? part : carried_[i][j].Plus(part);
      });
    }
  }

  HWY_NOINLINE void Round(int rows, bool carries) {
    const auto round = [&](int result, Rounding rounding,
                           bool carried) HWY_ATTR NPUREF_INLINED {
      for (int i = 0; i < rows; ++i) {
        ForEach<1>([&](int /*row*/, int j) {
          const VF scale = scales_[i][j];
          const VI sum = hn::ConvertInRangeTo(I(), hn::Mul(sums_[i][j], scale));
          WideSum total = WideSum::Of(sum).Plus(WideSum::Of(parts_[i][j]));
          if (carried) total = total.Plus(carried_[i][j]);
          const VI inverse = hn::Sub(Field(2 * 127), hn::BitCast(I(), scale));
          sums_[i][j] = hn::Mul(total.Rounded(result, rounding),
                                hn::BitCast(F(), inverse));
        });
      }
    };
    // The measured devices, for which most of the steps fall away.
    if (unit_.result == 23 && unit_.rounding == Rounding::kTrunc && !carries)
      return round(23, Rounding::kTrunc, false);
    round(unit_.result, unit_.rounding, carries);
  }

  const Unit unit_;
  const int64_t depth_;
  const int64_t a_pitch_;
  const float* const a_;
  const float* const b_;
  const int32_t* a_exponents_;
  const uint32_t* b_exponents_;
  VF sums_[kGemmRows][2];
  VF scales_[kGemmRows][2];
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

template <int kRows>
HWY_NOINLINE void MultiplyTile(const Arithmetic& arithmetic,
                               const GemmBlock& block, int64_t row,
                               int64_t column) {
  const float* start = reinterpret_cast<const float*>(block.start) +
                       row * block.start_pitch + column;
  float* sums =
      reinterpret_cast<float*>(block.sums) + row * block.sums_pitch + column;
  const bool fits =
      FitsLanes(arithmetic) &&
      Within(
          ExponentRange::Union(
              Prepared<int32_t>(block.a_prepared, block.m).ranges + row, kRows),
          kOperandReach) &&
      Within(Prepared<uint32_t>(block.b_prepared, block.n).ranges[column],
             kOperandReach) &&
      SumsFit(start, block.start_pitch, kRows);
  if (fits) {
    for (int64_t j = 0; j < kPanel; j += 2 * kFloatLanes) {
      Strip(arithmetic, block, row, column, j)
          .Run<kRows>(start + j, block.start_pitch, sums + j, block.sums_pitch);
    }
    return;
  }
#pragma clang loop unroll(disable)
  for (int i = 0; i < kRows; ++i) {
    for (int64_t j = 0; j < kPanel; ++j) {
      const Dot dot = {
          reinterpret_cast<const float*>(block.a) + (row + i) * block.a_pitch,
          reinterpret_cast<const float*>(block.b) + column * block.k + j,
          kPanel, block.k, start[i * block.start_pitch + j]};
      sums[i * block.sums_pitch + j] = Evaluate(arithmetic, dot);
    }
  }
}

void Multiply(const Arithmetic& arithmetic, const GemmBlock& block) {
  ForEachTile(block, [&](auto rows, int64_t row, int64_t column) {
    MultiplyTile<rows>(arithmetic, block, row, column);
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
  return {HWY_DYNAMIC_POINTER(PrepareA), HWY_DYNAMIC_POINTER(PrepareB),
          HWY_DYNAMIC_POINTER(Multiply), 4};
}

}  // namespace npuref
#endif
