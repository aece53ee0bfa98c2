// What each file format implements. To add one, define its FileKind and list it
// in file_kinds.cc.

#ifndef NPUREF_SERIALIZATION_FILE_KIND_H_
#define NPUREF_SERIALIZATION_FILE_KIND_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/buffer.h"
#include "npuref/base/shape.h"
#include "npuref/base/tensor_view.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/output_file.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

// An array's bytes in the file and, unless they are plain little-endian
// row-major data already, the function that makes them so.
struct Payload {
  Bytes bytes;
  std::function<absl::StatusOr<Buffer>(Bytes)> decode;
};

struct FileContents {
  void Reserve(size_t count);
  void Add(ArrayInfo info, Payload payload);
  // Fills in `index_of_name`, after the last Add. Fails if a name is repeated.
  absl::Status Index();
  // Names the array in an error. Drops the error if another array is `wanted`.
  absl::Status FaultIn(std::string_view name, const absl::Status& status) const;

  std::string path;
  // The only array that will be read, if that is known.
  std::string wanted;
  // MindSpore's unified_safetensors gives each part the checksum of some rank.
  bool ignores_crc = false;
  std::string_view kind;
  SharedBytes file;
  // What else the payloads point into, such as other files.
  std::vector<std::shared_ptr<const void>> owners;
  std::vector<ArrayInfo> arrays;
  std::vector<Payload> payloads;
  absl::flat_hash_map<std::string_view, size_t> index_of_name;
  FileNotes notes;
  // Of an array by its place. Empty if the kind has none.
  std::function<absl::StatusOr<TensorNotes>(size_t)> tensor_notes;
  // Looks for damage before an array is read. Empty if the kind has no way to.
  std::function<absl::Status(size_t)> check;
  // Whether opening or reading checks the data against a checksum.
  bool checksummed = false;
};

// Writes one file: Begin, Add for each array in turn, and End.
class Encoder {
 public:
  explicit Encoder(OutputFile& file) : file_(file) {}
  virtual ~Encoder() = default;

  // Fails if the kind cannot hold these arrays.
  virtual absl::Status Begin(std::span<const ArrayInfo> /*arrays*/,
                             const FileNotes& /*notes*/) {
    return absl::OkStatus();
  }
  virtual absl::Status Add(const ArrayInfo& /*info*/, Bytes data,
                           const TensorNotes& /*notes*/) {
    return file_.Write(data);
  }
  // RankNotes::run, which is known only once all data has been read.
  virtual void SetRun(uint64_t /*run*/) {}
  virtual absl::Status End() { return absl::OkStatus(); }

 protected:
  OutputFile& file_;
};

template <typename Kind>
std::unique_ptr<Encoder> MakeEncoder(OutputFile& file) {
  return std::make_unique<Kind>(file);
}

struct FileKind {
  std::string_view name;
  bool (*recognize)(Bytes file);
  // Lists the arrays of `contents.file`.
  absl::Status (*read)(const ArrayHints& hints, FileContents& contents);
  // The rest is for a kind that is written.
  std::string_view extension;
  bool holds_several = false;
  std::unique_ptr<Encoder> (*encoder)(OutputFile& file) = nullptr;
};

extern const FileKind kRawKind;
extern const FileKind kNpyKind;
extern const FileKind kNpzKind;
extern const FileKind kNprKind;
extern const FileKind kSafetensorsKind;
extern const FileKind kSafetensorsIndexKind;
extern const FileKind kCkptKind;
extern const FileKind kDumpKind;

// Fails, giving both numbers, unless `bytes` bytes hold exactly that array.
absl::Status CheckByteSize(const ArrayInfo& info, uint64_t bytes);

// Puts the tensor's name before an error's message.
absl::Status InTensor(std::string_view name, const absl::Status& status);

// MindSpore's files count int4 in bytes along the last axis. These turn such a
// shape into ours, and back.
Shape UnpairedShape(Shape bytes);
absl::StatusOr<Shape> PairedShape(const ArrayInfo& info);

// The name of the only array of a file that has no names: the file's own.
std::string Stem(const std::string& path);

uint64_t LittleEndian(Bytes bytes);
std::string LittleEndian(uint64_t value, int size);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_FILE_KIND_H_
