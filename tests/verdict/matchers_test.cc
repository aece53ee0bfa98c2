// The GoogleTest matchers, where they add something to a comparison.

#include "npuref/testing/matchers.h"

#include <cmath>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "npuref/tests/support/tensors.h"

namespace npuref {
namespace {

using enum DataType;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(MatchersTest, JudgeAnOutputByItsOperandsAlone) {
  const Tensor a = TensorOf(kFloat32, {2, 2}, {1, 2, 3, 4});
  const OutputMatcher is_square =
      MatchesComputation(Computation::OfMatMul(a.ref(), a.ref()), a.layout());
  EXPECT_THAT(std::vector<float>({7, 10, 15, 22.000002}), is_square);
  EXPECT_THAT(std::vector<float>({7, 10, 15, 22.001}), Not(is_square));
  EXPECT_THAT(std::vector<float>({7, 10, 15}), Not(is_square));
}

TEST(MatchersTest, PrintTheWarningsOfAPassAndRefuseABlindOne) {
  const Tensor zeros = TensorOf(kFloat32, {2}, {0, 0});
  ::testing::internal::CaptureStdout();
  EXPECT_THAT(zeros.bytes(), MatchesTensor(zeros.ref()));
  EXPECT_THAT(::testing::internal::GetCapturedStdout(),
              HasSubstr("npuref: the golden is all zeros"));
  const Tensor nan = TensorOf(kFloat32, {1}, {NAN});
  EXPECT_THAT(nan.bytes(), Not(MatchesTensor(nan.ref())));
}

}  // namespace
}  // namespace npuref
