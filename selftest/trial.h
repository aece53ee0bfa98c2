// The checks of the self-test, one for each family of kernels.

#ifndef NPUREF_SELFTEST_TRIAL_H_
#define NPUREF_SELFTEST_TRIAL_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <random>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "npuref/base/tensor_view.h"

namespace npuref {

// Bytes after an output, which no kernel may touch.
inline constexpr int64_t kMargin = 64;

// One run of a check. Its inputs are the same on every machine, so the digest
// of its outputs must be too.
class Trial {
 public:
  uint64_t Word() { return engine_(); }
  // Both ends included.
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(Word() % (high - low + 1));
  }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Word() % choices.size()];
  }
  std::vector<std::byte> Noise(int64_t size);

  // Adds a kernel's output to the digest. Fails, naming `what` and the first
  // wrong byte, unless it is what the oracle wants.
  absl::Status Expect(std::string_view what, Bytes got, Bytes want);

  int64_t cases() const { return cases_; }
  uint64_t digest() const { return digest_; }

 private:
  std::mt19937_64 engine_;
  int64_t cases_ = 0;
  uint64_t digest_ = 0;
};

absl::Status CheckMoves(Trial& trial);
absl::Status CheckNibbles(Trial& trial);
absl::Status CheckStreaming(Trial& trial);
absl::Status CheckCasts(Trial& trial);
absl::Status CheckRandom(Trial& trial);
absl::Status CheckQuantisers(Trial& trial);
absl::Status CheckFp32(Trial& trial);
absl::Status CheckInt32(Trial& trial);
absl::Status CheckExact(Trial& trial);
absl::Status CheckBlockFused(Trial& trial);
absl::Status CheckOperators(Trial& trial);

}  // namespace npuref

#endif  // NPUREF_SELFTEST_TRIAL_H_
