#include "npuref/ops/conv2d.h"

#include "npuref/ops/convolution.h"
#include "npuref/selftest/oracle/units.h"
#include "npuref/tests/support/tensors.h"

namespace npuref {
namespace {

using enum DataType;

NPUREF_SUITE_ON_EVERY_TARGET(Conv2DTest);

// Each output's products in FRACTAL_Z's order, with zeros for all padding.
Tensor Expected(const Tensor& x, const Tensor& w, const Reals& bias,
                const Conv2DOptions& options, const Shape& shape) {
  const Reals in = RealsOf(x.ref());
  const Reals taps = RealsOf(w.ref());
  const Shape& size = x.layout().shape();
  const Shape& filter = w.layout().shape();
  const Shape order = {CeilDiv(filter[1], 16), filter[2], filter[3], 16};
  int64_t next = 0;
  return TensorOf(kFloat32, shape, [&] {
    const Shape at = Unravel(next++, shape);
    std::vector<oracle::Product> products(ElementCount(order));
    for (int64_t k = 0; k < std::ssize(products); ++k) {
      const Shape tap = Unravel(k, order);
      const int64_t c = tap[0] * 16 + tap[3];
      const int64_t row = at[2] * options.strides[0] - options.pads[0] +
                          tap[1] * options.dilations[0];
      const int64_t column = at[3] * options.strides[1] - options.pads[2] +
                             tap[2] * options.dilations[1];
      if (c >= filter[1] || row < 0 || row >= size[2] || column < 0 ||
          column >= size[3])
        continue;
      products[k] = {
          in[Ravel({at[0], at[1] / (filter[0] / options.groups) * filter[1] + c,
                    row, column},
                   size)],
          taps[Ravel({at[1], c, tap[1], tap[2]}, filter)]};
    }
    if (options.unit == "h100")
      return oracle::BlockFusedSum({16, 25, 23, false}, kFloat16, kFloat16,
                                   bias[at[1]], products);
    return oracle::Fp32Sum(bias[at[1]], products);
  });
}

TEST_P(Conv2DTest, SumsEachWindowInTheFiltersStoredOrder) {
  Random random(1);
  for (int i = 0; i < 60 && !HasFailure(); ++i) {
    const auto between = [&](int64_t low, int64_t high) {
      return random.Between(low, high);
    };
    Conv2DOptions options = {
        {between(1, 3), between(1, 2)},
        {between(1, 2), between(1, 2)},
        {between(0, 3), between(0, 2), between(0, 2), between(0, 1)},
        between(1, 3)};
    options.unit = random.Pick({"fp32", "h100"});
    const Shape filter = {options.groups * between(1, 3),
                          random.Pick({1, 3, 16, 19}), between(1, 3),
                          between(1, 3)};
    const Tensor x = AnyTensor(random, kFloat16,
                               {between(1, 2), filter[1] * options.groups,
                                between(5, 8), between(5, 8)});
    const Tensor w = AnyTensor(random, kFloat16, filter);
    const Tensor bias = AnyTensor(random, kFloat32, {filter[0]});
    options.bias = bias.ref();
    const Tensor y =
        Conv2D(
            Stored(x.ref(), {random.Pick({"NC1HWC0", "NHWC"}), "NCHW"}).ref(),
            Stored(w.ref(), {"FRACTAL_Z", "NCHW", {.groups = options.groups}})
                .ref(),
            options)
            .value();
    EXPECT_TRUE(
        SameBytes(y.bytes(), Tensor::Copy(Expected(x, w, RealsOf(bias.ref()),
                                                   options, y.layout().shape())
                                              .ref(),
                                          y.layout())
                                 ->bytes()))
        << i;
  }
}

TEST_P(Conv2DTest, DepthwiseSumsAreThoseOfTheUnit) {
  Random random(4);
  ThreadPool pool(3);
  for (int i = 0; i < 24 && !HasFailure(); ++i) {
    const int64_t channels = i == 0 ? 300 : random.Between(2, 40);
    Conv2DOptions options = {{random.Between(1, 2), random.Between(1, 2)},
                             {random.Between(1, 2), random.Between(1, 2)},
                             {random.Between(0, 2), 1, 0, random.Between(0, 2)},
                             channels};
    const DataType type = random.Pick({kFloat16, kFloat32});
    const Tensor x = AnyTensor(
        random, type, {2, channels, i == 0 ? 21 : 6, random.Between(5, 24)});
    const Tensor w =
        AnyTensor(random, type,
                  {channels, 1, random.Between(1, 3), random.Between(1, 3)});
    const Tensor bias = AnyTensor(random, kFloat32, {channels});
    options.bias = bias.ref();
    options.out_type = random.Pick({kFloat32, kFloat16, kInt8});
    options.out_cast = {.rounding = Rounding::kFloor, .saturate = true};
    const Tensor y =
        Conv2D(
            Stored(x.ref(), {random.Pick({"NC1HWC0", "NCHW"}), "NCHW"}).ref(),
            w.ref(), options, &pool)
            .value();
    const Tensor sums =
        Expected(x, w, RealsOf(bias.ref()), options, y.layout().shape());
    EXPECT_TRUE(SameBytes(
        y.bytes(),
        Tensor::Copy(sums.ref(), y.layout(), options.out_cast)->bytes()))
        << i;
  }
}

TEST_P(Conv2DTest, DepthwiseInt8SumsAreThePlainOnes) {
  Random random(5);
  for (int i = 0; i < 12 && !HasFailure(); ++i) {
    const int64_t channels = random.Between(2, 70);
    Conv2DOptions options = {.strides = {1, random.Between(1, 2)},
                             .pads = {1, 0, random.Between(0, 2), 1},
                             .groups = channels,
                             .out_type = kFloat32};
    const Tensor x =
        AnyTensor(random, kInt8, {2, channels, 4, random.Between(5, 24)});
    const Tensor w =
        AnyTensor(random, kInt8, {channels, 1, 3, random.Between(1, 3)});
    // These sums are small enough for the oracle's float32.
    const Tensor bias =
        TensorOf(kInt32, {channels}, [&] { return random.Between(-999, 999); });
    options.bias = bias.ref();
    const Tensor y = Conv2D(x.ref(), w.ref(), options).value();
    EXPECT_EQ(RealsOf(y.ref()), RealsOf(Expected(x, w, RealsOf(bias.ref()),
                                                 options, y.layout().shape())
                                            .ref()))
        << i;
  }
}

// A dense filter that is zero off its diagonal takes the GEMM's path.
TEST_P(Conv2DTest, ADepthwiseEpilogueIsThatOfADiagonalFilter) {
  Random random(6);
  for (int i = 0; i < 16 && !HasFailure(); ++i) {
    const int64_t channels = random.Between(2, 40);
    const Tensor x = AnyTensor(random, kInt8, {2, channels, 5, 11});
    const Tensor w = AnyTensor(random, kInt8, {channels, 1, 2, 3});
    const Reals taps = RealsOf(w.ref());
    const Shape dense = {channels, channels, 2, 3};
    int64_t next = 0;
    const Tensor diagonal = TensorOf(kInt8, dense, [&] {
      const Shape at = Unravel(next++, dense);
      return at[0] == at[1] ? taps[at[0] * 6 + at[2] * 3 + at[3]] : 0;
    });
    // Some sums wrap.
    const Tensor bias = TensorOf(kInt32, {channels}, [&] {
      return random.Pick({0, INT32_MAX - 9999}) + random.Between(-9999, 9999);
    });
    const Tensor scale = AnyTensor(random, kFloat32, {channels});
    MatMulOptions product = {.bias = bias.ref(), .relu = i % 2 == 0};
    if (i % 4 >= 2) {
      product.scales.scale = scale.ref();
      product.out_type = random.Pick({kFloat32, kBFloat16});
    }
    const auto convolved = [&](const Tensor& filter, int64_t groups) {
      const Convolution convolution =
          Convolution::OfImages(x.ref(), filter.ref(), {.groups = groups},
                                product)
              .value();
      const Layout out =
          Layout::Make(product.out_type.value_or(kInt32), convolution.shape())
              .value();
      return convolution.Run(out, nullptr).value();
    };
    EXPECT_TRUE(SameBytes(convolved(w, channels).bytes(),
                          convolved(diagonal, 1).bytes()))
        << i;
  }
}

TEST_P(Conv2DTest, BandsThreadsAndOriginsChangeNothing) {
  Random random(2);
  ThreadPool pool(7);
  // A filter that picks the pixel below, for each channel.
  const int64_t side = 150;
  const Tensor x = AnyTensor(random, kInt8, {2, side, side, 40});
  int64_t next = 0;
  const Tensor w = TensorOf(kInt8, {3, 1, 40, 40}, [&] {
    const Shape at = Unravel(next++, {3, 1, 40, 40});
    return at[0] == 2 && at[2] == at[3] ? 1 : 0;
  });
  const Tensor y = Conv2D(Stored(x.ref(), {"NC1HWC0", "NHWC"}).ref(),
                          Stored(w.ref(), {"FRACTAL_Z", "HWCN"}).ref(),
                          {.pads = {1, 1, 0, 0}, .out_type = kInt8}, &pool)
                       .value();
  const Shape rows = {2, side - 1, side, 40};
  EXPECT_EQ(RealsOf({*y.layout().Slice({0, 0, 0, 0}, rows), y.bytes()}),
            RealsOf({*x.layout().Slice({0, 1, 0, 0}, rows), x.bytes()}));
}

TEST(Conv2DErrorTest, NamesWhatDoesNotFit) {
  Random random(3);
  const Tensor x = AnyTensor(random, kFloat16, {1, 4, 2, 2});
  const Tensor w = AnyTensor(random, kFloat16, {2, 4, 3, 1});
  EXPECT_ERROR(Conv2D(x.ref(), w.ref()),
               "larger than the padded input along H");
  EXPECT_ERROR(Conv2D(x.ref(), w.ref(), {.groups = 2}),
               "does not fit 4 channels in 2 groups");
  EXPECT_ERROR(Conv2D(x.ref(), w.ref(), {.strides = {0, 1}}),
               "strides is [0, 1]");
  EXPECT_ERROR(Conv2D(x.ref(), AnyTensor(random, kFloat16, {2, 4}).ref()),
               "is not 4-D");
}

}  // namespace
}  // namespace npuref
