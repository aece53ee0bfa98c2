// A GEMM block on the embedded library alone, as its users call it.

#include "npuref/kernels/gemm.h"

#include <vector>

#include "gtest/gtest.h"
#include "npuref/base/float_mode.h"

namespace npuref {
namespace {

template <typename T>
std::byte* BytesOf(std::vector<T>& values) {
  return reinterpret_cast<std::byte*>(values.data());
}

template <typename Factor, typename Sum>
void CheckOnePanel(const Unit& unit) {
  constexpr int64_t kM = 7;
  constexpr int64_t kK = 5;
  const int64_t n = GemmPanelWidth();
  std::vector<Factor> a(kM * kK);
  std::vector<Factor> b(kK * n);
  for (int i = 0; i < std::ssize(a); ++i)
    a[i] = static_cast<Factor>(i % 11 - 5);
  for (int i = 0; i < std::ssize(b); ++i) b[i] = static_cast<Factor>(i % 7 - 2);
  std::vector<Sum> bias(n, 100);
  std::vector<Sum> want(kM * n, 100);
  for (int64_t at = 0; at < kM * n; ++at) {
    for (int64_t k = 0; k < kK; ++k)
      want[at] += a[at / n * kK + k] * b[k * n + at % n];
  }

  const GemmKernel kernel = GemmKernel::Of(unit.kind);
  alignas(64) std::byte prepared[2][1024];
  ASSERT_LE(kernel.PreparedBytes(n, kK), 1024);
  std::vector<Sum> got(kM * n);
  const GemmBlock block = {kM,          kK,           n,
                           BytesOf(a),  kK,           BytesOf(b),
                           prepared[0], prepared[1],  BytesOf(bias),
                           0,           BytesOf(got), n};
  const DefaultFloatMode float_mode;
  for (const GemmKernel::Function step :
       {kernel.prepare_a, kernel.prepare_b, kernel.multiply}) {
    if (step != nullptr) step({unit, {10, -14}, {10, -14}}, block);
  }
  EXPECT_EQ(got, want);
}

TEST(EmbeddedGemmTest, SumsSmallIntegersExactly) {
  CheckOnePanel<float, float>({Unit::kFp32});
  CheckOnePanel<int8_t, int32_t>({Unit::kInt32});
  CheckOnePanel<float, float>({Unit::kBlockFused, 4, 24});
}

}  // namespace
}  // namespace npuref
