// The keys of a MatMul, in case files and in manifests.

#ifndef NPUREF_GOLDEN_MATMUL_CASE_H_
#define NPUREF_GOLDEN_MATMUL_CASE_H_

#include <string_view>
#include <vector>

#include <string>
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/golden/case.h"
#include "npuref/ops/matmul.h"
#include "npuref/ops/matmul_backward.h"
#include "npuref/ops/matmul_plan.h"
#include "npuref/ops/matmul_problem.h"
#include "npuref/ops/reduction.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {

std::vector<std::string_view> MatMulKeys();

// Everything but the tensors. Errors go to the field's document.
MatMulOptions ReadMatMulOptions(const JsonField& field);

// Of an input after A and B.
std::string RoleOf(const CaseTensor& input);

// Gives the options their bias and scales.
absl::Status BindRoles(const Case& spec,
                       const std::vector<SharedTensor>& inputs,
                       MatMulOptions& options);

// Without a strategy, for one rank.
absl::StatusOr<MatMulPlan> PlanOfShapes(const Shape& a, const Shape& b,
                                        const MatMulOptions& options);
// The same from the shapes of the case's first two inputs.
absl::StatusOr<MatMulPlan> PlanOfCase(const Case& spec,
                                      const MatMulOptions& options);

// Reads "reduce_order" and "reduce_dtype".
Reduction ReadReduction(const JsonField& field);

// The options with the unit that they came to.
Json ToJson(const MatMulOptions& options, const MatMulProblem& problem);

// Adds one operand's gradient: whole, and for each rank before and after its
// sum.
absl::Status WriteGradient(const GoldenJob& job, const MatMulGradient& gradient,
                           const CaseTensor& output, bool with_ranks);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_MATMUL_CASE_H_
