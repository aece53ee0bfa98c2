// All 2^32 float32 values to float16 and bfloat16, in each mode and on each
// target.

#include <numeric>

#include "npuref/kernels/cast.h"
#include "npuref/selftest/oracle/numbers.h"
#include "npuref/tests/support/support.h"

namespace npuref {
namespace {

// Rounding is monotonic: between two sources with one result, all have that
// result too. So the oracle is asked only where a bisection needs it.
void Expect(const Cast& cast, uint32_t first, std::span<uint16_t> want) {
  const auto at = [&](size_t i) {
    return static_cast<uint16_t>(
        oracle::Cast(cast.from, cast.to, first + i, cast.options));
  };
  const uint16_t low = at(0);
  if (low == at(want.size() - 1))
    return std::fill(want.begin(), want.end(), low);
  Expect(cast, first, want.first(want.size() / 2));
  Expect(cast, first + want.size() / 2, want.subspan(want.size() / 2));
}

TEST(EveryFloat32Test, MatchesTheOracle) {
  constexpr int64_t kChunk = 1 << 18;
  std::vector<uint32_t> sources(kChunk);
  std::vector<uint16_t> got(kChunk);
  std::vector<uint16_t> want(kChunk);
  for (uint64_t first = 0; first >> 32 == 0; first += kChunk) {
    std::iota(sources.begin(), sources.end(), first);
    for (const DataType to : {DataType::kFloat16, DataType::kBFloat16}) {
      for (int mode = 0; mode < 6; ++mode) {
        const Cast cast = {
            DataType::kFloat32, to, {static_cast<Rounding>(mode)}};
        Expect(cast, first, want);
        for (const std::string& target : SimdTargets()) {
          ASSERT_OK(UseSimdTarget(target));
          CastElements(cast, BytesOf(sources).data(), kChunk,
                       reinterpret_cast<std::byte*>(got.data()));
          ASSERT_TRUE(got == want) << Name(to) << " mode " << mode << " on "
                                   << target << " from " << std::hex << first;
        }
      }
    }
  }
}

}  // namespace
}  // namespace npuref
