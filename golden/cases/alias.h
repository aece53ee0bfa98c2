// Says which of our operators a case means, where it uses a name of its own.

#ifndef NPUREF_GOLDEN_CASES_ALIAS_H_
#define NPUREF_GOLDEN_CASES_ALIAS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "npuref/base/progress.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

// `meanings` are "MEANING" or "OP=MEANING", and win over the case's "as". A
// meaning is an operator, a chain such as "MatMul+LeakyReLU(alpha=0.01)", or a
// graph's .json file. The case's "attrs" go to the operators that have them.
// Without a meaning, the case stays as it is.
absl::Status ApplyAlias(const std::vector<std::string>& meanings,
                        const std::string& case_path, Json& spec,
                        Warnings& warnings);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASES_ALIAS_H_
