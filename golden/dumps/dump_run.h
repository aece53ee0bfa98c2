// The tensors of one run of a model: a folder of dumps or .npy files, or one
// file of several tensors. Two runs are paired by operator and tensor.

#ifndef NPUREF_GOLDEN_DUMPS_DUMP_RUN_H_
#define NPUREF_GOLDEN_DUMPS_DUMP_RUN_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

struct DumpedTensor {
  // Such as "MatMul.fc1:output.0". It is the same from one run to the next.
  std::string Label() const;
  // As its file describes it or, lacking the logical shape, as it is stored.
  absl::StatusOr<SharedTensor> Read() const;

  // Such as "MatMul.fc1", with "#2" for its second run.
  std::string op;
  std::string tensor;
  TensorFile file;
  std::string name_in_file;
};

// In the order in which the operators ran.
absl::StatusOr<std::vector<DumpedTensor>> ListRun(const std::string& folder);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_DUMPS_DUMP_RUN_H_
