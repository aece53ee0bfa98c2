// Tells the kinds of file apart.

#ifndef NPUREF_SERIALIZATION_FILE_KINDS_H_
#define NPUREF_SERIALIZATION_FILE_KINDS_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "npuref/base/progress.h"
#include "npuref/base/tensor_view.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

// Whether it has the name that MindSpore's unified_safetensors gives its index.
bool IsUnifiedIndex(const std::string& path);

// Null for an extension that nothing is written with.
const FileKind* KindOfExtension(std::string_view path);
// Fails for that instead, listing the extensions.
absl::StatusOr<const FileKind*> KindOfOutput(const std::string& path);

// Adds a warning if the program that owns this kind of file will not load a
// tensor of that type from it. `path` is "FILE" or "FILE:NAME".
void WarnIfUnloadable(std::string_view path, DataType type, Warnings& warnings);

// By the content, unless the name ends in .bin. Fails with what the file seems
// to be.
absl::StatusOr<const FileKind*> KindOfInput(const std::string& path,
                                            Bytes file);

// Whether it is no file of tensors, and is named .json, or starts as JSON or as
// a strategy checkpoint's protobuf does.
bool SeemsStrategy(const std::string& path, Bytes file);

// Maps a file and lists its arrays. An error names the file.
absl::StatusOr<std::shared_ptr<const FileContents>> ReadContents(
    const ArrayPath& path, const ArrayHints& hints);
// The same for a .safetensors file that an index names.
absl::StatusOr<std::shared_ptr<const FileContents>> ReadPart(
    const ArrayPath& path, bool ignores_crc);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_FILE_KINDS_H_
