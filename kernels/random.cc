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

// Philox keeps each word in the low half of a 64-bit lane, where a product
// lands whole, and ignores the high half.
using Wide = hn::Repartition<uint64_t, D>;
using W = hn::Vec<Wide>;
constexpr int64_t kCounters = kLanes / 2;

HWY_INLINE W Product(W x, uint32_t factor) {
  return hn::MulEven(hn::BitCast(D(), x), hn::Set(D(), factor));
}

HWY_INLINE void Round(W key0, W key1, W& x0, W& x1, W& x2, W& x3) {
  const W product0 = Product(x0, 0xD2511F53);
  const W product2 = Product(x2, 0xCD9E8D57);
  x0 = hn::Xor3(hn::ShiftRight<32>(product2), x1, key0);
  x2 = hn::Xor3(hn::ShiftRight<32>(product0), x3, key1);
  x1 = product2;
  x3 = product0;
}

HWY_INLINE void StoreWords(W x0, W x1, W x2, W x3, uint32_t* words) {
  const auto pair = [](W low, W high) HWY_ATTR {
    return hn::BitCast(Wide(), hn::InterleaveEven(D(), hn::BitCast(D(), low),
                                                  hn::BitCast(D(), high)));
  };
  hn::StoreInterleaved2(pair(x0, x1), pair(x2, x3), Wide(),
                        reinterpret_cast<uint64_t*>(words));
}

void Philox(uint64_t key, int64_t first, int64_t count, uint32_t* words) {
  // Two sets of counters, since each round waits for the one before.
  for (int64_t i = 0; i < count; i += 8 * kCounters) {
    W x0 = hn::Iota(Wide(), (first + i) / 4);
    W y0 = hn::Add(x0, hn::Set(Wide(), kCounters));
    W x1 = hn::ShiftRight<32>(x0);
    W y1 = hn::ShiftRight<32>(y0);
    W x2 = hn::Zero(Wide());
    W y2 = x2;
    W x3 = x2;
    W y3 = x2;
    NPUREF_UNROLL
    for (uint32_t round = 0; round < 10; ++round) {
      const W key0 = hn::Set(Wide(), key + round * uint64_t{0x9E3779B9});
      const W key1 =
          hn::Set(Wide(), (key >> 32) + round * uint64_t{0xBB67AE85});
      Round(key0, key1, x0, x1, x2, x3);
      Round(key0, key1, y0, y1, y2, y3);
    }
    StoreWords(x0, x1, x2, x3, words + i);
    StoreWords(y0, y1, y2, y3, words + i + 4 * kCounters);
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
