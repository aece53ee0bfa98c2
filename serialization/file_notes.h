// What a file may know besides its arrays. A .npr holds all of it, and a dump
// the formats.

#ifndef NPUREF_SERIALIZATION_FILE_NOTES_H_
#define NPUREF_SERIALIZATION_FILE_NOTES_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/storage.h"
#include "npuref/param/param_info.h"
#include "npuref/param/param_layout.h"

namespace npuref {

struct TensorNotes {
  // The notes of an array that is the storage of `layout`.
  static TensorNotes Of(const Layout& layout);

  // Fails unless the notes fit an array of that type and shape.
  absl::StatusOr<Layout> LayoutOf(DataType type, const Shape& stored) const;

  Storage storage;
  // The logical shape, if it is not simply the stored one.
  std::optional<Shape> origin_shape;
  // For a shard. It has its tensor_shape.
  std::optional<ParamLayout> layout;
  std::optional<ParamInfo> info;
  // What the whole tensor was before it was packed, where that differs.
  std::optional<DataType> source_type;
  std::optional<Shape> source_shape;
  // Its place among all the model's tensors, if some are on other ranks.
  std::optional<int64_t> order;
};

// `storage`, with the C0 that stores a tensor of `shape` as `stored`, if any
// does.
std::optional<Storage> FitC0(DataType type, const Shape& shape, Storage storage,
                             const Shape& stored);

// Of one rank's file of a packed model.
struct RankNotes {
  int64_t rank = 0;
  int64_t ranks = 1;
  // If the strategy has merged stages.
  std::optional<int64_t> stage;
  // As JSON, without the layouts that this file's tensors have.
  std::string strategy;
  // A hash of the source and the options, which all ranks of one pack share.
  // Version 0.1.0 wrote none, which reads as 0.
  uint64_t run = 0;
};

struct FileNotes {
  std::map<std::string, std::string> metadata;
  std::optional<RankNotes> rank;
  // Whether a .ckpt ends with its optional checksum.
  bool crc = false;
  // See kept_header.h. A .safetensors gives its own header, which lies in the
  // file, and a .npr one that was kept.
  std::string kept_header;
  std::string_view header;
};

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_FILE_NOTES_H_
