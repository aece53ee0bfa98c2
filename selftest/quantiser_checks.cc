// The kernels of the quantisers, each beside a loop over single values.

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/kernels/quantize.h"
#include "npuref/selftest/oracle/numbers.h"
#include "npuref/selftest/trial.h"

namespace npuref {
namespace {

// Often a tie of a narrow type, and now and then a special value.
std::vector<float> AnyFloats(Trial& trial, int64_t count) {
  std::vector<float> values(count);
  for (float& value : values) {
    const auto whole = static_cast<float>(trial.Between(-4100, 4100));
    value = trial.Between(0, 40) == 0
                ? trial.Pick({0.0F, -0.0F, INFINITY, -INFINITY, NAN, 0x1p-149F})
                : std::ldexp(whole, static_cast<int>(trial.Between(-22, 4)));
  }
  return values;
}

// CPUs differ in the sign of a NaN that they make.
absl::Status ExpectFloats(Trial& trial, std::string_view what,
                          std::vector<float> got, std::vector<float> want) {
  for (std::vector<float>* values : {&got, &want}) {
    for (float& value : *values) value = std::isnan(value) ? NAN : value;
  }
  return trial.Expect(what, std::as_bytes(std::span(got)),
                      std::as_bytes(std::span(want)));
}

// Some columns of a row that is cut into blocks.
struct Piece {
  explicit Piece(Trial& trial)
      : block(trial.Pick({1, 3, 32, 128})),
        first(trial.Between(0, 40)),
        count(trial.Between(1, 150)),
        values(AnyFloats(trial, count + kMargin)) {}

  int64_t BlockOf(int64_t i) const { return (first + i) / block; }
  RowRun Run() {
    return {.values = values.data(), .count = count, .first = first};
  }

  int64_t block;
  int64_t first;
  int64_t count;
  std::vector<float> values;
};

absl::Status CheckCombine(Trial& trial, RowOp op) {
  Piece piece(trial);
  const std::vector<float> operands =
      AnyFloats(trial, piece.BlockOf(piece.count - 1) + 1);
  std::vector<float> want = piece.values;
  for (int64_t i = 0; i < piece.count; ++i) {
    const float operand = operands[piece.BlockOf(i)];
    if (op == RowOp::kMultiply) want[i] *= operand;
    if (op == RowOp::kDivide) want[i] /= operand;
    if (op == RowOp::kAdd) want[i] += operand;
  }
  CombineBlocks(op, piece.Run(), piece.block, operands.data());
  return ExpectFloats(trial, "a step by blocks", piece.values, want);
}

float Measured(Measure measure, float value) {
  if (measure == Measure::kValue) return value;
  if (measure == Measure::kNegatedValue) return -value;
  const bool counts = measure == Measure::kSize || std::isfinite(value);
  return counts ? std::fabs(value) : 0;
}

absl::Status CheckLargest(Trial& trial, Measure measure) {
  Piece piece(trial);
  std::vector<float> got(piece.BlockOf(piece.count - 1) + kMargin, -1);
  std::vector<float> want = got;
  for (int64_t i = 0; i < piece.count; ++i) {
    const float value = Measured(measure, piece.values[i]);
    float& largest = want[piece.BlockOf(i)];
    const bool is_plus_zero = std::bit_cast<uint32_t>(value) == 0;
    if (std::isnan(value) || value > largest || (is_plus_zero && largest == 0))
      largest = value;
  }
  RaiseToLargest(measure, piece.Run(), piece.block, got.data());
  return ExpectFloats(trial, "the largest of a block", got, want);
}

absl::Status CheckStore(Trial& trial, DataType type, Rounding rounding) {
  Piece piece(trial);
  std::vector<std::byte> want(piece.count + kMargin, std::byte{0xA5});
  std::vector<std::byte> got = want;
  for (int64_t i = 0; i < piece.count; ++i) {
    const uint64_t bits = oracle::Encode(
        type, piece.values[i], {.rounding = rounding, .saturate = true});
    want[i] = static_cast<std::byte>(bits & ((1U << Bits(type)) - 1));
  }
  StoreQuantized(piece.values.data(), piece.count, type, rounding, got.data());
  return trial.Expect(
      absl::StrCat("a store of ", Name(type), " by ", Name(rounding)), got,
      want);
}

}  // namespace

absl::Status CheckQuantisers(Trial& trial) {
  using enum DataType;
  for (int round = 0; round < 12; ++round) {
    for (const RowOp op : {RowOp::kMultiply, RowOp::kDivide, RowOp::kAdd})
      NPUREF_RETURN_IF_ERROR(CheckCombine(trial, op));
    for (const Measure measure : {Measure::kSize, Measure::kFiniteSize,
                                  Measure::kValue, Measure::kNegatedValue})
      NPUREF_RETURN_IF_ERROR(CheckLargest(trial, measure));
    // Rounding to the nearest has kernels of its own, and so gets most rounds.
    const auto rounding = static_cast<Rounding>(std::max(round - 7, 0));
    for (const DataType type :
         {kInt8, kUint8, kInt4, kFloat8E4M3Fn, kFloat8E5M2, kHiFloat8,
          kFloat4E2M1, kFloat4E1M2})
      NPUREF_RETURN_IF_ERROR(CheckStore(trial, type, rounding));
  }
  return absl::OkStatus();
}

}  // namespace npuref
