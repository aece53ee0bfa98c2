// Calls any operator by its name. docs/operators.md lists the operators, with
// their inputs and options.

#ifndef NPUREF_CATALOG_CALL_H_
#define NPUREF_CATALOG_CALL_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/progress.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/tensor.h"

namespace npuref {

// `options` is the text of a JSON object, or empty. Its keys are the operator's
// options, and "out_dtype" and "out_format". Each of those two is for the first
// output, or is a list with an entry or a null for each.
//
// Gives the outputs in the operator's order. Fails with InvalidArgument on an
// unknown operator, input or option, and lists those that there are. `warnings`
// gets a line for each option that cannot act.
absl::StatusOr<std::vector<Tensor>> CallOperator(
    std::string_view op, const std::map<std::string, TensorRef>& inputs,
    std::string_view options = "", ThreadPool* pool = nullptr,
    Warnings* warnings = nullptr);

}  // namespace npuref

#endif  // NPUREF_CATALOG_CALL_H_
