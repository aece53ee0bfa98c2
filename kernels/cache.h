// What the kernels know of the processor's cache.

#ifndef NPUREF_KERNELS_CACHE_H_
#define NPUREF_KERNELS_CACHE_H_

#include <cstdint>

namespace npuref {

// Bytes in a cache line.
inline constexpr int64_t kLine = 64;
inline constexpr int64_t kLineBits = 8 * kLine;

// Asks for the line at an address, which may lie outside any buffer.
[[gnu::always_inline]] inline void FetchLine(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

}  // namespace npuref

#endif  // NPUREF_KERNELS_CACHE_H_
