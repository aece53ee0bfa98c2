// The checksums of golden files, and the hash behind random seeds.

#ifndef NPUREF_SERIALIZATION_IO_CHECKSUM_H_
#define NPUREF_SERIALIZATION_IO_CHECKSUM_H_

#include <cstdint>
#include <string>

#include "npuref/base/tensor_view.h"

namespace npuref {

// XXH3's 64-bit hash.
uint64_t Hash(Bytes bytes, uint64_t seed = 0);

// The same in 16 hexadecimal digits, as `xxhsum -H3` prints it.
std::string Checksum(Bytes bytes);

// zlib's CRC-32 of these bytes, after those whose CRC-32 is `before`.
uint32_t Crc32(Bytes bytes, uint32_t before = 0);
// The same for `count` zero bytes, in logarithmic time.
uint32_t Crc32OfZeros(int64_t count, uint32_t before);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_IO_CHECKSUM_H_
