// An operator that the user computes: we make the inputs, and take the outputs
// back as plain files.

#ifndef NPUREF_GOLDEN_EXTERNAL_GOLDEN_H_
#define NPUREF_GOLDEN_EXTERNAL_GOLDEN_H_

#include <string>

#include "absl/status/status.h"
#include "npuref/golden/golden_job.h"

namespace npuref {

// Where the user's result for an output lies in a folder.
std::string ExpectedFile(const std::string& folder, const std::string& output);

// `expected` is the folder of the outputs, or empty to write only the inputs.
absl::Status WriteExternalGolden(const GoldenJob& job,
                                 const std::string& expected);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_EXTERNAL_GOLDEN_H_
