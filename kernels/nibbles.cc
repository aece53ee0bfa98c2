#define NPUREF_WITH_SVE

#include "npuref/kernels/nibbles.h"

#include <algorithm>
#include <cstring>

#include "npuref/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/nibbles.cc"
#include "hwy/foreach_target.h"  // Must precede highway.h.

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;

// A lane of 16 bits holds the two nibbles of one packed byte.
using Pairs = hn::CappedTag<uint16_t, 16>;
using Packed = hn::Rebind<uint8_t, Pairs>;
using Loose = hn::Repartition<uint8_t, Pairs>;
constexpr int64_t kStep = hn::MaxLanes(Loose());

HWY_INLINE uint8_t Nibble(const uint8_t* data, int64_t at) {
  return (data[at >> 1] >> (at & 1) * 4) & 0xF;
}

HWY_INLINE void SetNibble(uint8_t* data, int64_t at, uint8_t value) {
  const int64_t shift = (at & 1) * 4;
  data[at >> 1] = (data[at >> 1] & (0xF0 >> shift)) | value << shift;
}

// Covers a run of `count` nibbles that starts at nibble `first`, by calls of
// one(i) for a single nibble and many(i) for kMany that start a byte.
template <int64_t kMany, typename One, typename Many>
HWY_INLINE void Cover(int64_t first, int64_t count, int64_t stride,
                      const One& one, const Many& many) {
  const int64_t begin = first & 1;
  const int64_t end = count - ((count - begin) & 1);
  if (stride != 1 || end - begin < kMany) {
    for (int64_t i = 0; i < count; ++i) one(i);
    return;
  }
  if (begin != 0) one(0);
  for (int64_t i = begin; i < end; i += kMany) many(std::min(i, end - kMany));
  if (end != count) one(end);
}

void Unpack(const Tile& tile, const uint8_t* src, int64_t first, uint8_t* dst) {
  const Loop run = tile.loops[0];
  ForEachRunOffset(tile, [=](int64_t from, int64_t to) {
    from += first;
    Cover<kStep>(
        from, run.extent, run.src,
        [=](int64_t i) { dst[to + i] = Nibble(src, from + i * run.src); },
        [=](int64_t i) {
          const auto bytes = hn::LoadU(Packed(), src + ((from + i) >> 1));
          const auto wide = hn::PromoteTo(Pairs(), bytes);
          const auto pairs = hn::And(hn::Or(wide, hn::ShiftLeft<4>(wide)),
                                     hn::Set(Pairs(), 0x0F0F));
          hn::StoreU(hn::BitCast(Loose(), pairs), Loose(), dst + to + i);
        });
  });
}

void Pack(const Tile& tile, const uint8_t* src, uint8_t* dst, int64_t first) {
  const Loop run = tile.loops[0];
  ForEachRunOffset(tile, [=](int64_t from, int64_t to) {
    to += first;
    Cover<kStep>(
        to, run.extent, run.dst,
        [=](int64_t i) { SetNibble(dst, to + i * run.dst, src[from + i]); },
        [=](int64_t i) {
          const auto pairs =
              hn::BitCast(Pairs(), hn::LoadU(Loose(), src + from + i));
          const auto bytes = hn::Or(pairs, hn::ShiftRight<4>(pairs));
          hn::StoreU(hn::TruncateTo(Packed(), bytes), Packed(),
                     dst + ((to + i) >> 1));
        });
  });
}

void Copy(const Tile& tile, const uint8_t* src, int64_t src_first, uint8_t* dst,
          int64_t dst_first) {
  const int64_t count = tile.loops[0].extent;
  // Copies a vector of whole bytes; `to` is even.
  const auto bytes = [=](int64_t from, int64_t to) {
    const int shift = static_cast<int>(from & 1);
    const auto low = hn::LoadU(Loose(), src + (from >> 1));
    const auto high = hn::LoadU(Loose(), src + (from >> 1) + shift);
    const auto shifted = hn::Or(hn::ShiftRight<4>(low), hn::ShiftLeft<4>(high));
    hn::StoreU(shift == 0 ? low : shifted, Loose(), dst + (to >> 1));
  };
  const int64_t starts =
      dst_first | tile.loops[1].dst | tile.loops[2].dst | tile.loops[3].dst;
  if (count == 2 * kStep && starts % 2 == 0) {
    return ForEachRunOffset(tile, [=](int64_t from, int64_t to) {
      bytes(src_first + from, dst_first + to);
    });
  }
  ForEachRunOffset(tile, [=](int64_t from, int64_t to) {
    from += src_first;
    to += dst_first;
    const auto one = [=](int64_t i) {
      SetNibble(dst, to + i, Nibble(src, from + i));
    };
    if (count > 2 * kStep || (count == 2 * kStep && to % 2 == 0)) {
      return Cover<2 * kStep>(to, count, 1, one,
                              [=](int64_t i) { bytes(from + i, to + i); });
    }
    Cover<16>(to, count, 1, one, [=](int64_t i) {
      const uint8_t* first = src + ((from + i) >> 1);
      uint64_t word = 0;
      std::memcpy(&word, first, 8);
      if ((from + i) % 2 != 0) word = word >> 4 | uint64_t{first[8]} << 60;
      std::memcpy(dst + ((to + i) >> 1), &word, 8);
    });
  });
}

}  // namespace
}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace npuref {

HWY_EXPORT(Unpack);
HWY_EXPORT(Pack);
HWY_EXPORT(Copy);

void UnpackNibbles(const Tile& tile, const std::byte* src, int64_t first,
                   std::byte* dst) {
  HWY_DYNAMIC_DISPATCH(Unpack)(tile, reinterpret_cast<const uint8_t*>(src),
                               first, reinterpret_cast<uint8_t*>(dst));
}

void PackNibbles(const Tile& tile, const std::byte* src, std::byte* dst,
                 int64_t first) {
  HWY_DYNAMIC_DISPATCH(Pack)(tile, reinterpret_cast<const uint8_t*>(src),
                             reinterpret_cast<uint8_t*>(dst), first);
}

void CopyNibbles(const Tile& tile, const std::byte* src, int64_t src_first,
                 std::byte* dst, int64_t dst_first) {
  HWY_DYNAMIC_DISPATCH(Copy)(tile, reinterpret_cast<const uint8_t*>(src),
                             src_first, reinterpret_cast<uint8_t*>(dst),
                             dst_first);
}

}  // namespace npuref
#endif
