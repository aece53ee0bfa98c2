#include "npuref/kernels/random.h"

#include "npuref/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/random.cc"
#include "hwy/foreach_target.h"  // Must precede highway.h.

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;

using D = hn::CappedTag<uint32_t, kRandomGroup / 4>;
using V = hn::Vec<D>;
constexpr int64_t kLanes = hn::MaxLanes(D());

HWY_INLINE void WideMul(V x, uint32_t factor, V& high, V& low) {
  const V even = hn::BitCast(D(), hn::MulEven(x, hn::Set(D(), factor)));
  const V odd = hn::BitCast(D(), hn::MulOdd(x, hn::Set(D(), factor)));
  high = hn::InterleaveOdd(D(), even, odd);
  low = hn::InterleaveEven(D(), even, odd);
}

void Philox(uint64_t key, int64_t first, int64_t count, uint32_t* words) {
  for (int64_t i = 0; i < count; i += 4 * kLanes) {
    // A vector's counters start at a multiple of its length, so none carries.
    const uint64_t counter = (first + i) / 4;
    V x0 = hn::Iota(D(), static_cast<uint32_t>(counter));
    V x1 = hn::Set(D(), static_cast<uint32_t>(counter >> 32));
    V x2 = hn::Zero(D());
    V x3 = hn::Zero(D());
    NPUREF_UNROLL
    for (uint32_t round = 0; round < 10; ++round) {
      V high0, low0, high2, low2;  // NOLINT(readability-isolate-declaration)
      WideMul(x0, 0xD2511F53, high0, low0);
      WideMul(x2, 0xCD9E8D57, high2, low2);
      x0 = hn::Xor3(
          x1, hn::Set(D(), static_cast<uint32_t>(key) + round * 0x9E3779B9),
          high2);
      x2 = hn::Xor3(
          x3,
          hn::Set(D(), static_cast<uint32_t>(key >> 32) + round * 0xBB67AE85),
          high0);
      x1 = low2;
      x3 = low0;
    }
    hn::StoreInterleaved4(x0, x1, x2, x3, D(), words + i);
  }
}

void Uniform(float low, float width, int64_t count, uint32_t* words) {
  const hn::RebindToFloat<D> f;
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto top = hn::BitCast(hn::RebindToSigned<D>(),
                                 hn::ShiftRight<8>(hn::LoadU(D(), words + i)));
    const auto u = hn::Mul(hn::ConvertTo(f, top), hn::Set(f, 0x1p-24F));
    hn::StoreU(hn::BitCast(D(), hn::Add(hn::Set(f, low),
                                        hn::Mul(hn::Set(f, width), u))),
               D(), words + i);
  }
}

}  // namespace
}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace npuref {

HWY_EXPORT(Philox);
HWY_EXPORT(Uniform);

void RandomWords(uint64_t key, int64_t first, int64_t count, uint32_t* words) {
  HWY_DYNAMIC_DISPATCH(Philox)(key, first, count, words);
}

void WordsToUniform(float low, float width, int64_t count, uint32_t* words) {
  HWY_DYNAMIC_DISPATCH(Uniform)(low, width, count, words);
}

}  // namespace npuref
#endif
