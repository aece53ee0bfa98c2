// The GEMM of the embedded core: one cache-sized block, on packed operands.
//
// Vector lanes run across outputs and never along K. Each output therefore sees
// its products in the unit's order, on every target. The caller may cut M and N
// anywhere, and K at any multiple of Unit::Period(), without changing a bit.
// docs/matmul.md defines the units.

#ifndef NPUREF_KERNELS_GEMM_H_
#define NPUREF_KERNELS_GEMM_H_

#include <cstddef>
#include <cstdint>

#include "npuref/base/data_type.h"

namespace npuref {

// How products are summed.
struct Unit {
  enum Kind : uint8_t { kFp32, kInt32, kExact, kBlockFused };
  enum Order : uint8_t {
    kRising,
    // For kBlockFused, with an even block: each two blocks take turns at pairs
    // of k, so that the first has 0, 1, 4, 5, ... and the second 2, 3, 6, 7.
    kInterleaved,
    // For kFp32: the k go 1, 0, 3, 2, ...
    kSwapped
  };
  static constexpr int kMaxBlock = 256;
  static constexpr int kMaxSpan = 1024;
  static constexpr int kMaxAlign = 100;
  static constexpr int kExactAlign = 1000;

  bool operator==(const Unit&) const = default;

  // The k that are taken in one step, or in two that share them by an order.
  constexpr int Group() const {
    return (kind == kBlockFused ? block : 1) * (order == kRising ? 1 : 2);
  }
  // After so many k, the unit holds nothing but its running sum.
  constexpr int Period() const { return span != 0 ? span : Group(); }

  Kind kind = kFp32;
  // The next four are for kBlockFused: the products in one step, the bits kept
  // below its largest exponent, and the running sum's fraction bits and
  // rounding (kTrunc or kRint).
  int block = 1;
  int align = kExactAlign;
  int result = 23;
  Rounding rounding = Rounding::kRint;
  Order order = kRising;
  // Unless it is 0, each so many k are summed from +0, and then join the
  // running sum in one rounded addition. It is a multiple of Group().
  int span = 0;
  // For kBlockFused: the sum is a float16, with that type's range. `result` is
  // then 10, and `rounding` kRint.
  bool sums_float16 = false;
  // For kFp32: subnormal factors, biases and sums are zeros.
  bool flushes = false;
};

// What an operand's type says about its values, once they are float32.
struct Precision {
  int fraction_bits = 23;
  // The encoded exponent of subnormals.
  int min_exponent = -126;
};

struct Arithmetic {
  Unit unit;
  Precision a;
  Precision b;
};

// Rows in a register tile.
inline constexpr int kGemmRows = 6;

// Columns in a register tile, and in a panel of B, on the current target.
int64_t GemmPanelWidth();

// Operands are packed as int8 for kInt32, and otherwise as float32.
//
// Sums are int32 for kInt32 and otherwise float32, but for kExact: there a row
// is float64, and each sum is one of its first half plus one of its second
// half. A finite first part with a NaN second part means that the two could not
// hold the sum, and the caller must fall back to an ExactSum.
struct GemmBlock {
  int64_t m;
  int64_t k;
  int64_t n;  // Whole panels.

  const std::byte* a;  // [m][a_pitch]
  int64_t a_pitch;
  const std::byte* b;  // [n / width][k][width]

  // Scratch of GemmKernel::PreparedBytes each, aligned to 64 bytes.
  std::byte* a_prepared;
  std::byte* b_prepared;

  // sums = start + a b. `start` is `sums` itself, or with `start_pitch` 0 one
  // row for all. Pitches count elements.
  const std::byte* start;
  int64_t start_pitch;
  std::byte* sums;
  int64_t sums_pitch;
};

// A unit's loops on the current target. Each prepare step may be null, and must
// otherwise run after its operand changes. The caller holds a DefaultFloatMode.
struct GemmKernel {
  using Function = void (*)(const Arithmetic&, const GemmBlock&);

  static GemmKernel Of(Unit::Kind kind);

  // For `lines` rows of A or columns of B, of `k` elements each.
  int64_t PreparedBytes(int64_t lines, int64_t k) const {
    return prepared_width == 0
               ? 0
               : lines * (k + 1) * prepared_width + lines * 8 + 64;
  }

  Function prepare_a;
  Function prepare_b;
  Function multiply;
  int prepared_width;
};

GemmKernel Fp32Kernel();
GemmKernel Int32Kernel();
GemmKernel ExactKernel();
GemmKernel BlockFusedKernel();

inline GemmKernel GemmKernel::Of(Unit::Kind kind) {
  switch (kind) {
    case Unit::kFp32:
      return Fp32Kernel();
    case Unit::kInt32:
      return Int32Kernel();
    case Unit::kExact:
      return ExactKernel();
    default:
      return BlockFusedKernel();
  }
}

}  // namespace npuref

#endif  // NPUREF_KERNELS_GEMM_H_
