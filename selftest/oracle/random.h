// Philox4x32-10, a word at a time. This shares no code with the kernels.

#ifndef NPUREF_SELFTEST_ORACLE_RANDOM_H_
#define NPUREF_SELFTEST_ORACLE_RANDOM_H_

#include <array>
#include <cstdint>

namespace npuref::oracle {

inline std::array<uint32_t, 4> Philox(uint64_t key, uint64_t counter) {
  std::array<uint32_t, 4> x = {static_cast<uint32_t>(counter),
                               static_cast<uint32_t>(counter >> 32), 0, 0};
  auto low = static_cast<uint32_t>(key);
  auto high = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < 10;
       ++round, low += 0x9E3779B9, high += 0xBB67AE85) {
    const uint64_t p = uint64_t{0xD2511F53} * x[0];
    const uint64_t q = uint64_t{0xCD9E8D57} * x[2];
    x = {static_cast<uint32_t>(q >> 32) ^ x[1] ^ low, static_cast<uint32_t>(q),
         static_cast<uint32_t>(p >> 32) ^ x[3] ^ high,
         static_cast<uint32_t>(p)};
  }
  return x;
}

}  // namespace npuref::oracle

#endif  // NPUREF_SELFTEST_ORACLE_RANDOM_H_
