#include "npuref/selftest/trial.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#define XXH_INLINE_ALL
#include "xxhash.h"

namespace npuref {

std::vector<std::byte> Trial::Noise(int64_t size) {
  std::vector<std::byte> bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(Word());
  return bytes;
}

absl::Status Trial::Expect(std::string_view what, Bytes got, Bytes want) {
  ++cases_;
  digest_ = XXH3_64bits_withSeed(got.data(), got.size(), digest_);
  if (std::ranges::equal(got, want)) return absl::OkStatus();
  return absl::InternalError(
      absl::StrCat(what, " differs from the oracle at byte ",
                   std::ranges::mismatch(got, want).in1 - got.begin()));
}

}  // namespace npuref
