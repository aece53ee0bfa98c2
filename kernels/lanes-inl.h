// Loops that change each lane of a run, and perhaps its width.

#if defined(NPUREF_KERNELS_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef NPUREF_KERNELS_LANES_INL_H_
#undef NPUREF_KERNELS_LANES_INL_H_
#else
#define NPUREF_KERNELS_LANES_INL_H_
#endif

#include <cstdint>
#include <type_traits>

#include "hwy/highway.h"
#include "npuref/kernels/cache.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Counts are whole multiples of this, and so of every pair of vectors.
inline constexpr int64_t kGrain = 32;

template <typename T>
using Tag = hn::CappedTag<T, kGrain / 2>;

// A plan casts a tile's rows one by one, and the next tile goes on where they
// end.
template <typename From>
HWY_INLINE void PrefetchNextRun(const void* src, int64_t count, int64_t i) {
  FetchLine(reinterpret_cast<uintptr_t>(src) + (count + i) * sizeof(From));
}

// Stores change(v) for each vector of `src`, which `dst` may equal if the lanes
// are as wide. Lanes are widened before the change, and narrowed after it.
template <typename From, typename Work, typename To, bool kFromMemory = false,
          typename Change>
HWY_INLINE void Map(const void* src, int64_t count, void* dst,
                    const Change& change) {
  const Tag<Work> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const auto changed = [&](int64_t i) HWY_ATTR {
    if constexpr (kFromMemory) PrefetchNextRun<From>(src, count, i);
    const hn::Rebind<From, decltype(d)> from;
    const auto loaded = hn::BitCast(
        from, hn::LoadU(hn::Repartition<uint8_t, decltype(from)>(),
                        static_cast<const uint8_t*>(src) + i * sizeof(From)));
    if constexpr (sizeof(From) == sizeof(Work)) {
      return change(d, loaded);
    } else {
      return change(d, hn::PromoteTo(d, loaded));
    }
  };
  // On SVE the type of a vector does not say how many lanes it has.
  const auto store = [&](int64_t i, auto v) HWY_ATTR {
    const std::conditional_t<
        (2 * sizeof(To) >= sizeof(Work)), hn::Repartition<uint8_t, Tag<Work>>,
        hn::Repartition<uint8_t, hn::Rebind<To, Tag<Work>>>>
        bytes;
    hn::StoreU(hn::BitCast(bytes, v), bytes,
               static_cast<uint8_t*>(dst) + i * sizeof(To));
  };
  for (int64_t i = 0; i < count;
       i += 2 * sizeof(To) == sizeof(Work) ? 2 * kLanes : kLanes) {
    if constexpr (sizeof(To) == sizeof(Work)) {
      store(i, changed(i));
    } else if constexpr (2 * sizeof(To) == sizeof(Work)) {
      store(i, hn::OrderedTruncate2To(hn::Repartition<To, decltype(d)>(),
                                      changed(i), changed(i + kLanes)));
    } else {
      store(i, hn::TruncateTo(hn::Rebind<To, decltype(d)>(), changed(i)));
    }
  }
}

template <typename T, typename Change>
HWY_INLINE void Update(T* lanes, int64_t count, const Change& change) {
  Map<T, T, T>(lanes, count, lanes, change);
}

template <typename From, typename To>
void Resize(const void* src, int64_t count, void* dst) {
  using Work = std::conditional_t<(sizeof(From) > sizeof(To)), From, To>;
  Map<From, Work, To>(src, count, dst, [](auto, auto v) { return v; });
}

}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // NPUREF_KERNELS_LANES_INL_H_
