// How large the partial sums of a case may grow without rounding, and how that
// is shared between the products, the scales and what is added to them.

#ifndef NPUREF_GOLDEN_CASES_EXACT_BUDGET_H_
#define NPUREF_GOLDEN_CASES_EXACT_BUDGET_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/progress.h"
#include "npuref/golden/cases/case.h"
#include "npuref/golden/values/formula_tensor.h"

namespace npuref {

// The type holds every whole number up to this size.
int64_t WholeNumbersIn(DataType type);

// A whole number from -most to most, other than 0. If `most` is at least 2, its
// size is odd where `place` is even, so that neighbours differ.
double SignedValue(uint32_t word, int64_t most, int64_t place);

// The largest size of a partial sum, and what sets it.
struct SumLimit {
  // `role` is such as "the output's type".
  void NarrowTo(DataType type, std::string_view role);
  // For the narrowest accumulator that may sum such factors. `unit` may be
  // empty.
  absl::Status NarrowToUnit(DataType factors, std::string_view unit);

  // The error for sums of `count` terms that do not fit.
  absl::Status TooSmallFor(int64_t count) const;

  int64_t most = INT32_MAX;
  std::string holder = "int32";
};

// An input, and the largest whole number that reaches its operator unchanged.
struct ExactInput {
  // Fails unless the input is random, and of a type of numbers.
  static absl::StatusOr<ExactInput> Of(CaseTensor& tensor, Warnings& warnings);

  CaseTensor* tensor;
  int64_t most;
};

struct ExactBudget {
  // Gives the addends and the scales their formulas. Returns the limit that
  // they leave for the sum of the products themselves.
  SumLimit Settle() const;

  SumLimit limit;
  // Biases, offsets and the other operands of an Add.
  std::vector<ExactInput> addends;
  // Of the operands, and of the finished sums.
  std::vector<ExactInput> inner_scales;
  std::vector<ExactInput> outer_scales;
  // Whether the output holds a sum times any small power of two.
  bool output_has_range = false;
  // By what else the products may be multiplied or divided before an addition.
  int64_t other_factor = 1;
};

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASES_EXACT_BUDGET_H_
