// A model as whole tensors, whatever files and shards it lies in. Opening one
// reads no data.

#ifndef NPUREF_MODEL_MODEL_H_
#define NPUREF_MODEL_MODEL_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/storage.h"
#include "npuref/param/param_info.h"
#include "npuref/param/param_layout.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

struct ModelTensor {
  struct Holder {
    int64_t rank;
    // Ranks that hold the same elements have the same number.
    int shard;
  };

  // The storage of a shard, whose share of the groups follows its rows.
  absl::StatusOr<Layout> LayoutOf(const Shard& shard) const;

  std::string name;
  DataType type;
  // Logical, and of the whole.
  Shape shape;
  Storage storage;
  std::optional<ParamInfo> info;
  // From before any packing.
  DataType source_type;
  Shape source_shape;

  // The first `tiles` of them make up the tensor. Any others are those of later
  // pipeline stages.
  std::vector<Shard> shards;
  int tiles = 0;
  std::vector<Holder> holders;
};

struct Model {
  static absl::StatusOr<Model> Open(const std::vector<std::string>& inputs,
                                    const std::vector<std::string>& strategy);

  // See serialization/kept_header.h.
  std::string KeptHeader() const;

  int64_t ranks() const { return std::ssize(files); }

  // By rank.
  std::vector<TensorFile> files;
  std::vector<ModelTensor> tensors;
  Metadata metadata;
};

// Fails if a strategy states another shape for the tensor, or cannot cut it.
absl::Status CheckFit(const ParamLayout& layout, DataType type,
                      const Shape& shape);

}  // namespace npuref

#endif  // NPUREF_MODEL_MODEL_H_
