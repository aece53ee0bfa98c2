// A model as whole tensors, whatever files and shards it lies in. Opening one
// reads no data.

#ifndef NPUREF_MODEL_MODEL_H_
#define NPUREF_MODEL_MODEL_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/storage.h"
#include "npuref/model/holding.h"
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

  // Whether it is int4 that was stored as bytes before it was packed.
  bool WasBytePairs() const {
    return type == DataType::kInt4 && source_shape != shape;
  }

  // The type that the source's bytes were read as, with `shape`.
  ArrayInfo View() const {
    return {.name = name,
            .type = WasBytePairs() ? type : source_type,
            .shape = shape};
  }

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
  // pipeline stages. A model that was packed by a recipe has none.
  std::vector<Shard> shards;
  int tiles = 0;
  std::vector<Holder> holders;
};

// What one tensor of a file has of one of the model's.
struct HeldPart {
  const TensorFile* file;
  int64_t rank;
  // Of the tensor in that file.
  std::string_view name;
  DataType type;
  // With the pieces of this source alone.
  Holding holding;
  // Empty, unless other parts hold the same elements already. Then it says
  // which, as "its replica, rank 2".
  std::string copy_of;
};

class RecipePlan;

struct Model {
  static absl::StatusOr<Model> Open(const std::vector<std::string>& inputs,
                                    const std::vector<std::string>& strategy);

  // See serialization/kept_header.h.
  std::string KeptHeader() const;

  // Where a tensor lies. The parts that are not copies make it up.
  std::vector<HeldPart> PartsOf(size_t index) const;
  // The type and shape whose elements the boxes of those parts count.
  ArrayInfo ViewOf(size_t index) const;

  int64_t ranks() const { return std::ssize(files); }

  // By rank.
  std::vector<TensorFile> files;
  std::vector<ModelTensor> tensors;
  Metadata metadata;

  // If the ranks were packed by a recipe: its plan, and the file of the tensors
  // that it dropped. `tensors` are then the checkpoint's.
  std::shared_ptr<const RecipePlan> recipe;
  std::optional<TensorFile> dropped;
};

// Fails if a strategy states another shape for the tensor, or cannot cut it.
absl::Status CheckFit(const ParamLayout& layout, DataType type,
                      const Shape& shape);

}  // namespace npuref

#endif  // NPUREF_MODEL_MODEL_H_
