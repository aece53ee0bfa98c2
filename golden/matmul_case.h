// The keys of a MatMul, in case files and in manifests.

#ifndef NPUREF_GOLDEN_MATMUL_CASE_H_
#define NPUREF_GOLDEN_MATMUL_CASE_H_

#include <string_view>
#include <vector>

#include "npuref/ops/matmul.h"
#include "npuref/ops/matmul_problem.h"
#include "npuref/serialization/json.h"

namespace npuref {

// The keys that say how products are summed, and all of a MatMul's.
std::vector<std::string_view> ArithmeticKeys();
std::vector<std::string_view> MatMulKeys();

// Everything but the tensors. Errors go to the field's document.
MatMulOptions ReadMatMulOptions(const JsonField& field);

// Reads "reduce_order" and "reduce_dtype".
Reduction ReadReduction(const JsonField& field);

// The options with the unit that they came to.
Json ToJson(const MatMulOptions& options, const MatMulProblem& problem);

// The keys of `npuref plan matmul --strategy`.
Json ToJson(const MatMulPlan& plan);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_MATMUL_CASE_H_
