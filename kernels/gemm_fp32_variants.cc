// The fp32 unit with an order, a span or flushing.
//
// A flushing unit runs in lanes where no sum can be subnormal, and by Evaluate
// for any other tile. So does every tile on a target without a fused
// multiply-add, where the lanes would be taken one by one anyway.

#include <cmath>

#include "npuref/kernels/gemm.h"
#include "npuref/kernels/gemm_steps.h"
#include "npuref/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm_fp32_variants.cc"
#include "hwy/foreach_target.h"  // Must precede highway.h.

#include "hwy/highway.h"
#include "npuref/kernels/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace {

#if HWY_NATIVE_FMA
using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

constexpr int kMinNormalExponent = -126;

// Two rows fewer than the plain kernel leave registers for the flushing.
constexpr int kVariantRows = kGemmRows - 2;

// The exponent of the last place of the smallest factor that is not flushed.
int LastPlace(const ExponentRange& range, const Precision& precision) {
  return std::max(range.lowest, precision.min_exponent) -
         precision.fraction_bits;
}

ExponentRange RangeOfRows(const float* values, int64_t pitch, int rows,
                          int64_t count) {
  ExponentRange ranges[kVariantRows];
  for (int i = 0; i < rows; ++i)
    ranges[i] = ExponentRange::Of(values + i * pitch, count);
  return ExponentRange::Union(ranges, rows);
}

// Some rows of one panel.
template <int kRows>
class VariantTile {
 public:
  VariantTile(const Arithmetic& arithmetic, const GemmBlock& block, int64_t row,
              int64_t column)
      : arithmetic_(arithmetic),
        block_(block),
        row_(row),
        column_(column),
        a_(reinterpret_cast<const float*>(block.a) + row * block.a_pitch),
        b_(reinterpret_cast<const float*>(block.b) + column * block.k),
        start_(reinterpret_cast<const float*>(block.start) +
               row * block.start_pitch + column) {}

  // `of_b` is the panel's range, if the unit flushes.
  HWY_NOINLINE void Run(const ExponentRange& of_b) const {
    if (!arithmetic_.unit.flushes) return Sum<false>();
    const ExponentRange of_a = RangeOfRows(a_, block_.a_pitch, kRows, block_.k);
    const ExponentRange of_start =
        RangeOfRows(start_, block_.start_pitch, kRows, kPanel);
    // Every sum is a multiple of the smallest last place among its terms.
    const int last_place = std::min(
        LastPlace(of_a, arithmetic_.a) + LastPlace(of_b, arithmetic_.b),
        LastPlace(of_start, Precision()));
    if (last_place < kMinNormalExponent)
      return EvaluateTile(arithmetic_, block_, row_, kRows, column_, kPanel);
    const bool has_subnormal_factor =
        of_a.lowest < arithmetic_.a.min_exponent ||
        of_b.lowest < arithmetic_.b.min_exponent;
    return has_subnormal_factor ? Sum<true>() : Sum<false>();
  }

 private:
  using Sums = RegisterTile<float, kRows>;

  template <bool kFlushesFactors>
  static HWY_INLINE V Factor(V value, const Precision& precision) {
    if constexpr (!kFlushesFactors) return value;
    const V least = hn::BitCast(
        D(),
        hn::Set(hn::RebindToSigned<D>(), (precision.min_exponent + 127) << 23));
    const V size = hn::Abs(value);
    return hn::Xor(value, hn::IfThenElseZero(hn::Lt(size, least), size));
  }

  template <bool kFlushesFactors>
  HWY_INLINE void AddProducts(int64_t begin, int64_t end, Sums& tile) const {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t k = KOfFp32Step(arithmetic_.unit, i, end);
      tile.ForEach([&](V& sum, int row, int64_t column) HWY_ATTR {
        const V a = hn::Set(D(), a_[row * block_.a_pitch + k]);
        const V b = hn::LoadU(D(), b_ + k * kPanel + column);
        sum = hn::MulAdd(Factor<kFlushesFactors>(a, arithmetic_.a),
                         Factor<kFlushesFactors>(b, arithmetic_.b), sum);
      });
    }
  }

  template <bool kFlushesFactors>
  HWY_NOINLINE void Sum() const {
    const int span = arithmetic_.unit.span;
    Sums total;
    total.Load(start_, block_.start_pitch);
    if (span == 0) AddProducts<kFlushesFactors>(0, block_.k, total);
    for (int64_t k = 0; span != 0 && k < block_.k; k += span) {
      Sums part;
      part.ForEach([](V& sum, int, int64_t) HWY_ATTR { sum = hn::Zero(D()); });
      AddProducts<kFlushesFactors>(k, std::min(k + span, block_.k), part);
      total.ForEach([&](V& sum, int row, int64_t column) HWY_ATTR {
        sum = hn::Add(sum, part.sums[row][column / kFloatLanes]);
      });
    }
    const int64_t pitch = block_.sums_pitch;
    float* sums =
        reinterpret_cast<float*>(block_.sums) + row_ * pitch + column_;
    total.ForEach([=](V sum, int row, int64_t column) HWY_ATTR {
      hn::StoreU(WithOneNan(sum), D(), sums + row * pitch + column);
    });
  }

  const Arithmetic& arithmetic_;
  const GemmBlock& block_;
  const int64_t row_;
  const int64_t column_;
  const float* const a_;
  const float* const b_;
  const float* const start_;
};

void MultiplyPanel(const Arithmetic& arithmetic, const GemmBlock& block,
                   int64_t column) {
  const float* b = reinterpret_cast<const float*>(block.b) + column * block.k;
  const ExponentRange of_b = arithmetic.unit.flushes
                                 ? ExponentRange::Of(b, block.k * kPanel)
                                 : ExponentRange();
  int64_t row = 0;
  for (; row + kVariantRows <= block.m; row += kVariantRows)
    VariantTile<kVariantRows>(arithmetic, block, row, column).Run(of_b);
  for (; row < block.m; ++row)
    VariantTile<1>(arithmetic, block, row, column).Run(of_b);
}
#else
void MultiplyPanel(const Arithmetic& arithmetic, const GemmBlock& block,
                   int64_t column) {
  EvaluateTile(arithmetic, block, 0, block.m, column, kPanel);
}
#endif

void MultiplyVariant(const Arithmetic& arithmetic, const GemmBlock& block) {
  for (int64_t column = 0; column < block.n; column += kPanel)
    MultiplyPanel(arithmetic, block, column);
}

}  // namespace
}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace npuref {

HWY_EXPORT(MultiplyVariant);

void MultiplyFp32Variant(const Arithmetic& arithmetic, const GemmBlock& block) {
  HWY_DYNAMIC_DISPATCH(MultiplyVariant)(arithmetic, block);
}

}  // namespace npuref
#endif
