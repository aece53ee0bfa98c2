// Moves 4-bit elements between their packed form and one to a byte, in its low
// nibble. On the packed side a tile's strides and `first` count nibbles.

#ifndef NPUREF_KERNELS_NIBBLES_H_
#define NPUREF_KERNELS_NIBBLES_H_

#include <cstddef>
#include <cstdint>

#include "npuref/kernels/tile.h"

namespace npuref {

// The tile's loops[0] must be contiguous in `dst`.
void UnpackNibbles(const Tile& tile, const std::byte* src, int64_t first,
                   std::byte* dst);

// The tile's loops[0] must be contiguous in `src`. Neighbouring nibbles keep
// their values, by a read and a write of their byte.
void PackNibbles(const Tile& tile, const std::byte* src, std::byte* dst,
                 int64_t first);

// Packed on both sides, where loops[0] must be contiguous.
void CopyNibbles(const Tile& tile, const std::byte* src, int64_t src_first,
                 std::byte* dst, int64_t dst_first);

}  // namespace npuref

#endif  // NPUREF_KERNELS_NIBBLES_H_
