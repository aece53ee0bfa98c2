// The dynamic quantisers on every target, against their steps written out one
// element at a time. tests/python/quantisers_test.py has each operator.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "npuref/catalog/call.h"
#include "npuref/ops/block_quant.h"
#include "npuref/selftest/oracle/formats.h"
#include "npuref/tests/support/tensors.h"

namespace npuref {
namespace {

using enum DataType;
using ::testing::ElementsAre;

NPUREF_SUITE_ON_EVERY_TARGET(QuantisersOnTargetTest);

absl::StatusOr<std::vector<Tensor>> Quantised(
    const std::map<std::string, TensorRef>& inputs, DataType type,
    ThreadPool* pool = nullptr) {
  return CallOperator("DynamicQuant", inputs,
                      absl::StrCat(R"({"dst_type": ")", Name(type), "\"}"),
                      pool);
}

TEST_P(QuantisersOnTargetTest, BlocksOfAnyShapeGetTheirOwnScales) {
  Random random(2);
  ThreadPool pool(3);
  for (int trial = 0; trial < 16; ++trial) {
    const BlockQuant quant = {
        .batches = 2,
        .rows = random.Between(1, 7),
        .columns = trial % 4 == 0 ? 9000 : random.Between(1, 200),
        .block_rows = random.Pick({1, 3, 128}),
        .block_columns = random.Pick({1, 32, 100, 5000}),
        .formula = ScaleFormula::kFiniteQuotient,
        .maximum = 448};
    const Shape shape = {quant.batches, quant.rows, quant.columns};
    const Tensor x = AnyTensor(random, kBFloat16, shape, 6);
    const auto got =
        quant.Run(x.ref(), {}, *Layout::Make(kFloat8E4M3Fn, shape), &pool);
    ASSERT_OK(got);

    const Reals xs = RealsOf(x.ref());
    const auto block_of = [&](int64_t i) {
      const int64_t row = i / quant.columns;
      const int64_t band =
          row / quant.rows * CeilDiv(quant.rows, quant.block_rows) +
          row % quant.rows / quant.block_rows;
      return band * CeilDiv(quant.columns, quant.block_columns) +
             i % quant.columns / quant.block_columns;
    };
    std::vector<float> scales(block_of(std::ssize(xs) - 1) + 1);
    for (int64_t i = 0; i < std::ssize(xs); ++i)
      scales[block_of(i)] = std::max(
          scales[block_of(i)], std::fabs(static_cast<float>(xs[i])) / 448);
    ASSERT_EQ(got->scales, scales) << "trial " << trial;
    for (int64_t i = 0; i < std::ssize(xs); i += 7) {
      ASSERT_EQ(oracle::Get(kFloat8E4M3Fn, got->y.bytes(), i),
                oracle::Encode(kFloat8E4M3Fn,
                               static_cast<float>(xs[i]) / scales[block_of(i)],
                               {.saturate = true}))
          << "trial " << trial << " at " << i;
    }
  }
}

TEST_P(QuantisersOnTargetTest, DynamicQuantAgreesWithThePlainSteps) {
  constexpr std::pair<DataType, float> kOutputs[] = {{kInt8, 127},
                                                     {kInt4, 7},
                                                     {kFloat8E4M3Fn, 448},
                                                     {kFloat8E5M2, 57344},
                                                     {kHiFloat8, 32768}};
  Random random(1);
  ThreadPool pool(3);
  for (int trial = 0; trial < 40; ++trial) {
    const auto [out_type, maximum] = kOutputs[trial % 5];
    const DataType type = random.Pick({kFloat16, kBFloat16, kFloat32});
    const int64_t rows = random.Between(1, 150);
    const int64_t columns = 2 * random.Between(1, 40);
    const int64_t first_group = random.Between(0, rows);
    const Tensor x = AnyTensor(random, type, {rows, columns}, 3);
    const Tensor smooth = AnyTensor(random, type, {2, columns}, 3);
    const Tensor ends = TensorOf(
        kInt32, {2},
        Reals{static_cast<double>(first_group), static_cast<double>(rows)});
    const Tensor stored = Stored(x.ref(), {random.Pick({"ND", "FRACTAL_NZ"})});
    const auto got = Quantised({{"x", stored.ref()},
                                {"smooth_scales", smooth.ref()},
                                {"group_index", ends.ref()}},
                               out_type, &pool);
    ASSERT_OK(got);

    const Reals xs = RealsOf(x.ref());
    const Reals factors = RealsOf(smooth.ref());
    const Reals scales = RealsOf(got->at(1).ref());
    const CastOptions cast = {
        .rounding = out_type == kHiFloat8 ? Rounding::kRound : Rounding::kRint,
        .saturate = true};
    for (int64_t row = 0; row < rows; ++row) {
      const auto smoothed = [&](int64_t column) {
        return static_cast<float>(xs[row * columns + column]) *
               static_cast<float>(
                   factors[(row < first_group ? 0 : columns) + column]);
      };
      float largest = 0;
      for (int64_t column = 0; column < columns; ++column)
        largest = std::max(largest, std::fabs(smoothed(column)));
      const float scale = largest * (1 / maximum);
      ASSERT_EQ(scales[row], scale) << "trial " << trial << ", row " << row;
      for (int64_t column = 0; column < columns; ++column) {
        const float quotient = largest == 0 ? 0 : smoothed(column) / scale;
        ASSERT_EQ(
            oracle::Get(out_type, got->at(0).bytes(), row * columns + column),
            oracle::Encode(out_type, quotient, cast))
            << "trial " << trial << " at " << row << ", " << column;
      }
    }
  }
}

TEST(DynamicQuantTest, RowsWithoutAUsableScaleGiveZeros) {
  const Tensor x =
      TensorOf(kFloat16, {4, 2}, Reals{0, 0, 1, -INFINITY, NAN, 3, -254, 5});
  const auto got = Quantised({{"x", x.ref()}}, kInt8);
  ASSERT_OK(got);
  EXPECT_THAT(RealsOf(got->at(0).ref()),
              ElementsAre(0, 0, 0, 0, 0, 0, -127, 2));
  EXPECT_THAT(ValuesOf<float>(got->at(1).bytes()),
              ElementsAre(0, INFINITY, ::testing::IsNan(), 2));
}

TEST(DynamicQuantTest, RefusesGroupsThatDoNotCoverTheRows) {
  const Tensor x = TensorOf(kFloat16, {2, 2}, Reals{1, 2, 3, 4});
  for (const Reals& ends :
       {Reals{1, 1}, Reals{3, 2}, Reals{-1, 2}, Reals{1, 3}}) {
    const Tensor index = TensorOf(kInt32, {2}, ends);
    EXPECT_ERROR(Quantised({{"x", x.ref()},
                            {"smooth_scales", x.ref()},
                            {"group_index", index.ref()}},
                           kInt8),
                 "group_index");
  }
}

}  // namespace
}  // namespace npuref
