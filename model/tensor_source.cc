#include "npuref/model/tensor_source.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "npuref/base/job.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/layout/program.h"
#include "npuref/layout/tensor.h"
#include "npuref/layout/views.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"

namespace npuref {
namespace {

int64_t FirstRow(const Slice& box) {
  return box.shape.empty() ? 0 : box.offset[0];
}

int64_t EndRow(const Slice& box) {
  return box.shape.empty() ? 1 : box.offset[0] + box.shape[0];
}

bool HasPadding(const Holding& holding) {
  return std::ranges::count(holding.pieces, Piece::kPadding, &Piece::kind) > 0;
}

// The bytes of a window, if its tensor is plain and has them in one run.
std::optional<Bytes> RunOf(const TensorRef& window) {
  const Layout& layout = window.layout;
  if (!HasPlainRows(layout)) return std::nullopt;
  const int64_t count = ElementCount(layout.shape());
  const int64_t first = *layout.Offset(Unravel(0, layout.shape()));
  const int64_t last = *layout.Offset(Unravel(count - 1, layout.shape()));
  const DataType type = layout.type();
  const bool splits_bytes =
      Bits(type) == 4 && (first % 2 != 0 || count % 2 != 0);
  if (last - first + 1 != count || splits_bytes) return std::nullopt;
  return window.bytes.subspan(ByteSize(type, first), ByteSize(type, count));
}

uint64_t HashInPieces(const TensorRef& tensor, ThreadPool* pool) {
  constexpr int64_t kPiece = 1 << 20;
  const int64_t size = std::ssize(tensor.bytes);
  std::vector<uint64_t> pieces(CeilDiv(size, kPiece));
  ParallelFor(pool, std::ssize(pieces), [&](int64_t piece, int /*worker*/) {
    pieces[piece] = Hash(tensor.bytes.subspan(
        piece * kPiece, std::min(kPiece, size - piece * kPiece)));
  });
  return Hash(std::as_bytes(std::span(pieces)),
              Hash(AsBytes(tensor.layout.ToString())));
}

}  // namespace

absl::StatusOr<std::shared_ptr<PartReader::Data>> PartReader::Read(
    const HeldPart& part) {
  if (const auto kept = latest_.find({part.file, part.name});
      kept != latest_.end())
    return kept->second;
  NPUREF_ASSIGN_OR_RETURN(SharedTensor tensor,
                          ReadTensor(*part.file, part.name));
  auto data = std::make_shared<Data>(Data{.tensor = std::move(tensor)});
  // These kinds are read in place, so keeping a tensor costs no memory.
  const bool is_mapped =
      part.file->kind() == "npr" || part.file->kind() == "safetensors";
  if (model_.recipe == nullptr || !is_mapped) return data;
  constexpr int64_t kKeptOfEachRank = 32;
  if (std::ssize(latest_) >= kKeptOfEachRank * model_.ranks()) latest_.clear();
  return latest_[{part.file, part.name}] = std::move(data);
}

TensorSource::TensorSource(PartReader& reader, size_t index)
    : reader_(reader),
      index_(index),
      view_(reader.model().ViewOf(index)),
      parts_(reader.model().PartsOf(index)),
      data_(parts_.size()) {
  ListTiles();
}

void TensorSource::ListTiles() {
  tiles_.clear();
  for (size_t part = 0; part < parts_.size(); ++part) {
    if (!parts_[part].copy_of.empty()) continue;
    for (const Piece& piece : parts_[part].holding.pieces) {
      if (piece.kind != Piece::kPadding)
        tiles_.push_back({.part = part, .piece = &piece});
    }
  }
  std::ranges::stable_sort(
      tiles_, {}, [](const Tile& tile) { return FirstRow(tile.piece->box); });
}

std::vector<TensorSource::Tile> TensorSource::TilesIn(const Slice& box) const {
  const auto is_above = [&](const Tile& tile) {
    return EndRow(tile.piece->box) <= FirstRow(box);
  };
  std::vector<Tile> found;
  for (auto tile = std::ranges::partition_point(tiles_, is_above);
       tile != tiles_.end() && FirstRow(tile->piece->box) < EndRow(box);
       ++tile) {
    if (ElementCount(box.Overlap(tile->piece->box).shape) > 0)
      found.push_back(*tile);
  }
  return found;
}

DataType TensorSource::stored_type() const {
  return parts_.empty() ? view_.type : parts_[0].type;
}

absl::StatusOr<PartReader::Data*> TensorSource::DataOf(size_t part) {
  if (data_[part] == nullptr) {
    NPUREF_ASSIGN_OR_RETURN(data_[part], reader_.Read(parts_[part]));
  }
  return data_[part].get();
}

absl::StatusOr<TensorRef> TensorSource::WindowOf(const Tile& tile,
                                                 const Slice& box) {
  NPUREF_ASSIGN_OR_RETURN(const PartReader::Data* data, DataOf(tile.part));
  const TensorRef& held = data->tensor.ref;
  const Layout window =
      parts_[tile.part].holding.WindowOf(*tile.piece, held.layout);
  return TensorRef{.layout = NarrowWindow(window, tile.piece->box, box),
                   .bytes = held.bytes};
}

absl::StatusOr<bool> TensorSource::AgreesWith(const HeldPart& copy,
                                              const TensorRef& data) {
  // An alias that was cast on its own has other values.
  if (copy.type != stored_type()) return true;
  NPUREF_ASSIGN_OR_RETURN(const std::optional<Bytes> original,
                          Borrow(copy.holding, data.layout));
  if (original) return AsText(*original) == AsText(data.bytes);
  Buffer scratch;
  for (const Piece& piece : copy.holding.pieces) {
    if (piece.kind == Piece::kPadding) continue;
    NPUREF_ASSIGN_OR_RETURN(const Bytes expected,
                            ReadBox(piece.box, copy.type, scratch));
    const TensorRef window = {
        .layout = copy.holding.WindowOf(piece, data.layout),
        .bytes = data.bytes};
    std::optional<Tensor> plain;
    std::optional<Bytes> found = RunOf(window);
    if (!found) {
      NPUREF_ASSIGN_OR_RETURN(plain,
                              ToPlain(window, copy.type, reader_.pool()));
      found = plain->bytes();
    }
    if (AsText(expected) != AsText(*found)) return false;
  }
  return true;
}

absl::Status TensorSource::CheckReplicas() {
  for (size_t index = 0; index < parts_.size(); ++index) {
    const HeldPart& part = parts_[index];
    if (part.copy_of.empty()) {
      NPUREF_RETURN_IF_ERROR(DataOf(index).status());
      continue;
    }
    NPUREF_ASSIGN_OR_RETURN(const auto copy, reader_.Read(part));
    NPUREF_ASSIGN_OR_RETURN(const bool agrees,
                            AgreesWith(part, copy->tensor.ref));
    if (agrees) continue;
    return Within(part.file->path(),
                  InTensor(part.name, absl::DataLossError(absl::StrCat(
                                          "rank ", part.rank,
                                          " disagrees with ", part.copy_of))));
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> TensorSource::Checksum() {
  std::vector<uint64_t> checksums;
  for (size_t part = 0; part < parts_.size(); ++part) {
    if (!parts_[part].copy_of.empty()) continue;
    NPUREF_ASSIGN_OR_RETURN(PartReader::Data * data, DataOf(part));
    if (!data->checksum)
      data->checksum = HashInPieces(data->tensor.ref, reader_.pool());
    checksums.push_back(*data->checksum);
  }
  return Hash(std::as_bytes(std::span(checksums)));
}

absl::Status TensorSource::View(const ArrayInfo& view) {
  if (view.type == view_.type && view.shape == view_.shape)
    return absl::OkStatus();
  // The new tensor's bytes are in this buffer, or else in one of these parts.
  struct Owner {
    Buffer buffer;
    std::vector<std::shared_ptr<PartReader::Data>> parts;
  };
  const auto owner = std::make_shared<Owner>();
  NPUREF_ASSIGN_OR_RETURN(const TensorView whole,
                          ReadWhole(view_.type, owner->buffer));
  NPUREF_RETURN_IF_ERROR(
      InTensor(view.name, CheckByteSize(view, whole.byte_size())));
  NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                          Layout::Make(view.type, view.shape));
  if (owner->buffer.size() == 0) owner->parts = data_;

  view_ = view;
  parts_ = {
      {.type = view.type,
       .holding = Holding::OfShard(index_, {.first = Slice::All(view.shape)})}};
  data_ = {std::make_shared<PartReader::Data>(PartReader::Data{
      .tensor = {.ref = {.layout = layout, .bytes = whole.bytes()},
                 .owner = owner}})};
  ListTiles();
  return absl::OkStatus();
}

absl::StatusOr<Bytes> TensorSource::ReadBox(const Slice& box, DataType type,
                                            Buffer& scratch) {
  NPUREF_ASSIGN_OR_RETURN(const Layout layout, Layout::Make(type, box.shape));
  const auto itself = [this](size_t /*source*/) -> TensorSource& {
    return *this;
  };
  return Assemble(Holding::OfShard(index_, {.first = box}), layout, itself, {},
                  scratch);
}

absl::StatusOr<TensorView> TensorSource::ReadWhole(DataType type,
                                                   Buffer& scratch) {
  NPUREF_ASSIGN_OR_RETURN(const Bytes bytes,
                          ReadBox(Slice::All(view_.shape), type, scratch));
  return TensorView{.type = type, .shape = view_.shape, .data = bytes.data()};
}

absl::StatusOr<std::optional<Bytes>> TensorSource::Borrow(
    const Holding& holding, const Layout& layout) {
  int64_t own_elements = 0;
  for (const Piece& piece : holding.pieces) {
    if (piece.source == index_ && piece.kind == Piece::kData)
      own_elements += ElementCount(piece.place.shape);
  }
  const bool is_all_its_own =
      own_elements > 0 && own_elements == ElementCount(holding.shape);
  if (!is_all_its_own || layout.type() != stored_type()) return std::nullopt;
  const Piece& first = holding.pieces[0];
  const std::vector<Tile> tiles = TilesIn(first.box);
  if (tiles.size() != 1 || tiles[0].piece->box.Overlap(first.box) != first.box)
    return std::nullopt;
  NPUREF_ASSIGN_OR_RETURN(const TensorRef window,
                          WindowOf(tiles[0], first.box));
  if (parts_[tiles[0].part].holding == holding &&
      window.layout.storage() == layout.storage())
    return window.bytes;
  const bool is_plain_box = holding.pieces.size() == 1 &&
                            std::ranges::is_sorted(holding.axes) &&
                            IsRowMajor(layout);
  return is_plain_box ? RunOf(window) : std::nullopt;
}

absl::Status TensorSource::CopyBox(const Slice& box, const Layout& window,
                                   CastOptions cast, std::byte* out) {
  if (window.type() == stored_type()) cast = {};
  int64_t missing = ElementCount(box.shape);
  for (const Tile& tile : TilesIn(box)) {
    const Slice common = box.Overlap(tile.piece->box);
    missing -= ElementCount(common.shape);
    NPUREF_ASSIGN_OR_RETURN(const TensorRef from, WindowOf(tile, common));
    NPUREF_ASSIGN_OR_RETURN(
        const Program program,
        Program::Make(from.layout, NarrowWindow(window, box, common), cast));
    program.Run(from.bytes, out, reader_.pool());
  }
  if (missing == 0) return absl::OkStatus();
  return InTensor(view_.name,
                  Invalid("no rank holds ", missing, " of its elements"));
}

absl::StatusOr<Bytes> TensorSource::Assemble(
    const Holding& holding, const Layout& layout,
    absl::FunctionRef<TensorSource&(size_t)> source_of, CastOptions cast,
    Buffer& scratch) {
  LeaveIfStopped();
  bool is_one_plan = false;
  if (!holding.pieces.empty() && !HasPadding(holding)) {
    TensorSource& first = source_of(holding.pieces[0].source);
    NPUREF_ASSIGN_OR_RETURN(const std::optional<Bytes> borrowed,
                            first.Borrow(holding, layout));
    if (borrowed) return *borrowed;
    is_one_plan = holding.pieces.size() == 1 &&
                  first.TilesIn(holding.pieces[0].box).size() == 1;
  }

  if (scratch.size() < layout.byte_size()) {
    scratch = Buffer();
    NPUREF_ASSIGN_OR_RETURN(scratch, Buffer::Allocate(layout.byte_size()));
  }
  const MutableBytes out = scratch.bytes().first(layout.byte_size());
  if (HasPadding(holding)) {
    std::ranges::fill(out, std::byte{0});
  } else if (!is_one_plan) {
    // One plan for all of it writes the format's padding itself.
    Program::Padding(layout).Run({}, out.data());
  }
  for (const Piece& piece : holding.pieces) {
    if (piece.kind != Piece::kData) continue;
    NPUREF_RETURN_IF_ERROR(source_of(piece.source)
                               .CopyBox(piece.box,
                                        holding.WindowOf(piece, layout), cast,
                                        out.data()));
  }
  return out;
}

}  // namespace npuref
