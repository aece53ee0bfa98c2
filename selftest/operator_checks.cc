// The kernels that only whole operators reach: packing, sums as integers, sums
// in float64, and depthwise sums.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/ops/conv2d.h"
#include "npuref/ops/matmul.h"
#include "npuref/selftest/oracle/formats.h"
#include "npuref/selftest/oracle/numbers.h"
#include "npuref/selftest/trial.h"

namespace npuref {
namespace {

// Whole numbers times a power of two, whose products add up without rounding.
// Plain arithmetic in float64 is then the oracle of every unit.
struct ExactFactors {
  ExactFactors(Trial& trial, DataType type, const Shape& shape, double step)
      : values(ElementCount(shape)), bytes(ByteSize(type, std::ssize(values))) {
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      values[i] = step * static_cast<double>(trial.Between(-127, 127));
      oracle::Put(type, bytes, i, oracle::Encode(type, values[i]));
    }
    view = {.type = type, .shape = shape, .data = bytes.data()};
  }

  std::vector<double> values;
  std::vector<std::byte> bytes;
  TensorView view;
};

absl::Status ExpectSums(Trial& trial, std::string_view what, const Tensor& got,
                        const std::vector<double>& sums) {
  const std::vector<float> want(sums.begin(), sums.end());
  return trial.Expect(what, got.bytes(), std::as_bytes(std::span(want)));
}

absl::Status CheckMatMul(Trial& trial, DataType type, const std::string& unit,
                         double step) {
  // Large enough for whole numbers to be summed as integers.
  constexpr int64_t kRows = 65;
  constexpr int64_t kDepth = 67;
  constexpr int64_t kColumns = 70;
  const ExactFactors a(trial, type, {kRows, kDepth}, step);
  const ExactFactors b(trial, type, {kDepth, kColumns}, step);
  std::vector<double> sums(kRows * kColumns);
  for (int64_t at = 0; at < std::ssize(sums); ++at) {
    for (int64_t k = 0; k < kDepth; ++k) {
      sums[at] += a.values[at / kColumns * kDepth + k] *
                  b.values[k * kColumns + at % kColumns];
    }
  }
  NPUREF_ASSIGN_OR_RETURN(const TensorRef left, TensorRef::Of(a.view));
  NPUREF_ASSIGN_OR_RETURN(const TensorRef right, TensorRef::Of(b.view));
  NPUREF_ASSIGN_OR_RETURN(const Tensor got,
                          MatMul(left, right, {.unit = unit}));
  return ExpectSums(trial, absl::StrCat(unit, " on ", Name(type)), got, sums);
}

absl::Status CheckDepthwise(Trial& trial, DataType type) {
  constexpr int64_t kChannels = 21;
  constexpr int64_t kTaps = 3;
  constexpr int64_t kPixels = 13;
  constexpr int64_t kWidth = kPixels + kTaps - 1;
  const ExactFactors x(trial, type, {1, kChannels, 1, kWidth}, 1);
  const ExactFactors w(trial, type, {kChannels, 1, 1, kTaps}, 1);
  std::vector<double> sums(kChannels * kPixels);
  for (int64_t at = 0; at < std::ssize(sums); ++at) {
    const int64_t channel = at / kPixels;
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      sums[at] += x.values[channel * kWidth + at % kPixels + tap] *
                  w.values[channel * kTaps + tap];
    }
  }
  NPUREF_ASSIGN_OR_RETURN(const TensorRef image, TensorRef::Of(x.view));
  NPUREF_ASSIGN_OR_RETURN(const TensorRef filter, TensorRef::Of(w.view));
  NPUREF_ASSIGN_OR_RETURN(
      const Tensor got,
      Conv2D(image, filter,
             {.groups = kChannels, .out_type = DataType::kFloat32}));
  return ExpectSums(trial,
                    absl::StrCat("a depthwise convolution of ", Name(type)),
                    got, sums);
}

}  // namespace

absl::Status CheckOperators(Trial& trial) {
  for (const DataType type :
       {DataType::kFloat16, DataType::kBFloat16, DataType::kFloat32}) {
    for (const double step : {1.0, 0.125})
      NPUREF_RETURN_IF_ERROR(CheckMatMul(trial, type, "fp32", step));
  }
  NPUREF_RETURN_IF_ERROR(CheckMatMul(trial, DataType::kFloat32, "exact", 0.5));
  NPUREF_RETURN_IF_ERROR(CheckDepthwise(trial, DataType::kFloat32));
  return CheckDepthwise(trial, DataType::kInt8);
}

}  // namespace npuref
