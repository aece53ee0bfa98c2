// What a golden gets besides its tensors as they are: poison in the padding,
// the file names of the Ascend C samples, and a C header.

#ifndef NPUREF_GOLDEN_GOLDEN_EXTRAS_H_
#define NPUREF_GOLDEN_GOLDEN_EXTRAS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/golden/c_header_writer.h"
#include "npuref/golden/cases/case.h"
#include "npuref/golden/manifest.h"
#include "npuref/golden/values/poison.h"
#include "npuref/layout/tensor.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {

enum class GoldenTree : uint8_t { kOwn, kSamples, kHeader, kTtk };

// An empty text is our own tree.
absl::StatusOr<GoldenTree> ParseGoldenTree(std::string_view text);

class GoldenExtras {
 public:
  // Becomes the writer's hook, so it must live while tensors are added.
  GoldenExtras(const Case& spec, GoldenWriter& writer, GoldenTree tree,
               std::optional<Poison> poison);
  GoldenExtras(const GoldenExtras&) = delete;
  GoldenExtras& operator=(const GoldenExtras&) = delete;

  // After the last tensor.
  absl::Status Finish() { return header_.WriteTo(writer_); }

 private:
  // Gives the tensor that is added in its place.
  absl::StatusOr<SharedTensor> BeforeAdding(GoldenName& name,
                                            const TensorRef& tensor);
  std::string SampleFileName(const GoldenName& name) const;
  absl::Status AddPrefill(const GoldenName& output, const Layout& layout);

  GoldenWriter& writer_;
  const GoldenTree tree_;
  const std::optional<Poison> poison_;
  // The output that the samples call golden.bin.
  std::optional<std::string> first_output_;
  std::map<std::string, size_t> input_places_;
  CHeaderWriter header_;
};

}  // namespace npuref

#endif  // NPUREF_GOLDEN_GOLDEN_EXTRAS_H_
