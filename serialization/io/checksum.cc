#include "npuref/serialization/io/checksum.h"

#include "absl/strings/str_cat.h"
#define XXH_INLINE_ALL
#include "xxhash.h"
#include "zlib.h"

namespace npuref {

uint64_t Hash(Bytes bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

uint32_t Crc32(Bytes bytes, uint32_t before) {
  // zlib takes a null pointer as a request to start again.
  if (bytes.empty()) return before;
  return crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()),
                 bytes.size());
}

uint32_t Crc32OfZeros(int64_t count, uint32_t before) {
  // Zeros only shift the register, which holds the complement of the CRC.
  return ~static_cast<uint32_t>(crc32_combine(~before, 0, count));
}

std::string Checksum(Bytes bytes) {
  return absl::StrCat(absl::Hex(Hash(bytes), absl::kZeroPad16));
}

}  // namespace npuref
