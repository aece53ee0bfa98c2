// The data of a model's tensors, wherever it is read from, and the copying of
// its boxes into a rank's tensor.

#ifndef NPUREF_MODEL_TENSOR_SOURCE_H_
#define NPUREF_MODEL_TENSOR_SOURCE_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/buffer.h"
#include "npuref/base/data_type.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/sharding.h"
#include "npuref/model/holding.h"
#include "npuref/model/model.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {

// Reads the tensors of a model's files. One of them may hold hundreds of
// experts, so it keeps the latest, and checks and hashes each only once.
class PartReader {
 public:
  struct Data {
    SharedTensor tensor;
    std::optional<uint64_t> checksum;
  };

  PartReader(const Model& model, ThreadPool* pool)
      : model_(model), pool_(pool) {}

  absl::StatusOr<std::shared_ptr<Data>> Read(const HeldPart& part);

  const Model& model() const { return model_; }
  ThreadPool* pool() const { return pool_; }

 private:
  const Model& model_;
  ThreadPool* pool_;
  std::map<std::pair<const TensorFile*, std::string_view>,
           std::shared_ptr<Data>>
      latest_;
};

// One tensor of a model. It reads each part when that is first needed, and
// keeps it.
class TensorSource {
 public:
  TensorSource(PartReader& reader, size_t index);

  // That of the files, which may have been cast.
  DataType stored_type() const;

  // Reads every rank's part, and fails if two of them disagree.
  absl::Status CheckReplicas();

  // Of all its bytes, as the files hold them.
  absl::StatusOr<uint64_t> Checksum();

  // From now on, boxes count elements of this type and shape, which must take
  // as many bytes as the tensor did before it was cast. Call it once at most.
  absl::Status View(const ArrayInfo& view);

  // All its elements, in row-major order. See Assemble for `scratch`.
  absl::StatusOr<TensorView> ReadWhole(DataType type, Buffer& scratch);

  // Makes a rank's tensor, with one pass over each piece. The bytes are a
  // file's own if it has just these, and otherwise in `scratch`, which grows as
  // needed. `cast` is for a source of another type than the layout's.
  static absl::StatusOr<Bytes> Assemble(
      const Holding& holding, const Layout& layout,
      absl::FunctionRef<TensorSource&(size_t)> source_of, CastOptions cast,
      Buffer& scratch);

 private:
  // A piece of one of the parts that make up the tensor.
  struct Tile {
    size_t part;
    const Piece* piece;
  };

  void ListTiles();
  std::vector<Tile> TilesIn(const Slice& box) const;
  absl::StatusOr<PartReader::Data*> DataOf(size_t part);
  // The elements of `box`, which lies within the tile.
  absl::StatusOr<TensorRef> WindowOf(const Tile& tile, const Slice& box);
  absl::StatusOr<Bytes> ReadBox(const Slice& box, DataType type,
                                Buffer& scratch);
  absl::StatusOr<bool> AgreesWith(const HeldPart& copy, const TensorRef& data);
  // The bytes of a rank's tensor, if a file has them in one run.
  absl::StatusOr<std::optional<Bytes>> Borrow(const Holding& holding,
                                              const Layout& layout);
  // `window` is the box's place in `out`, as Holding::WindowOf gives it.
  absl::Status CopyBox(const Slice& box, const Layout& window, CastOptions cast,
                       std::byte* out);

  PartReader& reader_;
  size_t index_;
  ArrayInfo view_;
  std::vector<HeldPart> parts_;
  // For each part, once it has been read.
  std::vector<std::shared_ptr<PartReader::Data>> data_;
  // They form a grid, and are in the order of their rows.
  std::vector<Tile> tiles_;
};

}  // namespace npuref

#endif  // NPUREF_MODEL_TENSOR_SOURCE_H_
