// A packed scale is a uint64 that holds the top 19 bits of a float32 and an
// offset of 9 bits, as the vendor's matrix unit reads them.

#ifndef NPUREF_OPS_PACKED_SCALE_H_
#define NPUREF_OPS_PACKED_SCALE_H_

#include <bit>
#include <cstdint>

#include "npuref/base/data_type.h"
#include "npuref/ops/gemm/epilogue.h"

namespace npuref {

// Clear, it makes the device write uint8.
inline constexpr uint64_t kSignedOutputBit = uint64_t{1} << 46;
// Set, it makes architecture 2201 shift the sum right first.
inline constexpr uint64_t kShiftBit = uint64_t{1} << 36;

constexpr bool IsPackedScale(DataType type) {
  return type == DataType::kUint64 || type == DataType::kInt64;
}

// Keeps the 19 bits of a float32 that a packed scale has.
inline float CutScale(float scale) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(scale) & 0xFFFFE000);
}

inline uint64_t PackScale(float scale, float offset = 0) {
  const auto whole = static_cast<int64_t>(RoundTo9Bits(offset));
  return std::bit_cast<uint32_t>(CutScale(scale)) |
         (static_cast<uint64_t>(whole) & 0x1FF) << 37 | kSignedOutputBit;
}

inline float ScaleOfWord(uint64_t word) {
  return CutScale(std::bit_cast<float>(static_cast<uint32_t>(word)));
}

// Bits 37 to 45, as two's complement.
inline float OffsetOfWord(uint64_t word) {
  return static_cast<float>(static_cast<int64_t>(word << 18) >> 55);
}

}  // namespace npuref

#endif  // NPUREF_OPS_PACKED_SCALE_H_
