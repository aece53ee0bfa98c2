// The tensors of a model, wherever they are read from.

#ifndef NPUREF_MODEL_TENSOR_SOURCE_H_
#define NPUREF_MODEL_TENSOR_SOURCE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/buffer.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/tensor.h"
#include "npuref/model/model.h"
#include "npuref/param/param_layout.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {

// The data of one tensor of a model. It reads each shard when that is first
// needed, and keeps it.
class TensorSource {
 public:
  TensorSource(const Model& model, const ModelTensor& tensor, ThreadPool* pool);

  // Reads every rank's part, and fails if two of them disagree.
  absl::Status CheckReplicas();

  // Of all its bytes, as the files hold them.
  absl::StatusOr<uint64_t> Checksum();

  // Sees byte pairs as int4 of that shape. The tensor must be in one piece.
  absl::Status ViewAsInt4(const Shape& shape);

  // Any shard's elements, in any layout. The bytes are the file's own if it has
  // just these, and otherwise in `scratch`, which grows as needed.
  absl::StatusOr<Bytes> Gather(const Shard& wanted, const Layout& layout,
                               CastOptions cast, Buffer& scratch);

 private:
  absl::StatusOr<TensorRef> Tile(int shard);
  // Copies what the two shards have in common.
  absl::Status CopyOverlap(int shard, const Shard& wanted, const Layout& layout,
                           CastOptions cast, std::byte* out);

  const Model& model_;
  const ModelTensor& tensor_;
  ThreadPool* pool_;
  std::vector<Shard> shards_;
  // For each of those, its first holder and its data.
  std::vector<int64_t> ranks_;
  std::vector<std::optional<SharedTensor>> tiles_;
};

}  // namespace npuref

#endif  // NPUREF_MODEL_TENSOR_SOURCE_H_
