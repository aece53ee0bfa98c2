// Shapes, formats, parts of K, strategies and errors.

#include "npuref/ops/matmul.h"

#include <cmath>

#include "npuref/tests/support/tensors.h"

namespace npuref {
namespace {

using enum DataType;

NPUREF_SUITE_ON_EVERY_TARGET(MatMulTest);

Tensor Transposed(const Tensor& tensor) {
  return ToPlain({tensor.layout().Transposed(), tensor.bytes()},
                 tensor.layout().type())
      .value();
}

Storage AnyMatrixFormat(Random& random) {
  return {random.Pick({"ND", "FRACTAL_NZ", "FRACTAL_ZZ", "FRACTAL_ZN",
                       "..., R/3, C/5, R%3, C%5"})};
}

// The fp32 unit on `parts` equal parts of K, added in rising order.
Tensor Expected(const Tensor& a, const Tensor& b, const Reals& bias,
                const Shape& shape, int64_t parts = 1) {
  const Reals left = RealsOf(a.ref());
  const Reals right = RealsOf(b.ref());
  const int64_t depth = a.layout().shape().back();
  const auto index = [&](const Shape& of, const Shape& at, int64_t row,
                         int64_t column) {
    int64_t matrix = 0;
    for (int axis = 0; axis < of.size() - 2; ++axis)
      matrix = matrix * of[axis] + at[at.size() - of.size() + axis] % of[axis];
    return (matrix * of[of.size() - 2] + row) * of.back() + column;
  };
  int64_t next = 0;
  return TensorOf(kFloat32, shape, [&] {
    const Shape at = Unravel(next++, shape);
    float total = 0;
    for (int64_t first = 0; first < depth; first += CeilDiv(depth, parts)) {
      float sum =
          first == 0 && !bias.empty() ? static_cast<float>(bias[at.back()]) : 0;
      for (int64_t k = first;
           k < std::min(depth, first + CeilDiv(depth, parts)); ++k) {
        sum = std::fma(
            static_cast<float>(
                left[index(a.layout().shape(), at, at[at.size() - 2], k)]),
            static_cast<float>(
                right[index(b.layout().shape(), at, k, at.back())]),
            sum);
      }
      total = first == 0 ? sum : total + sum;
    }
    return total;
  });
}

TEST_P(MatMulTest, TakesAnyBatchesTransposesAndFormats) {
  Random random(1);
  ThreadPool pool(3);
  for (int i = 0; i < 150 && !HasFailure(); ++i) {
    Shape shape;
    Shape shapes[2];
    for (int64_t axes = random.Between(0, 3); axes > 0; --axes) {
      shape.push_back(1);
      const int64_t extent = random.Between(1, 3);
      for (Shape& operand : shapes) {
        if (operand.empty() && random.OneIn(3) && &operand == &shapes[i % 2])
          continue;
        operand.push_back(random.OneIn(3) ? 1 : extent);
        shape.back() = std::max(shape.back(), operand.back());
      }
    }
    const int64_t m = random.Between(1, 20);
    const int64_t k = random.Between(1, 40);
    const int64_t n = random.Between(1, 40);
    for (const auto& [target, extent] : {std::pair(&shapes[0], m),
                                         {&shapes[0], k},
                                         {&shapes[1], k},
                                         {&shapes[1], n},
                                         {&shape, m},
                                         {&shape, n}}) {
      target->push_back(extent);
    }
    const DataType type = random.Pick({kFloat32, kFloat16, kFloat4E2M1});
    const Tensor a = AnyTensor(random, type, shapes[0]);
    const Tensor b = AnyTensor(random, type, shapes[1]);
    const Tensor bias = AnyTensor(random, kFloat16, {n});
    const MatMulOptions options = {
        .bias = bias.ref(),
        .transpose_a = random.OneIn(2),
        .transpose_b = random.OneIn(2),
        .split_k = random.OneIn(2) ? 1 : random.Between(1, k),
        .out_type = random.Pick({kFloat32, kFloat16, kInt4}),
        .out_storage = AnyMatrixFormat(random)};
    const Tensor left =
        Stored(options.transpose_a ? Transposed(a).ref() : a.ref(),
               AnyMatrixFormat(random));
    const Tensor right =
        Stored(options.transpose_b ? Transposed(b).ref() : b.ref(),
               AnyMatrixFormat(random));
    const Tensor got = MatMul(left.ref(), right.ref(), options, &pool).value();
    ASSERT_EQ(got.layout().shape(), shape);
    const Tensor want =
        Tensor::Copy(
            Expected(a, b, RealsOf(bias.ref()), shape, options.split_k).ref(),
            got.layout())
            .value();
    EXPECT_TRUE(SameBytes(got.bytes(), want.bytes()))
        << left.layout().ToString() << " times " << right.layout().ToString();
  }
}

TEST_P(MatMulTest, CrossesEveryTileAndBlockBoundary) {
  Random random(2);
  for (const Shape& size :
       {Shape{70, 530, 300}, Shape{5, 150, 2100}, Shape{1300, 3, 1300}}) {
    const Tensor a = AnyTensor(random, kFloat16, {size[0], size[1]});
    const Tensor b = AnyTensor(random, kFloat16, {size[1], size[2]});
    const Tensor want = MatMul(a.ref(), b.ref()).value();
    if (size[0] < 1000)
      EXPECT_TRUE(SameBytes(want.bytes(),
                            Expected(a, b, {}, {size[0], size[2]}).bytes()));
    for (const int threads : {2, 7}) {
      ThreadPool pool(threads);
      EXPECT_TRUE(SameBytes(
          MatMul(a.ref(), Stored(b.ref(), {"NZ"}).ref(), {}, &pool)->bytes(),
          want.bytes()));
    }
  }
}

TEST_P(MatMulTest, AKCutAddsItsPartialsInRankOrderWithTheBiasOnTheFirst) {
  Random random(3);
  const Tensor a = AnyTensor(random, kFloat16, {2, 12, 48});
  const Tensor b = AnyTensor(random, kFloat16, {48, 20});
  const Tensor bias = AnyTensor(random, kFloat32, {20});
  for (const int64_t k_cut : {1, 2, 3, 4}) {
    const MatMulOptions options = {
        .bias = bias.ref(),
        .distribution = Distribution{{{2, 3, k_cut}, {k_cut, 5}}, 60 * k_cut}};
    EXPECT_TRUE(SameBytes(
        MatMul(a.ref(), b.ref(), options)->bytes(),
        Expected(a, b, RealsOf(bias.ref()), {2, 12, 20}, k_cut).bytes()));
  }
}

TEST(MatMulEdgeTest, EmptyTensorsAreFine) {
  const Tensor bias = TensorOf(kFloat32, {2}, {1, -2});
  const auto empty = [](const Shape& shape) {
    return TensorOf(kFloat32, shape, Reals());
  };
  EXPECT_EQ(RealsOf(MatMul(empty({2, 0}).ref(), empty({0, 2}).ref(),
                           {.bias = bias.ref()})
                        ->ref()),
            (Reals{1, -2, 1, -2}));
  EXPECT_EQ(MatMul(empty({0, 0}).ref(), empty({0, 2}).ref())->layout().shape(),
            (Shape{0, 2}));
}

TEST(MatMulEdgeTest, NamesWhatIsWrong) {
  Random random(4);
  const Tensor a = AnyTensor(random, kFloat16, {4, 6});
  const Tensor b = AnyTensor(random, kFloat16, {6, 8});
  const auto with = [&](const MatMulOptions& options) {
    return MatMul(a.ref(), b.ref(), options);
  };
  EXPECT_ERROR(
      MatMul(a.ref(), a.ref()),
      "K differs: axis 1 of A [4, 6] is 6, and axis 0 of B [4, 6] is 4");
  EXPECT_ERROR(MatMul(AnyTensor(random, kInt8, {2, 1, 1}).ref(),
                      AnyTensor(random, kInt8, {3, 1, 1}).ref()),
               "batch axes do not broadcast");
  EXPECT_ERROR(MatMul(a.ref(), AnyTensor(random, kFloat32, {6, 1}).ref()),
               "no MatMul takes A of float16 and B of float32");
  EXPECT_ERROR(MatMul(a.ref(), AnyTensor(random, kFloat16, {6}).ref()),
               "B has shape [6]");
  EXPECT_ERROR(MatMul(a.ref(), {b.layout(), b.bytes().first(10)}),
               "B: size is 10 bytes");
  EXPECT_ERROR(with({.bias = a.ref()}), "does not end in N = 8");
  EXPECT_ERROR(with({.unit = "int32"}), "is not for float16");
  EXPECT_ERROR(with({.unit = "v100"}), "unknown unit \"v100\"");
  EXPECT_ERROR(with({.unit = "block=0,align=25"}),
               "block is \"0\"; it must be from 1 to 256");
  EXPECT_ERROR(with({.unit = "block=16,align=25,result=24"}), "from 1 to 23");
  EXPECT_ERROR(with({.unit = "block=16,align=25,round=up"}), "trunc or rint");
  EXPECT_ERROR(with({.unit = "block=16"}), "both block and align");
  EXPECT_ERROR(with({.unit = "block=16,block=8,align=3"}), "twice");
  EXPECT_ERROR(with({.precision = "tf32"}), "is for float32");
  EXPECT_ERROR(with({.split_k = 7}), "from 1 to K = 6");
  EXPECT_ERROR(with({.out_type = kBool}), "cannot be bool");
  EXPECT_ERROR(with({.distribution = Distribution{{{3, 1}, {1, 1}}}}),
               "the cut of 3 on axis 0 of A does not divide its size, 4");
}

}  // namespace
}  // namespace npuref
