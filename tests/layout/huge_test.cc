// Offsets past 2^32 elements. It needs 13 GiB.

#include "npuref/layout/tensor.h"
#include "npuref/tests/support/support.h"

namespace npuref {
namespace {

TEST(HugeTest, MoreThan2To32ElementsGoThereAndBack) {
  const Shape shape = {65541, 65539};
  const auto value = [](uint64_t index) {
    return static_cast<std::byte>(index * 0x9E3779B97F4A7C15 >> 56);
  };
  Tensor plain =
      Tensor::Allocate(Layout::Make(DataType::kInt8, shape).value()).value();
  for (int64_t i = 0; i < ElementCount(shape); ++i) plain.bytes()[i] = value(i);
  ThreadPool pool;
  const Tensor tiled =
      Tensor::Copy(plain.ref(),
                   Layout::Make(DataType::kInt8, shape, {"NZ"}).value(), {},
                   &pool)
          .value();
  for (int64_t r = 0; r < shape[0]; r += 13) {
    for (int64_t c = shape[1] - 1; c >= 0; c -= 1009) {
      ASSERT_EQ(
          tiled.bytes()[(c / 32 * RoundUp(shape[0], 16) + r) * 32 + c % 32],
          value(r * shape[1] + c));
    }
  }
  EXPECT_TRUE(SameBytes(ToPlain(tiled.ref(), DataType::kInt8, &pool)->bytes(),
                        plain.bytes()));
}

}  // namespace
}  // namespace npuref
