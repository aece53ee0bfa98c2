// The keys of a MatMul, in case files and in manifests.

#ifndef NPUREF_GOLDEN_MATMUL_CASE_H_
#define NPUREF_GOLDEN_MATMUL_CASE_H_

#include <string_view>
#include <vector>

#include "npuref/golden/case.h"
#include "npuref/ops/matmul_backward.h"
#include "npuref/ops/matmul_problem.h"
#include "npuref/serialization/json.h"

namespace npuref {

std::vector<std::string_view> MatMulKeys();

// Everything but the tensors. Errors go to the field's document.
MatMulOptions ReadMatMulOptions(const JsonField& field);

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
