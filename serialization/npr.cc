// .npr, our own container. docs/npr.md specifies it.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/tensor_view.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/storage.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/npr_notes.h"
#include "npuref/serialization/npr_reader.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/serialization/wire.h"
#include "npuref/serialization/wire_writer.h"

namespace npuref {
namespace {

absl::StatusOr<TensorNotes> ReadNotes(const NprReader& reader, Bytes bytes) {
  bool damaged = false;
  const WireMessage record(bytes, damaged);
  TensorNotes notes = {
      DecodeStorage(reader.Pooled(record, npr::kStorage, damaged))};
  if (record.Has(npr::kOriginShape))
    notes.origin_shape = record.List(npr::kOriginShape);
  if (record.Has(npr::kLayout)) {
    notes.layout = DecodeLayout(reader.Pooled(record, npr::kLayout, damaged));
    notes.layout->tensor_shape = record.List(npr::kWholeShape);
    NPUREF_RETURN_IF_ERROR(notes.layout->Check(*notes.layout->tensor_shape));
  }
  if (record.Has(npr::kInfo)) {
    NPUREF_ASSIGN_OR_RETURN(
        notes.info, DecodeInfo(std::string(record.Text(npr::kName)),
                               reader.Pooled(record, npr::kInfo, damaged)));
  }
  if (const uint64_t type = record.Integer(npr::kSourceType);
      record.Has(npr::kSourceType) && record.Expect(type < std::size(kTypes)))
    notes.source_type = kTypes[type].type;
  if (record.Has(npr::kSourceShape))
    notes.source_shape = record.List(npr::kSourceShape);
  if (record.Has(npr::kOrder)) notes.order = record.Integer(npr::kOrder);
  if (damaged) return Invalid("its record is malformed");
  return notes;
}

absl::Status ReadFileNotes(Bytes bytes, FileNotes& notes) {
  bool damaged = false;
  const WireMessage index(bytes, damaged);
  index.ForEachMessage(npr::kMetadata, [&](const WireMessage& pair) {
    notes.metadata[std::string(pair.Text(1))] = pair.Text(2);
  });
  notes.kept_header = index.Text(npr::kKeptHeader);
  if (const int64_t ranks = index.Integer(npr::kRanks); ranks != 0) {
    RankNotes& rank =
        notes.rank.emplace(RankNotes{index.Integer(npr::kRank),
                                     ranks,
                                     {},
                                     std::string(index.Text(npr::kStrategy))});
    rank.run = index.Integer(npr::kRun);
    if (index.Has(npr::kStage)) rank.stage = index.Integer(npr::kStage);
    index.Expect(rank.rank >= 0 && rank.rank < ranks && ranks <= kMaxDevices);
  }
  return damaged ? Invalid("its index is malformed") : absl::OkStatus();
}

// A tensor's data, and the zeros before it.
absl::Status CheckData(const FileContents& contents, size_t index,
                       Bytes record) {
  const Bytes data = contents.payloads[index].bytes;
  const Bytes before = index == 0 ? contents.file.bytes.first(npr::kHeaderBytes)
                                  : contents.payloads[index - 1].bytes;
  if (AsText({before.data() + before.size(), data.data()})
          .find_first_not_of('\0') != std::string_view::npos)
    return absl::DataLossError(
        "the gap before its data is not zeros: the file is damaged");
  bool damaged = false;
  if (static_cast<int64_t>(Hash(data)) ==
      WireMessage(record, damaged).Integer(npr::kChecksum))
    return absl::OkStatus();
  return absl::DataLossError(
      "its data does not have its checksum: the file is damaged");
}

absl::Status ReadNpr(const ArrayHints& /*hints*/, FileContents& contents) {
  NprReader reader(contents.file.bytes);
  if (reader.error() != nullptr) return absl::DataLossError(reader.error());
  // No record is shorter than this.
  contents.Reserve(reader.index().size() / 16);
  const auto records = std::make_shared<std::vector<Bytes>>();
  ReserveMany(*records, contents.arrays.capacity());
  NprTensor tensor;
  while (reader.Next(tensor)) {
    contents.Add(
        {std::string(tensor.name), tensor.stored.type, tensor.stored.shape},
        {tensor.stored.bytes()});
    records->push_back(tensor.record);
  }
  if (reader.error() != nullptr)
    return InTensor(tensor.name, Invalid(reader.error()));
  contents.tensor_notes = [reader, records](size_t index) {
    return ReadNotes(reader, (*records)[index]);
  };
  contents.check = [&contents, records](size_t index) {
    return CheckData(contents, index, (*records)[index]);
  };
  contents.checksummed = true;
  return ReadFileNotes(reader.index(), contents.notes);
}

class NprEncoder final : public Encoder {
 public:
  using Encoder::Encoder;

