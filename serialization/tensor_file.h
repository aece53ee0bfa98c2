// Files of tensors, of all kinds. See docs/files.md. Every error names the
// file.

#ifndef NPUREF_SERIALIZATION_TENSOR_FILE_H_
#define NPUREF_SERIALIZATION_TENSOR_FILE_H_

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/tensor_view.h"

namespace npuref {

struct FileContents;
struct FileNotes;
struct TensorNotes;

struct ArrayInfo {
  std::string name;
  DataType type;
  Shape shape;
};

// An array, and a share in the mapping or the memory that holds it.
struct Array {
  TensorView view;
  std::shared_ptr<const void> owner;
};

using Metadata = std::map<std::string, std::string>;

// What a file may lack. A .bin needs both. A .npy needs the type if numpy has
// no name for it.
struct ArrayHints {
  std::optional<DataType> type;
  std::optional<Shape> shape;
};

// "FILE", or "FILE:NAME" for one array of several.
struct ArrayPath {
  // Both parts may have colons: the file is the shortest prefix that exists.
  static ArrayPath OfInput(std::string_view text);
  // The file is the shortest prefix with a known extension.
  static ArrayPath OfOutput(std::string_view text);

  std::string file;
  std::string name;
};

// A mapped file. Its data is read only when it is used.
class TensorFile {
 public:
  // A path that ends in .bin is raw. Any other file's kind is told from its
  // content.
  static absl::StatusOr<TensorFile> Open(const std::string& path,
                                         const ArrayHints& hints = {});
  // For the sake of the named array: other tensors of a .npz, a dump or a
  // .safetensors that cannot be read are left out.
  static absl::StatusOr<TensorFile> OpenFor(const ArrayPath& path,
                                            const ArrayHints& hints = {});

  const std::string& path() const;
  // Such as "raw", "npy" or "safetensors".
  std::string_view kind() const;
  const std::vector<ArrayInfo>& arrays() const;
  const Metadata& metadata() const;

  // Whether opening it or reading from it checks the data against a checksum.
  bool checksummed() const;

  // An array's place in arrays(). An empty name will do for a file's only one.
  absl::StatusOr<size_t> Find(std::string_view name) const;

  // What else the file says of itself, and of an array. Both types are
  // internal.
  const FileNotes& notes() const;
  absl::StatusOr<TensorNotes> NotesOf(std::string_view name) const;

  // Gives little-endian row-major data, without a copy if the file has that.
  absl::StatusOr<Array> Read(std::string_view name = "") const;

 private:
  TensorFile() = default;
  std::shared_ptr<const FileContents> contents_;
};

// Reads "FILE" or "FILE:NAME". Fails if the array is not of the hinted type.
absl::StatusOr<Array> ReadArray(std::string_view path,
                                const ArrayHints& hints = {});

// Writes a file of the kind that its extension names, whole or not at all. It
// asks `make` for one array at a time, which must be as its ArrayInfo says.
absl::Status WriteArrays(const std::string& path,
                         std::span<const ArrayInfo> arrays,
                         absl::FunctionRef<absl::StatusOr<Array>(size_t)> make,
                         const Metadata& metadata = {});

// Writes "FILE" or "FILE:NAME".
absl::Status WriteArray(std::string_view path, const TensorView& array,
                        std::string_view default_name = "tensor");

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_TENSOR_FILE_H_
