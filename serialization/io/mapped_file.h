// Reads files by mapping them, and lists folders.

#ifndef NPUREF_SERIALIZATION_IO_MAPPED_FILE_H_
#define NPUREF_SERIALIZATION_IO_MAPPED_FILE_H_

#include <memory>
#include <string>
#include <string_view>

#include <span>
#include <vector>
#include "absl/status/statusor.h"
#include "npuref/base/tensor_view.h"

namespace npuref {

// Bytes, and a share in whatever keeps them alive.
struct SharedBytes {
  Bytes bytes;
  std::shared_ptr<const void> owner;
};

// Maps a regular file for reading, and notes it as a source of the job. An
// error names the path and the cause.
absl::StatusOr<SharedBytes> MapFile(const std::string& path);

bool IsFile(const std::string& path);
bool IsFolder(const std::string& path);

// The paths of what a folder holds, sorted, without hidden names.
absl::StatusOr<std::vector<std::string>> ListFolder(const std::string& path);

// Maps the pages of `bytes` in one call, which is faster than faulting on each.
void Prefault(Bytes bytes);

inline std::string_view AsText(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline Bytes AsBytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_IO_MAPPED_FILE_H_
