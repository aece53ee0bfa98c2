#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "npuref/testing/check_kernel.h"

namespace npuref {
namespace {

using ::testing::HasSubstr;
using NamedSizes = std::map<std::string, int64_t>;

// All sizes are equal, so only trying tells which the scales follow.
constexpr char kCase[] =
    R"({"op": "MatMul", "outputs": [{"name": "y"}], "inputs": [
    {"name": "a", "dtype": "float32", "shape": [8, 8]}, {"name": "b", "dtype": "float32", "shape": [8, 8]},
    {"name": "t", "role": "token_scale", "dtype": "float32", "shape": [8], "range": [1, 2]}]})";

// It sums no more than `most_k`, and with `clears` starts from zero.
absl::Status Multiply(KernelCall& call, int64_t most_k = INT64_MAX,
                      bool clears = true) {
  const int64_t k = call.sizes.at("k");
  const int64_t n = call.sizes.at("n");
  const auto input = [&](int i) {
    return reinterpret_cast<const float*>(call.inputs[i].bytes.data());
  };
  auto* y = reinterpret_cast<float*>(call.outputs[0].bytes().data());
  for (int64_t i = 0; i < call.sizes.at("m") * n; ++i) {
    float sum = clears ? 0 : y[i];
    for (int64_t step = 0; step < std::min(k, most_k); ++step)
      sum += input(0)[i / n * k + step] * input(1)[step * n + i % n];
    y[i] = sum * input(2)[i / n];
  }
  return absl::OkStatus();
}

KernelReport Check(const KernelFunction& kernel) {
  const KernelOptions options = {
      .sizes = {{"m", {1, 2, 17, 64}}, {"n", {1, 3, 16, 64}}}, .runs = 30};
  return CheckKernel(kCase, kernel, options).value();
}

TEST(CheckKernelTest, PassesASoundKernelAlsoInItsOwnProcess) {
  const KernelFunction sound = [](KernelCall& call) { return Multiply(call); };
  for (const KernelFunction& kernel : {sound, InOwnProcess(sound, 60)}) {
    const KernelReport report = Check(kernel);
    EXPECT_TRUE(report.passed) << report.text;
    EXPECT_THAT(report.text, HasSubstr("after 30 runs"));
  }
}

TEST(CheckKernelTest, ShrinksAndNamesAFault) {
  const KernelReport report =
      Check([](KernelCall& call) { return Multiply(call, 100); });
  EXPECT_EQ(report.sizes, (NamedSizes{{"m", 1}, {"k", 101}, {"n", 1}}));
  EXPECT_EQ(report.comparison.value().cause.value().name, "k-tail");
  EXPECT_THAT(report.failing_case, HasSubstr("[101, 1]"));
}

TEST(CheckKernelTest, SumsThatStartFromThePrefillAreNotUnwritten) {
  const KernelReport report = Check([](KernelCall& call) {
    return Multiply(call, INT64_MAX, /*clears=*/false);
  });
  EXPECT_THAT(
      report.text,
      HasSubstr(
          "accumulator: the sums start from what the output's buffer held"));
}

TEST(CheckKernelTest, AnExceptionACrashAndAHangAreFailures) {
  const KernelFunction throws = [](KernelCall& call) {
    if (call.sizes.at("m") > 2) throw std::length_error("too many rows");
    return Multiply(call);
  };
  for (const KernelFunction& kernel : {throws, InOwnProcess(throws, 60)}) {
    const KernelReport report = Check(kernel);
    EXPECT_EQ(report.sizes, (NamedSizes{{"m", 17}, {"k", 1}, {"n", 1}}));
    EXPECT_THAT(report.text, HasSubstr("it threw an exception: too many rows"));
  }
  EXPECT_THAT(Check(InOwnProcess(
                        [](KernelCall&) -> absl::Status { std::_Exit(3); }, 60))
                  .text,
              HasSubstr("it exited with status 3"));
  const KernelFunction hangs = [](KernelCall&) {
    pause();
    return absl::OkStatus();
  };
  EXPECT_THAT(Check(InOwnProcess(hangs, 0.01)).text,
              HasSubstr("it did not end within 0.01 s"));
}

TEST(CheckKernelTest, CancellingEndsTheSearch) {
  const auto cancels = [](KernelCall&) {
    return absl::CancelledError("no device");
  };
  EXPECT_EQ(CheckKernel(kCase, cancels).status(),
            absl::CancelledError("no device"));
}

}  // namespace

}  // namespace npuref
