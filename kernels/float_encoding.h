// How each float type encodes its values, for the casts and for the matrix
// units.

#ifndef NPUREF_KERNELS_FLOAT_ENCODING_H_
#define NPUREF_KERNELS_FLOAT_ENCODING_H_

#include <array>
#include <cstdint>

#include "npuref/base/data_type.h"

namespace npuref {

// A float with a sign bit, a biased exponent and subnormals. The codes below
// leave out the sign. A type without infinity has NaN's code for it, and one
// without either has 0 for both.
struct FloatEncoding {
  int bits;
  int fraction_bits;
  int bias;
  uint64_t largest;
  uint64_t infinity;
  uint64_t nan;

  // The exponent of the smallest normal value, which subnormals share.
  constexpr int min_exponent() const { return 1 - bias; }
};

// Not for float8_e8m0 and hifloat8, which are built otherwise.
constexpr FloatEncoding EncodingOf(DataType type) {
  switch (type) {
    case DataType::kFloat64:
      return {64,
              52,
              1023,
              0x7FEFFFFFFFFFFFFF,
              0x7FF0000000000000,
              0x7FF8000000000000};
    case DataType::kFloat16:
      return {16, 10, 15, 0x7BFF, 0x7C00, 0x7E00};
    case DataType::kBFloat16:
      return {16, 7, 127, 0x7F7F, 0x7F80, 0x7FC0};
    case DataType::kFloat8E4M3Fn:
      return {8, 3, 7, 0x7E, 0x7F, 0x7F};
    case DataType::kFloat8E5M2:
      return {8, 2, 15, 0x7B, 0x7C, 0x7E};
    case DataType::kFloat4E2M1:
      return {4, 1, 1, 7, 0, 0};
    case DataType::kFloat4E1M2:
      return {4, 2, 1, 7, 0, 0};
    default:
      return {32, 23, 127, 0x7F7FFFFF, 0x7F800000, 0x7FC00000};
  }
}

// hifloat8 spends fewer bits on the fraction as the exponent grows, so its
// codes are not in order of size. A magnitude's place in that order is its
// "ordinal": 0 for zero, up to 127 for infinity.
struct HiFloat8 {
  // From 2^exponent up, each power of two is split in 2^fraction_bits steps.
  struct Range {
    int exponent;
    int fraction_bits;
    int first_ordinal;
  };
  static constexpr Range kRanges[] = {{-22, 0, 1}, {-15, 1, 8}, {-7, 2, 24},
                                      {-3, 3, 40}, {4, 2, 96},  {8, 1, 112}};
  static constexpr uint32_t kNanCode = 0x80;

  std::array<uint32_t, 128> code_of_ordinal = {};
  std::array<uint32_t, 256> float32_of_code = {};

  constexpr HiFloat8() {
    for (const Range& range : kRanges) {
      for (int ordinal = range.first_ordinal; ordinal < 128; ++ordinal) {
        const int step = ordinal - range.first_ordinal;
        const int exponent = range.exponent + (step >> range.fraction_bits);
        if (exponent > 15 || FractionBits(exponent) != range.fraction_bits)
          break;
        Add(ordinal, exponent, step & ((1 << range.fraction_bits) - 1));
      }
    }
    float32_of_code[code_of_ordinal[127]] = 0x7F800000;
    for (int code = 1; code < 128; ++code) {
      float32_of_code[code | 0x80] = float32_of_code[code] | 0x80000000;
    }
    float32_of_code[kNanCode] = 0x7FC00000;
  }

 private:
  static constexpr int FractionBits(int exponent) {
    const int size = exponent < 0 ? -exponent : exponent;
    return size > 15 ? 0 : size > 7 ? 1 : size > 3 ? 2 : 3;
  }

  constexpr void Add(int ordinal, int exponent, int fraction) {
    const int fraction_bits = FractionBits(exponent);
    const int size = exponent < 0 ? -exponent : exponent;
    int code = size > 15 ? exponent + 23 : 0x08 | fraction;
    if (size >= 1 && size <= 15) {
      // A prefix gives the exponent's width. The exponent is its sign, then its
      // size without the leading 1.
      constexpr int kPrefixes[] = {0x10, 0x20, 0x40, 0x60};
      const int size_bits = size >= 8 ? 3 : size >= 4 ? 2 : size >= 2 ? 1 : 0;
      const int field = (exponent < 0 ? size : size - (1 << size_bits));
      code = kPrefixes[size_bits] | field << fraction_bits | fraction;
    }
    code_of_ordinal[ordinal] = code;
    float32_of_code[code] =
        (exponent + 127) << 23 | fraction << (23 - fraction_bits);
  }
};

inline constexpr HiFloat8 kHiFloat8;

}  // namespace npuref

#endif  // NPUREF_KERNELS_FLOAT_ENCODING_H_
