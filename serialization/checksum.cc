#include "npuref/serialization/checksum.h"

#include "absl/strings/str_cat.h"
#define XXH_INLINE_ALL
#include "xxhash.h"

namespace npuref {

uint64_t Hash(Bytes bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::string Checksum(Bytes bytes) {
  return absl::StrCat(absl::Hex(Hash(bytes), absl::kZeroPad16));
}

}  // namespace npuref
