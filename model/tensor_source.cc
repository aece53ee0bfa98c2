#include "npuref/model/tensor_source.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/kernels/cast.h"
#include "npuref/layout/program.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/views.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {
namespace {

// The boxes of a shard that may meet rows [begin, end).
std::pair<int64_t, int64_t> BoxesIn(const Shard& shard, const Slice& box) {
  if (shard.count == 1) return {0, 1};
  return {
      box.offset[0] / shard.step,
      std::min(shard.count, CeilDiv(box.offset[0] + box.shape[0], shard.step))};
}

// Where `part` of a box lies, when that box is at `place`.
absl::StatusOr<Layout> Moved(const Layout& layout, const Slice& part,
                             const Slice& box, const Slice& place) {
  Slice moved = part.Within(box);
  if (!moved.offset.empty()) moved.offset[0] += place.offset[0];
  return layout.Slice(moved.offset, moved.shape);
}

// The bytes of `part`, if a plain tensor has them in one run.
std::optional<Bytes> RunOf(const TensorRef& tile, const Slice& part) {
  const Shape& shape = tile.layout.shape();
  if (shape.empty() ||
      !std::equal(shape.begin() + 1, shape.end(), part.shape.begin() + 1))
    return std::nullopt;
  const int64_t first = Ravel(part.offset, shape);
  const int64_t count = ElementCount(part.shape);
  const DataType type = tile.layout.type();
  if (Bits(type) == 4 && (first % 2 != 0 || count % 2 != 0))
    return std::nullopt;
  return tile.bytes.subspan(ByteSize(type, first), ByteSize(type, count));
}

}  // namespace

TensorSource::TensorSource(const Model& model, const ModelTensor& tensor,
                           ThreadPool* pool)
    : model_(model),
      tensor_(tensor),
      pool_(pool),
      shards_(tensor.shards.begin(), tensor.shards.begin() + tensor.tiles),
      tiles_(tensor.tiles) {
  for (const ModelTensor::Holder& holder : tensor.holders) {
    if (holder.shard == std::ssize(ranks_)) ranks_.push_back(holder.rank);
  }
}

absl::StatusOr<TensorRef> TensorSource::Tile(int shard) {
  if (!tiles_[shard]) {
    NPUREF_ASSIGN_OR_RETURN(
        tiles_[shard], ReadTensor(model_.files[ranks_[shard]], tensor_.name));
  }
  return tiles_[shard]->ref;
}

absl::Status TensorSource::CheckReplicas() {
  Buffer scratch;
  for (const auto& [rank, shard] : tensor_.holders) {
    if (shard < tensor_.tiles && rank == ranks_[shard]) {
      NPUREF_RETURN_IF_ERROR(Tile(shard).status());
      continue;
    }
    const TensorFile& file = model_.files[rank];
    NPUREF_ASSIGN_OR_RETURN(const SharedTensor replica,
                            ReadTensor(file, tensor_.name));
    NPUREF_ASSIGN_OR_RETURN(
        const Bytes expected,
        Gather(tensor_.shards[shard], replica.ref.layout, {}, scratch));
    if (AsText(expected) == AsText(replica.ref.bytes)) continue;
    return Within(
        file.path(),
        InTensor(tensor_.name,
                 absl::DataLossError(absl::StrCat(
                     "rank ", rank, " disagrees with ",
                     shard < tensor_.tiles
                         ? absl::StrCat("its replica, rank ", ranks_[shard])
                         : "an earlier stage"))));
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> TensorSource::Checksum() {
  constexpr int64_t kPiece = 1 << 20;
  uint64_t checksum = 0;
  for (int shard = 0; shard < std::ssize(tiles_); ++shard) {
    NPUREF_ASSIGN_OR_RETURN(const TensorRef tile, Tile(shard));
    const int64_t size = std::ssize(tile.bytes);
    std::vector<uint64_t> pieces(CeilDiv(size, kPiece));
    ParallelFor(pool_, std::ssize(pieces), [&](int64_t piece, int /*worker*/) {
      pieces[piece] = Hash(tile.bytes.subspan(
          piece * kPiece, std::min(kPiece, size - piece * kPiece)));
    });
    checksum = Hash(std::as_bytes(std::span(pieces)),
                    Hash(AsBytes(tile.layout.ToString()), checksum));
  }
  return checksum;
}

absl::Status TensorSource::ViewAsInt4(const Shape& shape) {
  NPUREF_RETURN_IF_ERROR(Tile(0).status());
  NPUREF_ASSIGN_OR_RETURN(tiles_[0]->ref.layout,
                          Layout::Make(DataType::kInt4, shape));
  shards_ = {{Slice::All(shape)}};
  return tiles_[0]->ref.Check();
}

absl::Status TensorSource::CopyOverlap(int shard, const Shard& wanted,
                                       const Layout& layout, CastOptions cast,
                                       std::byte* out) {
  const Shard& held = shards_[shard];
  for (int64_t i = 0; i < wanted.count; ++i) {
    const Slice box = wanted.Box(i);
    for (auto [j, end] = BoxesIn(held, box); j < end; ++j) {
      const Slice common = box.Overlap(held.Box(j));
      if (ElementCount(common.shape) == 0) continue;
      NPUREF_ASSIGN_OR_RETURN(const TensorRef tile, Tile(shard));
      NPUREF_ASSIGN_OR_RETURN(
          const Layout from,
          Moved(tile.layout, common, held.Box(j), held.Place(j)));
      NPUREF_ASSIGN_OR_RETURN(const Layout to,
                              Moved(layout, common, box, wanted.Place(i)));
      NPUREF_ASSIGN_OR_RETURN(const Program program,
                              Program::Make(from, to, cast));
      program.Run(tile.bytes, out, pool_);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Bytes> TensorSource::Gather(const Shard& wanted,
                                           const Layout& layout,
                                           CastOptions cast, Buffer& scratch) {
  bool in_one = false;
  for (int shard = 0; shard < std::ssize(shards_) && !in_one; ++shard) {
    const Shard& held = shards_[shard];
    in_one = held.count == 1 && wanted.count == 1 &&
             held.first.Overlap(wanted.first) == wanted.first;
    if (!in_one && held != wanted) continue;
    NPUREF_ASSIGN_OR_RETURN(const TensorRef tile, Tile(shard));
    if (!Cast{tile.layout.type(), layout.type(), cast}.IsMove() ||
        tile.layout.storage() != layout.storage())
      continue;
    if (held == wanted) return tile.bytes;
    if (!IsRowMajor(layout)) continue;
    if (const std::optional<Bytes> run =
            RunOf(tile, wanted.first.Within(held.first)))
      return *run;
  }
  if (scratch.size() < layout.byte_size()) {
    scratch = Buffer();
    NPUREF_ASSIGN_OR_RETURN(scratch, Buffer::Allocate(layout.byte_size()));
  }
  // One plan for all of it writes the padding itself.
  if (!in_one || ElementCount(layout.shape()) == 0)
    Program::Padding(layout).Run({}, scratch.data());
  for (int shard = 0; shard < std::ssize(shards_); ++shard)
    NPUREF_RETURN_IF_ERROR(
        CopyOverlap(shard, wanted, layout, cast, scratch.data()));
  return Bytes(scratch.bytes().first(layout.byte_size()));
}

}  // namespace npuref
