// The whole way from a real unit to its preset, on the one unit that a test can
// run: the vdpbf16ps instruction, where this CPU has it.

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "npuref/golden/calibration/calibrate.h"
#include "npuref/golden/calibration/probe.h"
#include "npuref/golden/manifest.h"
#include "npuref/ops/matmul.h"
#include "npuref/tests/support/support.h"
#include "npuref/tests/support/tensors.h"

#ifdef __x86_64__
#include <immintrin.h>

namespace npuref {
namespace {

using enum DataType;

// Each word holds two bfloat16, that of the even k in its low half.
[[gnu::target("avx512f,avx512bf16")]] float AddPairs(float sum, uint32_t a,
                                                     uint32_t b) {
  const auto a_lanes =
      __builtin_bit_cast(__m512bh, _mm512_set1_epi32(static_cast<int>(a)));
  const auto b_lanes =
      __builtin_bit_cast(__m512bh, _mm512_set1_epi32(static_cast<int>(b)));
  return _mm512_cvtss_f32(
      _mm512_dpbf16_ps(_mm512_set1_ps(sum), a_lanes, b_lanes));
}

// bias + a b by the instruction, for plain matrices with an even K.
std::vector<float> OnSilicon(const TensorRef& a, const TensorRef& b,
                             const TensorRef& bias) {
  const auto a_pairs = ValuesOf<uint32_t>(a.bytes);
  const auto b_values = ValuesOf<uint16_t>(b.bytes);
  const auto starts = ValuesOf<float>(bias.bytes);
  const int64_t pairs = a.layout.shape()[1] / 2;
  const int64_t columns = b.layout.shape()[1];
  std::vector<float> sums;
  for (int64_t i = 0; i < a.layout.shape()[0]; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      float sum = starts[j];
      for (int64_t pair = 0; pair < pairs; ++pair) {
        const uint32_t even = b_values[2 * pair * columns + j];
        const uint32_t odd = b_values[(2 * pair + 1) * columns + j];
        sum = AddPairs(sum, a_pairs[i * pairs + pair], even | odd << 16);
      }
      sums.push_back(sum);
    }
  }
  return sums;
}

class SiliconTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!__builtin_cpu_supports("avx512bf16"))
      GTEST_SKIP() << "this CPU has no vdpbf16ps";
  }
};

TEST_F(SiliconTest, ProbesFindThePresetsUnit) {
  const Folder folder;
  ASSERT_OK(WriteProbes(folder / "", {.type = kBFloat16}));
  const Manifest manifest = Manifest::Read(folder / "").value();
  // Each probe has a, b, bias and y.
  for (size_t i = 0; i < manifest.files.size(); i += 4) {
    const auto load = [&](size_t index) {
      return manifest.Load(manifest.files[i + index]).value();
    };
    const std::vector<float> y =
        OnSilicon(load(0).ref, load(1).ref, load(2).ref);
    folder.Write(manifest.files[i + 3].name.File(), BytesOf(y));
  }
  EXPECT_THAT(Calibrate({folder / ""})->units,
              ::testing::Contains("fp32,order=swapped,flush=yes"));
}

TEST_F(SiliconTest, ThePresetGivesItsBitsDownToSubnormals) {
  Random random(1);
  // The exponents of the factors of A and B, at the middle of their range.
  for (const auto& [of_a, of_b] : {std::pair(0, 0), {-63, -63}, {-126, 20}}) {
    const auto near = [&](DataType type, const Shape& shape, int exponent) {
      return TensorOf(type, shape, [&] {
        return std::ldexp(
            static_cast<oracle::Real>(random.Between(-255, 255)),
            exponent - 8 + static_cast<int>(random.Between(-6, 6)));
      });
    };
    const Tensor a = near(kBFloat16, {19, 300}, of_a);
    const Tensor b = near(kBFloat16, {300, 37}, of_b);
    const Tensor bias = near(kFloat32, {37}, of_a + of_b);
    const Tensor modelled =
        MatMul(a.ref(), b.ref(), {.bias = bias.ref(), .unit = "avx512-bf16"})
            .value();
    EXPECT_TRUE(SameBytes(modelled.bytes(),
                          BytesOf(OnSilicon(a.ref(), b.ref(), bias.ref()))))
        << of_a << ", " << of_b;
  }
}

}  // namespace
}  // namespace npuref
#endif
