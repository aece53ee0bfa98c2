#include "npuref/kernels/pack.h"

#include <algorithm>
#include <cstring>

#include "npuref/kernels/cache.h"
#include "npuref/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pack.cc"
#include "hwy/foreach_target.h"  // Must precede highway.h.

#include "hwy/highway.h"
#include "npuref/kernels/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;

// Each of these moves one row of a panel.

template <typename T>
HWY_INLINE void CopyRow(const uint8_t* from, uint8_t* to) {
  std::memcpy(to, from, kPanel * sizeof(T));
}

template <typename Narrow>
HWY_INLINE void WidenRow(const uint8_t* from, uint8_t* to) {
  const hn::Rebind<Narrow, D> narrow;
  const hn::Repartition<uint8_t, decltype(narrow)> bytes;
  NPUREF_UNROLL
  for (int64_t j = 0; j < kPanel; j += kFloatLanes) {
    const auto values =
        hn::BitCast(narrow, hn::LoadU(bytes, from + j * sizeof(Narrow)));
    hn::StoreU(hn::PromoteTo(D(), values), D(),
               reinterpret_cast<float*>(to) + j);
  }
}

// Packs kRows rows from `row` on.
template <typename From, typename To, auto kMoveRow, int kRows>
HWY_INLINE void PackRows(const RowMajorBlock& block, int64_t row,
                         uint8_t* panels) {
  constexpr int64_t kRead = kPanel * sizeof(From);
  constexpr int64_t kWritten = kPanel * sizeof(To);
  // The block's rows are too short for the processor to fetch ahead by itself.
  constexpr int64_t kRowsAhead = 8;
  const uint8_t* from =
      reinterpret_cast<const uint8_t*>(block.data) + row * block.pitch;
  uint8_t* to = panels + row * kWritten;
  for (int64_t left = block.columns / kPanel; left > 0; --left) {
    NPUREF_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const uintptr_t ahead =
          reinterpret_cast<uintptr_t>(from) + (i + kRowsAhead) * block.pitch;
      NPUREF_UNROLL
      for (int64_t line = 0; line < kRead; line += kLine)
        FetchLine(ahead + line);
      kMoveRow(from + i * block.pitch, to + i * kWritten);
    }
    from += kRead;
    to += block.rows * kWritten;
  }
  const int64_t last_bytes = block.columns % kPanel * sizeof(From);
  for (int i = 0; i < kRows && last_bytes != 0; ++i) {
    uint8_t filled[kRead] = {};
    std::memcpy(filled, from + i * block.pitch, last_bytes);
    kMoveRow(filled, to + i * kWritten);
  }
}

// The block is a copy, so that no store can change it.
template <typename From, typename To, auto kMoveRow>
HWY_NOINLINE void PackAll(const RowMajorBlock block, uint8_t* panels) {
  // So many rows of a panel fill whole cache lines, even as int8.
  constexpr int kRowsAtOnce = 4;
  int64_t row = 0;
  for (; row + kRowsAtOnce <= block.rows; row += kRowsAtOnce)
    PackRows<From, To, kMoveRow, kRowsAtOnce>(block, row, panels);
  for (; row < block.rows; ++row)
    PackRows<From, To, kMoveRow, 1>(block, row, panels);
}

bool Pack(const RowMajorBlock& block, DataType packed, uint8_t* panels) {
  const auto is = [&](DataType from, DataType to) {
    return block.type == from && packed == to;
  };
  if (is(DataType::kInt8, DataType::kInt8)) {
    PackAll<int8_t, int8_t, CopyRow<int8_t>>(block, panels);
  } else if (is(DataType::kFloat32, DataType::kFloat32)) {
    PackAll<float, float, CopyRow<float>>(block, panels);
  } else if (is(DataType::kBFloat16, DataType::kFloat32)) {
    PackAll<hwy::bfloat16_t, float, WidenRow<hwy::bfloat16_t>>(block, panels);
#if HWY_TARGET <= HWY_AVX2  // These have IEEE 754's float16 conversions.
  } else if (is(DataType::kFloat16, DataType::kFloat32)) {
    PackAll<hwy::float16_t, float, WidenRow<hwy::float16_t>>(block, panels);
#endif
  } else {
    return false;
  }
  return true;
}

}  // namespace
}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace npuref {

HWY_EXPORT(Pack);

bool PackPanels(const RowMajorBlock& block, DataType packed,
                std::byte* panels) {
  return HWY_DYNAMIC_DISPATCH(Pack)(block, packed,
                                    reinterpret_cast<uint8_t*>(panels));
}

}  // namespace npuref
#endif
