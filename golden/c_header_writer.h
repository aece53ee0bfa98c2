// Writes a golden's tensors as arrays in C headers, one for each subfolder, for
// a target that has no file system.

#ifndef NPUREF_GOLDEN_C_HEADER_WRITER_H_
#define NPUREF_GOLDEN_C_HEADER_WRITER_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "npuref/golden/manifest.h"
#include "npuref/layout/tensor.h"

namespace npuref {

class CHeaderWriter {
 public:
  absl::Status Add(const GoldenName& name, const TensorRef& tensor);
  // After the last tensor.
  absl::Status WriteTo(GoldenWriter& writer) const;

 private:
  // By subfolder.
  std::map<std::string, std::string> headers_;
  int64_t tensor_bytes_ = 0;
  std::set<std::string> identifiers_;
};

}  // namespace npuref

#endif  // NPUREF_GOLDEN_C_HEADER_WRITER_H_
