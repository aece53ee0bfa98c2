// What each rank gets of each tensor of a model, decided before anything is
// written.

#ifndef NPUREF_MODEL_PACK_PLAN_H_
#define NPUREF_MODEL_PACK_PLAN_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/progress.h"
#include "npuref/model/model.h"
#include "npuref/model/pack.h"
#include "npuref/param/param_layout.h"
#include "npuref/param/placement.h"

namespace npuref {

// What each tensor of a model becomes, and which ranks get it.
struct PackPlan {
  static absl::StatusOr<PackPlan> Make(const Model& model,
                                       const PackOptions& options,
                                       Warnings& warnings);

  // None if the rank's pipeline stage lacks the tensor.
  std::optional<Shard> ShardOf(const ModelTensor& tensor, int64_t rank) const;

  // In the model's order, without shards or holders.
  std::vector<ModelTensor> tensors;
  // Each layout of a tensor has its tensor_shape.
  Placement placement;
};

// Whether a tensor is int4 that was stored as bytes before it was packed.
bool WasBytePairs(const ModelTensor& tensor);

}  // namespace npuref

#endif  // NPUREF_MODEL_PACK_PLAN_H_
