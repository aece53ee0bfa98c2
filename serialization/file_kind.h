// What each file format implements. To add one, define its FileKind and list it
// in tensor_file.cc.

#ifndef NPUREF_SERIALIZATION_FILE_KIND_H_
#define NPUREF_SERIALIZATION_FILE_KIND_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "npuref/base/buffer.h"
#include "npuref/serialization/mapped_file.h"
#include "npuref/serialization/output_file.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

// An array's bytes in the file and, unless they are plain little-endian
// row-major data already, the function that makes them so.
struct Payload {
  Bytes bytes;
  std::function<absl::StatusOr<Buffer>(Bytes)> decode;
};

struct FileContents {
  // Fails if the name is taken.
  absl::Status Add(ArrayInfo info, Payload payload);

  std::string path;
  std::string_view kind;
  SharedBytes file;
  std::vector<ArrayInfo> arrays;
  std::vector<Payload> payloads;
  absl::flat_hash_map<std::string, size_t> index_of_name;
  Metadata metadata;
};

struct FileKind {
  std::string_view name;
  std::string_view extension;
  bool holds_several;

  bool (*recognize)(Bytes file);
  // Lists the arrays of `contents.file`.
  absl::Status (*read)(const ArrayHints& hints, FileContents& contents);

  // All that comes before the first array. Fails if the kind cannot hold them.
  absl::StatusOr<std::string> (*header)(std::span<const ArrayInfo> arrays,
                                        const Metadata& metadata);
  // Null if an array is written as it is.
  absl::Status (*write)(const TensorView& array, OutputFile& file);
};

extern const FileKind kRawKind;
extern const FileKind kNpyKind;
extern const FileKind kSafetensorsKind;

// Fails, giving both numbers, unless `bytes` bytes hold exactly that array.
absl::Status CheckByteSize(const ArrayInfo& info, uint64_t bytes);

// The name of the only array of a file that has no names: the file's own.
std::string Stem(const std::string& path);

uint64_t LittleEndian(Bytes bytes);
std::string LittleEndian(uint64_t value, int size);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_FILE_KIND_H_
