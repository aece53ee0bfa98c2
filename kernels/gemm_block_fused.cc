// The block-fused unit, in 32-bit lanes where those are provably exact, and by
// Evaluate for any other tile.
//
// For each block, one pass over 16-bit exponents finds every output's largest.
// A second multiplies in float32, which is exact for up to 24 significant bits,
// scales by a power of two, and lets the conversion to int32 truncate.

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
using E = hn::Repartition<int16_t, F>;
using VF = hn::Vec<F>;
using VI = hn::Vec<I>;

// Stands for the exponent of zero: far below any sum of two real ones.
constexpr int kNoExponent = -1000;

// With operands and sums in these ranges of exponents, no scale or product can
// leave float32's normal range.
constexpr int kOperandReach = 40;
constexpr int kSumReach = 96;

// A block's integer sum is held as high * 2^kLowBits + low.
constexpr int kLowBits = 12;

// B's exponents are int16, and A's are doubled up into
// 32 bits, which broadcast straight from memory.
template <typename T>
HWY_INLINE auto Exponents(const Precision& precision) {
  return [lowest = precision.min_exponent](const float* from, int64_t count,
                                           T* to) {
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t size = hwy::BitCastScalar<uint32_t>(from[i]) << 1;
      const int exponent =
          size == 0 ? kNoExponent
                    : std::max(static_cast<int>(size >> 24) - 127, lowest);
      to[i] = static_cast<T>(static_cast<uint16_t>(exponent) * 0x10001U);
    }
  };
}

void PrepareA(const Arithmetic& arithmetic, const GemmBlock& block) {
  PrepareRows<int32_t>(block, Exponents<int32_t>(arithmetic.a));
}

void PrepareB(const Arithmetic& arithmetic, const GemmBlock& block) {
  PreparePanels<int16_t>(block, Exponents<int16_t>(arithmetic.b));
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

  HWY_INLINE void Add(VI term) {
    const WideSum parts = Of(term);
    high = hn::Add(high, parts.high);
    low = hn::Add(low, parts.low);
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

// Some rows by two vectors, which share one vector of exponents. A block takes
// three passes over them. The state stays in memory, and each pass is a
// function of its own, so that its loop has all the registers.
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
        b_exponents_(Prepared<int16_t>(block.b_prepared, block.n).values +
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
      Align<kRows>(begin, end);
      for (int64_t k = begin; k < end; k += run) {
        // Each part needs a second register for its scale.
        constexpr int kHalf = kRows / 2;
        const int64_t last = std::min(k + run, end);
        if constexpr (kHalf > 0) AddProducts<kHalf>(0, k, last);
        AddProducts<kRows - kHalf>(kHalf, k, last);
      }
      Round(kRows);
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
    return hn::Set(I(), exponent * (1 << 23));
  }

  // Finds each output's scale for a block, and starts its total from its sum.
  template <int kRows>
  HWY_NOINLINE void Align(int64_t begin, int64_t end) {
    hn::Vec<E> largest[kRows];
    NPUREF_UNROLL
    for (auto& row : largest) row = hn::Set(E(), -kSumReach);
#pragma clang loop unroll_count(2)
    for (int64_t k = begin; k < end; ++k) {
      const auto b = hn::LoadU(E(), b_exponents_ + k * kPanel);
      NPUREF_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const VI a = RegisterTile<int32_t, kRows>::Broadcast(
            a_exponents_[i * depth_ + k]);
        largest[i] = hn::Max(largest[i], hn::Add(hn::BitCast(E(), a), b));
      }
    }
    const VI top = Field(unit_.align + 127);
    ForEach<kRows>([&](int i, int j) {
      const VI of_products =
          hn::ShiftLeft<23>(j == 0 ? hn::PromoteLowerTo(I(), largest[i])
                                   : hn::PromoteUpperTo(I(), largest[i]));
      const VI of_sum = hn::Sub(
          hn::And(hn::BitCast(I(), sums_[i][j]), Field(255)), Field(127));
      scales_[i][j] =
          hn::BitCast(F(), hn::Sub(top, hn::Max(of_products, of_sum)));
      totals_[i][j] = WideSum::Of(
          hn::ConvertInRangeTo(I(), hn::Mul(sums_[i][j], scales_[i][j])));
    });
  }

  template <int kRows>
  HWY_NOINLINE void AddProducts(int first, int64_t begin, int64_t end) {
    const float* a = a_ + first * a_pitch_;
    VI parts[kRows][2];
    ForEach<kRows>([&](int i, int j) { parts[i][j] = hn::Zero(I()); });
#pragma clang loop unroll_count(2)
    for (int64_t k = begin; k < end; ++k) {
      ForEach<kRows>([&](int i, int j) {
        const VF product =
            hn::Mul(hn::Set(F(), a[i * a_pitch_ + k]),
                    hn::LoadU(F(), b_ + k * kPanel + j * kFloatLanes));
        const VF scaled = hn::Mul(product, scales_[first + i][j]);
        parts[i][j] = hn::Add(parts[i][j], hn::ConvertInRangeTo(I(), scaled));
      });
    }
    ForEach<kRows>(
        [&](int i, int j) { totals_[first + i][j].Add(parts[i][j]); });
  }

  HWY_NOINLINE void Round(int rows) {
    const auto round = [&](int result,
                           Rounding rounding) HWY_ATTR NPUREF_INLINED {
      for (int i = 0; i < rows; ++i) {
        ForEach<1>([&](int /*row*/, int j) {
          const VI inverse =
              hn::Sub(Field(2 * 127), hn::BitCast(I(), scales_[i][j]));
          sums_[i][j] = hn::Mul(totals_[i][j].Rounded(result, rounding),
                                hn::BitCast(F(), inverse));
        });
      }
    };
    // The measured devices, for which most of the steps fall away.
    if (unit_.result == 23 && unit_.rounding == Rounding::kTrunc)
      return round(23, Rounding::kTrunc);
    round(unit_.result, unit_.rounding);
  }

  const Unit unit_;
  const int64_t depth_;
  const int64_t a_pitch_;
  const float* const a_;
  const float* const b_;
  const int32_t* const a_exponents_;
  const int16_t* const b_exponents_;
  VF sums_[kGemmRows][2];
  VF scales_[kGemmRows][2];
  WideSum totals_[kGemmRows][2];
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
      Within(Prepared<int16_t>(block.b_prepared, block.n).ranges[column],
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
