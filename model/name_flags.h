// The flags --format and --cast, which choose tensors by their names.

#ifndef NPUREF_MODEL_NAME_FLAGS_H_
#define NPUREF_MODEL_NAME_FLAGS_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/layout/storage.h"

namespace npuref {

// A format as flags, graphs and recipes ask for one.
struct FormatRequest {
  // Takes "FORMAT" or "FORMAT:GROUPS".
  static absl::StatusOr<FormatRequest> Parse(std::string_view text);

  // For a tensor with so many axes.
  absl::StatusOr<Storage> StorageFor(int axes) const;

  std::string format = "ND";
  int64_t groups = 1;
};

class NameFlags {
 public:
  // Each is as in PackOptions.
  static absl::StatusOr<NameFlags> Parse(
      const std::vector<std::string>& formats,
      const std::vector<std::string>& casts);

  // Changes a tensor's type and storage as the flags that match it say.
  absl::Status Apply(const std::string& name, int axes, DataType& type,
                     Storage& storage);

  // Fails if one of these flags has not matched any tensor.
  absl::Status CheckMatched(const std::vector<std::string>& flags) const;

 private:
  struct Flag {
    std::string text;
    // None stands for all floats.
    std::optional<std::string> pattern;
    std::optional<FormatRequest> format;
    std::optional<DataType> type;
  };

  std::vector<Flag> flags_;
  std::set<std::string> matched_;
};

}  // namespace npuref

#endif  // NPUREF_MODEL_NAME_FLAGS_H_
