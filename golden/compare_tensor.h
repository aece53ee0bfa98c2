// The comparisons of one tensor in memory that the other jobs build on.

#ifndef NPUREF_GOLDEN_COMPARE_TENSOR_H_
#define NPUREF_GOLDEN_COMPARE_TENSOR_H_

#include <map>
#include <span>
#include <string>
#include <string_view>
#include "absl/status/statusor.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/thread_pool.h"
#include "npuref/catalog/operator.h"
#include "npuref/catalog/problem.h"
#include "npuref/golden/compare.h"
#include "npuref/layout/tensor.h"
#include "npuref/verdict/comparison.h"

namespace npuref {

// Compare, for callers that judge several tensors: a blind pass is returned as
// it is, for RefuseBlindPass to see together with the others. `uncast_golden`
// is what `golden` was cast from, if it was.
absl::StatusOr<Comparison> CompareOneOfMany(
    const TensorRef& golden, Bytes actual, const CompareOptions& options,
    ThreadPool* pool, const TensorRef* uncast_golden = nullptr);

// Judges a device's first output by the inputs alone. The problem was bound to
// give the type of `actual`. With its operator's `ports`, a cause can name any
// input.
absl::StatusOr<Comparison> CompareWithProblem(const Problem& problem,
                                              Inputs inputs,
                                              const TensorRef& actual,
                                              const CompareOptions& options,
                                              ThreadPool* pool,
                                              std::span<const Port> ports = {});

// The same for an operator by its name, with the options of CallOperator, and
// with "rule" and "metrics" in place of the output's. An error names the
// operands.
absl::StatusOr<Comparison> CompareWithOperator(
    std::string_view op, const std::map<std::string, TensorRef>& inputs,
    std::string_view options, const TensorRef& actual, ThreadPool* pool);

// The keys "rule" and "metrics".
inline constexpr std::string_view kCompareKeys[] = {"rule", "metrics"};
absl::StatusOr<CompareOptions> ReadCompareOptions(const JsonField& options);

// The result, unless it is an error or a blind pass.
absl::StatusOr<Comparison> UnlessBlind(absl::StatusOr<Comparison> result);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_COMPARE_TENSOR_H_
