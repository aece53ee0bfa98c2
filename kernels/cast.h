// The kernel that converts elements from one type to another.

#ifndef NPUREF_KERNELS_CAST_H_
#define NPUREF_KERNELS_CAST_H_

#include <cstddef>
#include <cstdint>

#include "npuref/base/data_type.h"

namespace npuref {

// A change of element type, by the rules of docs/numerics.md.
struct Cast {
  DataType from;
  DataType to;
  CastOptions options;

  // Whether it is a plain move, which keeps every bit, NaN payloads included.
  constexpr bool IsMove() const {
    return from == to && !(options.saturate && IsFloat(to) && Bits(to) < 32);
  }
};

// Casts `count` elements, rounding once from the exact source value. Neither
// type may be opaque. Here 4-bit elements are one to a byte, in its low nibble.
// The buffers must not overlap and need no alignment. The caller holds a
// DefaultFloatMode.
void CastElements(const Cast& cast, const std::byte* src, int64_t count,
                  std::byte* dst);

}  // namespace npuref

#endif  // NPUREF_KERNELS_CAST_H_