  absl::Status Begin(std::span<const ArrayInfo> /*arrays*/,
                     const FileNotes& notes) override {
    for (const auto& [key, value] : notes.metadata)
      index_.Child(npr::kMetadata, WireWriter().Text(1, key).Text(2, value));
    if (!notes.kept_header.empty())
      index_.Text(npr::kKeptHeader, notes.kept_header);
    if (const std::optional<RankNotes>& rank = notes.rank) {
      index_.Integer(npr::kRank, rank->rank)
          .Integer(npr::kRanks, rank->ranks)
          .Text(npr::kStrategy, rank->strategy);
      if (rank->stage) index_.Integer(npr::kStage, *rank->stage);
      run_ = rank->run;
    }
    return file_.Write(AsBytes(
        absl::StrCat(npr::kMagic, LittleEndian(npr::kFormatVersion, 8))));
  }

  absl::Status Add(const ArrayInfo& info, Bytes data,
                   const TensorNotes& notes) override {
    const int64_t block = CeilDiv(file_.size(), npr::kAlignment);
    NPUREF_RETURN_IF_ERROR(file_.Write(
        AsBytes(std::string(block * npr::kAlignment - file_.size(), '\0'))));
    WireWriter record;
    record.Text(npr::kName, info.name)
        .Integer(npr::kType, static_cast<int>(info.type))
        .Packed(npr::kShape, info.shape)
        .Integer(npr::kBlock, block)
        .Fixed64(npr::kChecksum, Hash(data));
    if (notes.origin_shape)
      record.Packed(npr::kOriginShape, *notes.origin_shape);
    if (notes.storage != Storage())
      record.Integer(npr::kStorage, Pool(EncodeStorage(notes.storage)));
    if (notes.layout) {
      record.Integer(npr::kLayout, Pool(EncodeLayout(*notes.layout)))
          .Packed(npr::kWholeShape,
                  notes.layout->tensor_shape.value_or(Shape()));
    }
    if (notes.info) record.Integer(npr::kInfo, Pool(EncodeInfo(*notes.info)));
    if (notes.source_type)
      record.Integer(npr::kSourceType, static_cast<int>(*notes.source_type));
    if (notes.source_shape)
      record.Packed(npr::kSourceShape, *notes.source_shape);
    if (notes.order) record.Integer(npr::kOrder, *notes.order);
    index_.Child(npr::kTensors, record);
    return file_.Write(data);
  }

  void SetRun(uint64_t run) override { run_ = run; }

  absl::Status End() override {
    index_.Child(npr::kPool, pool_);
    if (run_ != 0) index_.Fixed64(npr::kRun, run_);
    const std::string& index = index_.text();
    return file_.Write(AsBytes(
        absl::StrCat(index, LittleEndian(index.size(), 8),
                     LittleEndian(Hash(AsBytes(index)), 8), npr::kMagic)));
  }

 private:
  // The offset of a message that tensors share.
  int64_t Pool(const WireWriter& message) {
    const auto [entry, added] =
        offsets_.try_emplace(message.text(), std::ssize(pool_.text()));
    if (added) pool_.Child(1, message);
    return entry->second;
  }

  uint64_t run_ = 0;
  WireWriter index_;
  WireWriter pool_;
  absl::flat_hash_map<std::string, int64_t> offsets_;
};

bool IsNpr(Bytes file) { return AsText(file).starts_with(npr::kMagic); }

}  // namespace

const FileKind kNprKind = {"npr",  IsNpr, ReadNpr,
                           ".npr", true,  MakeEncoder<NprEncoder>};

}  // namespace npuref
