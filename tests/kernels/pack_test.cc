// The kernels that prepare a GEMM's operands, against a loop over elements.

#include "npuref/kernels/pack.h"

#include <algorithm>
#include <cmath>

#include "npuref/kernels/gemm.h"
#include "npuref/kernels/gemm_whole_numbers.h"
#include "npuref/selftest/oracle/formats.h"
#include "npuref/selftest/oracle/numbers.h"
#include "npuref/tests/support/support.h"

namespace npuref {
namespace {

using enum DataType;

NPUREF_SUITE_ON_EVERY_TARGET(PackTest);

oracle::Real ValueAt(DataType type, Bytes bytes, int64_t index) {
  return oracle::Decode(type, oracle::Get(type, bytes, index));
}

// Returns whether the target has a loop for the type.
bool CheckPanels(Random& random, DataType type) {
  const DataType packed = type == kInt8 ? kInt8 : kFloat32;
  const int64_t rows = random.Between(1, 13);
  const int64_t columns = random.Between(1, 200);
  const int64_t pitch = ByteSize(type, columns + random.Pick({0, 1, 7}));
  const int64_t panel = GemmPanelWidth();
  const int64_t count = rows * RoundUp(columns, panel);
  const GuardedBuffer in(
      random.Fill((rows - 1) * pitch + ByteSize(type, columns)));
  const GuardedBuffer out(random.Fill(ByteSize(packed, count)));
  const RowMajorBlock block = {.type = type,
                               .data = in.bytes().data(),
                               .pitch = pitch,
                               .rows = rows,
                               .columns = columns};
  if (!PackPanels(block, packed, out.bytes().data())) return false;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t row = i / panel % rows;
    const int64_t column = i / panel / rows * panel + i % panel;
    const oracle::Real want =
        column < columns
            ? ValueAt(type, in.bytes().subspan(row * pitch), column)
            : 0;
    const oracle::Real got = ValueAt(packed, out.bytes(), i);
    const bool is_same =
        std::isnan(want)
            ? std::isnan(got)
            : got == want && std::signbit(got) == std::signbit(want);
    EXPECT_TRUE(is_same) << Name(type) << " at " << row << ", " << column;
  }
  return true;
}

TEST_P(PackTest, PacksRowsIntoPanelsAndFillsTheLastWithZeros) {
  Random random(1);
  for (int i = 0; i < 400 && !HasFailure(); ++i) {
    const DataType type = random.Pick({kInt8, kFloat16, kBFloat16, kFloat32});
    EXPECT_TRUE(CheckPanels(random, type) || type == kFloat16) << Name(type);
  }
}

TEST_P(PackTest, FindsAnyFactorThatIsNoSmallWholeNumber) {
  constexpr int64_t kRows = 3;
  constexpr int64_t kDepth = 37;
  const GemmKernel kernel = WholeNumberKernel();
  const int64_t columns = GemmPanelWidth();
  const auto scratch = [&](int64_t lines) {
    return ByteVector(RoundUp(kernel.PreparedBytes(lines, kDepth), 64));
  };
  const GuardedBuffer a_prepared(scratch(kRows));
  const GuardedBuffer b_prepared(scratch(columns));
  const auto largest_product = [&](const std::vector<float>& a,
                                   const std::vector<float>& b) {
    const GemmBlock block = {.m = kRows,
                             .k = kDepth,
                             .n = columns,
                             .a = BytesOf(a).data(),
                             .a_pitch = kDepth,
                             .b = BytesOf(b).data(),
                             .a_prepared = a_prepared.bytes().data(),
                             .b_prepared = b_prepared.bytes().data()};
    kernel.prepare_a({}, block);
    kernel.prepare_b({}, block);
    return LargestProduct(block);
  };
  std::vector<float> a(kRows * kDepth, -0.0F);
  const std::vector<float> b(columns * kDepth, -3);
  for (float& factor : a) {
    factor = -127;
    EXPECT_EQ(largest_product(a, b), 381);
    for (const float other : {128.0F, 0.5F, -1e-30F, 1e30F, INFINITY, NAN}) {
      factor = other;
      EXPECT_EQ(largest_product(a, b), std::nullopt) << other;
    }
    factor = 2;
  }
}

}  // namespace
}  // namespace npuref
