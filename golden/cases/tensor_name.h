// The names of tensors and of cases, which become the names of files.

#ifndef NPUREF_GOLDEN_CASES_TENSOR_NAME_H_
#define NPUREF_GOLDEN_CASES_TENSOR_NAME_H_

#include <string>

#include "absl/status/status.h"

namespace npuref {

// Fails unless `name` is safe as a file's name: 1 to 200 bytes, without slashes
// or control characters, and not starting with a dot.
absl::Status CheckTensorName(const std::string& name);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASES_TENSOR_NAME_H_
