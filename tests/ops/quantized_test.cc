// The quantised forms, each against its steps written out in float32.

#include <algorithm>
#include <cmath>

#include "npuref/ops/matmul.h"
#include "npuref/tests/support/tensors.h"

namespace npuref {
namespace {

using enum DataType;

NPUREF_SUITE_ON_EVERY_TARGET(QuantizedTest);

constexpr int64_t kM = 10;
constexpr int64_t kK = 300;
constexpr int64_t kN = 70;

// A matrix whose elements read as floats.
struct Matrix {
  // NOLINTNEXTLINE(google-explicit-constructor)
  Matrix(Tensor values)
      : tensor(std::move(values)), reals(RealsOf(tensor.ref())) {}
  float operator()(int64_t row, int64_t column) const {
    return static_cast<float>(
        reals[row * tensor.layout().shape().back() + column]);
  }
  TensorRef ref() const { return tensor.ref(); }

  Tensor tensor;
  Reals reals;
};

float Rounded(DataType type, float x) {
  return static_cast<float>(oracle::Decode(type, oracle::Encode(type, x)));
}

float Dot(const std::function<float(int64_t)>& a,
          const std::function<float(int64_t)>& b, int64_t begin = 0,
          int64_t end = kK) {
  float sum = 0;
  for (int64_t k = begin; k < end; ++k) sum = std::fma(a(k), b(k), sum);
  return sum;
}

void Expect(const absl::StatusOr<Tensor>& got, DataType type,
            const std::function<float(int64_t, int64_t)>& element) {
  ASSERT_OK(got);
  int64_t next = 0;
  const Tensor want = TensorOf(type, {kM, kN}, [&] {
    const int64_t index = next++;
    return element(index / kN, index % kN);
  });
  EXPECT_TRUE(SameBytes(got->bytes(), want.bytes()));
}

struct Integers {
  // Exact, being below 2^24.
  float Sum(int64_t i, int64_t j) const {
    return Dot([&](int64_t k) { return a(i, k); },
               [&](int64_t k) { return b(k, j); });
  }
  absl::StatusOr<Tensor> Run(const MatMulOptions& options) const {
    return MatMul(a.ref(), b.ref(), options);
  }

