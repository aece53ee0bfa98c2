// The kernels of the quantisers, each beside a loop over single values.

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/kernels/quantize.h"
#include "npuref/selftest/oracle/formats.h"
#include "npuref/selftest/oracle/numbers.h"
#include "npuref/selftest/trial.h"

namespace npuref {
namespace {

using enum DataType;

// Often a tie of a narrow type, and now and then a special value.
float AnyFloat(Trial& trial) {
  if (trial.Between(0, 60) == 0)
    return trial.Pick({0.0F, -0.0F, INFINITY, -INFINITY, NAN, 0x1p-149F});
  const auto whole = static_cast<float>(trial.Between(-4100, 4100));
  return std::ldexp(whole, static_cast<int>(trial.Between(-22, 4)));
}

// Some columns of a row with a few steps, and what each value becomes.
class AnyRun {
 public:
  explicit AnyRun(Trial& trial) {
    run_.type = trial.Pick({kFloat32, kFloat16, kBFloat16, kInt8, kFloat8E5M2});
    run_.first = trial.Between(0, 40);
    run_.count = trial.Between(0, 30) == 0 ? 2100 : trial.Between(1, 150);
    bytes_.resize(ByteSize(run_.type, run_.count));
    run_.values = bytes_.data();
    for (int64_t i = 0; i < run_.count; ++i) {
      oracle::Put(run_.type, bytes_, i,
                  oracle::Encode(run_.type, AnyFloat(trial)));
      results_.push_back(static_cast<float>(
          oracle::Decode(run_.type, oracle::Get(run_.type, bytes_, i))));
    }
    for (int64_t steps = trial.Between(0, 3); steps > 0; --steps)
      AddStep(trial);
  }

  const RowRun& run() const { return run_; }
  const std::vector<float>& results() const { return results_; }

 private:
  void AddStep(Trial& trial) {
    const RowOp op =
        trial.Pick({RowOp::kMultiply, RowOp::kDivide, RowOp::kAdd});
    const int64_t block = trial.Pick({1, 3, 32, 128});
    std::vector<float>& operands = operands_[run_.step_count];
    operands.resize((run_.first + run_.count - 1) / block + 1);
    for (float& operand : operands) operand = AnyFloat(trial);
    for (int64_t i = 0; i < run_.count; ++i) {
      const float operand = operands[(run_.first + i) / block];
      if (op == RowOp::kMultiply) results_[i] *= operand;
      if (op == RowOp::kDivide) results_[i] /= operand;
      if (op == RowOp::kAdd) results_[i] += operand;
    }
    run_.Append({.op = op, .block = block, .operands = operands.data()});
  }

  RowRun run_ = {};
  std::vector<std::byte> bytes_;
  std::vector<float> operands_[RowRun::kMaxSteps];
  std::vector<float> results_;
};

float Measured(Measure measure, float value) {
  if (value == 0) return 0;
  if (measure == Measure::kValue) return value;
  if (measure == Measure::kNegatedValue) return -value;
  const bool counts = measure == Measure::kSize || std::isfinite(value);
  return counts ? std::fabs(value) : 0;
}

absl::Status CheckLargest(Trial& trial, Measure measure) {
  const AnyRun any(trial);
  const RowRun& run = any.run();
  const int64_t block = trial.Pick({1, 3, 32, 128});
  std::vector<float> got((run.first + run.count) / block + kMargin, -1);
  std::vector<float> want = got;
  for (int64_t i = 0; i < run.count; ++i) {
    const float value = Measured(measure, any.results()[i]);
    float& largest = want[(run.first + i) / block];
    if (value > largest) largest = value;
    if (std::isnan(value)) largest = NAN;
  }
  RaiseToLargest(measure, run, block, got.data());
  for (float& value : got) value = std::isnan(value) ? NAN : value;
  return trial.Expect("the largest of a block", std::as_bytes(std::span(got)),
                      std::as_bytes(std::span(want)));
}

absl::Status CheckStore(Trial& trial, DataType type, Rounding rounding) {
  const AnyRun any(trial);
  const bool is_wide = Bits(type) > 8;
  const DataType container = is_wide ? type : kUint8;
  const CastOptions options = {.rounding = is_wide ? Rounding::kRint : rounding,
                               .saturate = !is_wide};
  std::vector<std::byte> want(ByteSize(container, any.run().count) + kMargin,
                              std::byte{0xA5});
  std::vector<std::byte> got = want;
  for (int64_t i = 0; i < any.run().count; ++i) {
    const float value = any.results()[i];
    const uint64_t bits =
        oracle::Encode(type, std::isnan(value) ? NAN : value, options);
    oracle::Put(container, want, i, bits & ((uint64_t{1} << Bits(type)) - 1));
  }
  StoreQuantized(any.run(), type, rounding, got.data());
  return trial.Expect(
      absl::StrCat("a store of ", Name(type), " by ", Name(rounding)), got,
      want);
}

}  // namespace

absl::Status CheckQuantisers(Trial& trial) {
  for (int round = 0; round < 20; ++round) {
    for (const Measure measure : {Measure::kSize, Measure::kFiniteSize,
                                  Measure::kValue, Measure::kNegatedValue})
      NPUREF_RETURN_IF_ERROR(CheckLargest(trial, measure));
    // Rounding to the nearest has kernels of its own, and so gets most rounds.
    const auto rounding = static_cast<Rounding>(std::max(round - 15, 0));
    for (const DataType type :
         {kInt8, kUint8, kInt4, kFloat8E4M3Fn, kFloat8E5M2, kHiFloat8,
          kFloat4E2M1, kFloat4E1M2, kFloat16, kFloat32})
      NPUREF_RETURN_IF_ERROR(CheckStore(trial, type, rounding));
  }
  return absl::OkStatus();
}

}  // namespace npuref
