// Parses the JSON header of a safetensors file.

#ifndef NPUREF_SERIALIZATION_SAFETENSORS_HEADER_H_
#define NPUREF_SERIALIZATION_SAFETENSORS_HEADER_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

// The JSON header of a .safetensors file.
struct SafetensorsHeader {
  // Of an array's bytes within the data.
  struct Extent {
    auto operator<=>(const Extent&) const = default;

    uint64_t begin = 0;
    uint64_t end = 0;
  };

  static absl::StatusOr<SafetensorsHeader> Parse(std::string_view text);

  void SortByData();

  // As the safetensors package writes it, padding included.
  absl::StatusOr<std::string> Text() const;

  // Side by side, so that a file can take the first over as it is.
  std::vector<ArrayInfo> arrays;
  std::vector<Extent> extents;
  Metadata metadata;
  // The types that npuref lacks, by the names of their tensors. Those arrays
  // stand above as their bytes.
  std::map<std::string, std::string> unknown_types;
};

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_SAFETENSORS_HEADER_H_
