// What each rank gets of a model, decided before anything is written. A
// strategy makes one kind of plan and a recipe another, and one packer carries
// out both.

#ifndef NPUREF_MODEL_PACK_PLAN_H_
#define NPUREF_MODEL_PACK_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/storage.h"
#include "npuref/model/holding.h"
#include "npuref/model/pack_cast.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

// One name in the ranks' files.
struct PackedTensor {
  std::string name;
  DataType type;
  Storage storage;
  // The model's tensors that it is made of, by their numbers.
  std::vector<size_t> sources;
  // The sources come in runs of this many, which must be equal. Only the first
  // of each run is copied.
  size_t twins = 1;
  // The types that the values are rounded to on their way to `type`.
  std::vector<DataType> earlier_types;
  // The number of the tensor for which this is a second name.
  std::optional<size_t> alias_of;
};

class PackPlan {
 public:
  virtual ~PackPlan() = default;

  // Whether the rank has tensors[index]. The next three need one that it has.
  virtual bool Holds(size_t /*index*/, int64_t /*rank*/) const { return true; }
  virtual Holding HoldingOf(size_t index, int64_t rank) const = 0;
  virtual absl::StatusOr<Layout> LayoutOf(size_t index, int64_t rank) const = 0;
  // Adds what the rank's file should say of the tensor, besides its layout.
  virtual void AddNotes(size_t /*index*/, int64_t /*rank*/,
                        TensorNotes& /*notes*/) const {}

  virtual RankNotes NotesOfRank(int64_t rank) const = 0;
  // The type and shape that a source's bytes are read as. The pieces' boxes
  // count these elements.
  virtual ArrayInfo ViewOf(size_t source) const = 0;

  int64_t ranks = 1;
  std::vector<PackedTensor> tensors;
  // The model's tensors that no rank holds.
  std::vector<size_t> dropped;
  PackCast cast;
  // The file that goes beside the ranks' folders, and says how they were cut.
  std::string record_name;
  std::string record_text;
  // What each file gets besides the model's own metadata.
  Metadata metadata;
};

}  // namespace npuref

#endif  // NPUREF_MODEL_PACK_PLAN_H_