  Random random{1};
  Matrix a = AnyTensor(random, kInt8, {kM, kK});
  Matrix b = AnyTensor(random, kInt8, {kK, kN});
  Matrix int_bias =
      TensorOf(kInt32, {kN}, [this] { return random.Between(-9999, 9999); });
  Matrix float_bias = AnyTensor(random, kFloat32, {kN});
  Matrix scale = TensorOf(kFloat32, {kN},
                          [this] { return random.Between(1, 999) * 1e-6L; });
  Matrix token = AnyTensor(random, kFloat32, {kM});
};

float Signed9(float x) {
  return std::clamp(std::nearbyint(x), -256.0F, 255.0F);
}

TEST_P(QuantizedTest, ScalesIntegerSumsByChannelThenTokenThenAddsAFloatBias) {
  const Integers x;
  MatMulOptions options = {
      .bias = x.float_bias.ref(),
      .scales = {.scale = x.scale.ref(), .token_scale = x.token.ref()},
      .out_type = kBFloat16};
  const auto want = [&](int64_t i, int64_t j) {
    return x.Sum(i, j) * x.scale(0, j) * x.token(0, i) + x.float_bias(0, j);
  };
  Expect(x.Run(options), kBFloat16, want);
  options.distribution = {{{2, 3}, {3, 5}}};
  options.relu = true;
  Expect(x.Run(options), kBFloat16,
         [&](int64_t i, int64_t j) { return std::max(want(i, j), 0.0F); });
}

TEST_P(QuantizedTest, AddsAnIntegerBiasFirstAndStopsThereForInt32) {
  const Integers x;
  MatMulOptions options = {.bias = x.int_bias.ref(),
                           .scales = {.scale = x.scale.ref()}};
  Expect(x.Run(options), kFloat32, [&](int64_t i, int64_t j) {
    return (x.Sum(i, j) + x.int_bias(0, j)) * x.scale(0, j);
  });
  options.out_type = kInt32;
  Expect(x.Run(options), kInt32,
         [&](int64_t i, int64_t j) { return x.Sum(i, j) + x.int_bias(0, j); });
}

TEST_P(QuantizedTest, RequantizesToInt8ThroughNineBits) {
  Integers x;
  const Matrix offset = TensorOf(
      kFloat32, {kN}, [&] { return x.random.Between(-600, 600) * 0.5L; });
  Expect(x.Run({.scales = {.scale = x.scale.ref(), .offset = offset.ref()},
                .out_type = kInt8}),
         kInt8, [&](int64_t i, int64_t j) {
           return std::clamp(
               Signed9(x.Sum(i, j) * x.scale(0, j)) + Signed9(offset(0, j)),
               -128.0F, 127.0F);
         });
}

TEST(PackedScaleTest, KeepsNineteenBitsAndAnOffset) {
  const Tensor a = TensorOf(kInt8, {1, 1}, Reals{100});
  const Tensor b = TensorOf(kInt8, {1, 1}, Reals{10});
  const Tensor packed = TensorOf(kUint64, {1}, Reals{0x00007FA03DCCC000});
  const Tensor plain = TensorOf(kFloat32, {1}, Reals{0.1L});
  const Tensor one = TensorOf(kFloat32, {1}, Reals{1});
  const auto run = [&](const MatMulOptions& options) {
    return RealsOf(MatMul(a.ref(), b.ref(), options)->ref())[0];
  };
  EXPECT_EQ(run({.scales = {.scale = packed.ref()}}), 99.9755859375);
  EXPECT_EQ(run({.scales = {.scale = packed.ref()}, .out_type = kInt8}), 97);
  EXPECT_EQ(run({.scales = {.scale = plain.ref()}}), 99.9755859375);
  EXPECT_EQ(run({.scales = {.scale = plain.ref(), .token_scale = one.ref()}}),
            100);
  EXPECT_EQ(run({.bias = one.ref(), .scales = {.scale = plain.ref()}}), 101);
}

TEST_P(QuantizedTest, DequantizesWeightsInTheActivationsType) {
  Random random(2);
  for (const auto& [type, weight_type] :
       {std::pair(kFloat16, kInt4), {kBFloat16, kInt8}}) {
    const Matrix a = AnyTensor(random, type, {kM, kK});
    const Matrix b = AnyTensor(random, weight_type, {kN, kK});
    const Matrix scale = AnyTensor(random, type, {kN, 3});
    const Matrix offset = AnyTensor(random, type, {kN, 3});
    const Matrix bias = AnyTensor(random, kFloat32, {kN});
    const MatMulOptions options = {.bias = bias.ref(),
                                   .transpose_b = true,
                                   .scales = {.b_scale = scale.ref(),
                                              .b_offset = offset.ref(),
                                              .group_size = 128}};
    Expect(
        MatMul(a.ref(), b.ref(), options), kFloat32, [&](int64_t i, int64_t j) {
          const auto weight = [&](int64_t k) {
            return Rounded(type, Rounded(type, b(j, k) + offset(j, k / 128)) *
                                     scale(j, k / 128));
          };
          return Dot([&](int64_t k) { return a(i, k); }, weight) + bias(0, j);
        });
  }
}

TEST_P(QuantizedTest, AVectorOfWeightScalesIsPerColumnEvenWhenBIsTransposed) {
  const Tensor a = TensorOf(kFloat16, {1, 2}, {1, 10});
  const Tensor b = TensorOf(kInt8, {2, 2}, {1, 2, 3, 4});
  const Tensor scale = TensorOf(kFloat16, {2}, {1, 2});
  const Tensor half = TensorOf(kFloat32, {1}, Reals{0.5});
  const Tensor hundred = TensorOf(kFloat32, {1}, Reals{100});
  MatMulOptions options = {.transpose_b = true,
                           .scales = {.b_scale = scale.ref()}};
  EXPECT_EQ(RealsOf(MatMul(a.ref(), b.ref(), options)->ref()), (Reals{21, 86}));
  options.scales.scale = half.ref();
  options.scales.offset = hundred.ref();
  options.out_type = kInt8;
  EXPECT_EQ(RealsOf(MatMul(a.ref(), b.ref(), options)->ref()),
            (Reals{110, 127}));
}

TEST_P(QuantizedTest, MxScalesEachOperandFirst) {
  Random random(3);
  const auto power = [&] {
    return std::ldexp(1.0L, static_cast<int>(random.Between(-9, 9)));
  };
  const Matrix a = AnyTensor(random, kFloat8E4M3Fn, {kM, kK});
  const Matrix b = AnyTensor(random, kFloat4E2M1, {kK, kN});
  const Matrix a_scale = TensorOf(kFloat8E8M0, {kM, 10}, power);
  const Matrix b_scale = TensorOf(kFloat8E8M0, {10, kN}, power);
  Expect(
      MatMul(a.ref(), b.ref(),
             {.scales = {.a_scale = a_scale.ref(), .b_scale = b_scale.ref()}}),
      kFloat32, [&](int64_t i, int64_t j) {
        return Dot([&](int64_t k) { return a(i, k) * a_scale(i, k / 32); },
                   [&](int64_t k) { return b(k, j) * b_scale(k / 32, j); });
      });
}

TEST_P(QuantizedTest, PerBlockScalesEachBlocksSum) {
  Random random(4);
  const Matrix a = AnyTensor(random, kFloat8E5M2, {kM, kK});
  const Matrix b = AnyTensor(random, kFloat8E4M3Fn, {kK, kN});
  const Matrix a_scale = AnyTensor(random, kFloat32, {kM, 5});
  const Matrix b_scale = AnyTensor(random, kFloat32, {5, 2});
  const MatMulOptions options = {.scales = {.a_scale = a_scale.ref(),
                                            .b_scale = b_scale.ref(),
                                            .group_size = 64}};
  Expect(MatMul(a.ref(), b.ref(), options), kFloat32,
         [&](int64_t i, int64_t j) {
           float total = 0;
           for (int64_t block = 0; block < 5; ++block) {
             total += Dot([&](int64_t k) { return a(i, k); },
                          [&](int64_t k) { return b(k, j); }, 64 * block,
                          std::min(kK, 64 * block + 64)) *
                      (a_scale(i, block) * b_scale(block, j / 64));
           }
           return total;
         });
}

TEST(QuantizedErrorTest, NamesTheScaleThatDoesNotFit) {
  Integers x;
  const Tensor half = AnyTensor(x.random, kFloat16, {kM, kK});
  const Tensor groups = AnyTensor(x.random, kFloat16, {3, kN});
  EXPECT_ERROR(x.Run({.scales = {.scale = x.token.ref()}}),
               "scale: shape [10] has 10 values where it needs 1 or 70");
  EXPECT_ERROR(x.Run({.scales = {.token_scale = x.scale.ref()}}),
               "token_scale: shape [70, 1] has 70 values");
  EXPECT_ERROR(x.Run({.scales = {.scale = x.int_bias.ref()}}), "not a float");
  EXPECT_ERROR(
      x.Run({.scales = {.scale = x.scale.ref(), .offset = x.scale.ref()}}),
      "int8 output");
  EXPECT_ERROR(x.Run({.scales = {.scale = x.scale.ref(),
                                 .offset = x.scale.ref(),
                                 .token_scale = x.token.ref()},
                      .out_type = kInt8}),
               "neither");
  EXPECT_ERROR(x.Run({.scales = {.b_scale = x.scale.ref()}}),
               "b_scale does not apply");
  EXPECT_ERROR(MatMul(half.ref(), x.b.ref()), "need a b_scale");
  EXPECT_ERROR(
      MatMul(half.ref(), x.b.ref(), {.scales = {.b_scale = groups.ref()}}),
      "state a group_size");
  EXPECT_ERROR(MatMul(half.ref(), x.b.ref(),
                      {.scales = {.b_scale = groups.ref(), .group_size = 64}}),
               "or 5 for groups of 64");
}

}  // namespace
}  // namespace npuref
