#ifndef NPUREF_GOLDEN_DRESSING_H_
#define NPUREF_GOLDEN_DRESSING_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/golden/case.h"
#include "npuref/golden/manifest.h"
#include "npuref/golden/values/poison.h"
#include "npuref/layout/tensor.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {

// What a golden gets besides its tensors as they are: poison, the file names of
// the Ascend C samples, and a C header.
class Dressing {
 public:
  enum Tree : uint8_t { kOwn, kSamples, kHeader };

  static absl::StatusOr<Tree> ParseTree(std::string_view text);

  // Becomes the writer's hook, so it must live while tensors are added.
  Dressing(const Case& spec, GoldenWriter& writer, Tree tree,
           std::optional<Poison> poison);
  Dressing(const Dressing&) = delete;
  Dressing& operator=(const Dressing&) = delete;

  // After the last tensor.
  absl::Status Finish();

 private:
  absl::StatusOr<SharedTensor> Dress(GoldenName& name, const TensorRef& tensor);
  std::string SampleStem(const GoldenName& name) const;
  absl::Status AddToHeader(const GoldenName& name, const TensorRef& tensor);

  const Case& spec_;
  GoldenWriter& writer_;
  const Tree tree_;
  const std::optional<Poison> poison_;
  // The output that the samples call golden.bin.
  std::optional<std::string> first_output_;
  // By subfolder.
  std::map<std::string, std::string> headers_;
  int64_t header_bytes_ = 0;
  std::set<std::string> identifiers_;
};

}  // namespace npuref

#endif  // NPUREF_GOLDEN_DRESSING_H_
