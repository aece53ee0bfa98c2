// Finds the dump of one launch of an operator. A graph's launch is one file.
// The single-operator API, aclnn, writes the inputs and then the outputs as
// two.

#ifndef NPUREF_GOLDEN_DUMPS_LAUNCH_H_
#define NPUREF_GOLDEN_DUMPS_LAUNCH_H_

#include <string>

#include "absl/status/statusor.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

struct Launch {
  // `path` is either of its files.
  static absl::StatusOr<Launch> Open(const std::string& path);

  // As far as the name tells, such as "MatMulV2".
  std::string type;
  TensorFile inputs;
  TensorFile outputs;
};

}  // namespace npuref

#endif  // NPUREF_GOLDEN_DUMPS_LAUNCH_H_
