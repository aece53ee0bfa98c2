// The kernels behind seeded values: random words, and uniform floats from them.

#ifndef NPUREF_KERNELS_RANDOM_H_
#define NPUREF_KERNELS_RANDOM_H_

#include <cstdint>

namespace npuref {

// Random words come in groups of this many.
inline constexpr int64_t kRandomGroup = 64;

// Writes words [first, first + count) of the stream `key`. Word i is output
// i % 4 of Philox4x32-10 (Salmon et al., 2011) for the counter i / 4. `first`
// and `count` must be whole groups.
void RandomWords(uint64_t key, int64_t first, int64_t count, uint32_t* words);

// Turns each word w into the bits of the float32 low + width * u, where
// u = floor(w / 2^8) / 2^24 and both operations round. `count` must be whole
// groups. The caller holds a DefaultFloatMode.
void WordsToUniform(float low, float width, int64_t count, uint32_t* words);

}  // namespace npuref

#endif  // NPUREF_KERNELS_RANDOM_H_
