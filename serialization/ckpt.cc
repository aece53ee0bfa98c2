// MindSpore's weights: a run of protobuf records, each a name and a tensor or a
// chunk of one, and perhaps a checksum.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/buffer.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/tensor_view.h"
#include "npuref/kernels/float_encoding.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/json/unicode.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/serialization/wire.h"
#include "npuref/serialization/wire_writer.h"

namespace npuref {
namespace {

using enum DataType;
using CkptType = std::pair<DataType, std::string_view>;

constexpr CkptType kCkptTypes[] = {{kFloat32, "Float32"},
                                   {kFloat16, "Float16"},
                                   {kBFloat16, "BFloat16"},
                                   {kFloat64, "Float64"},
                                   {kInt4, "Int4"},
                                   {kInt8, "Int8"},
                                   {kInt16, "Int16"},
                                   {kInt32, "Int32"},
                                   {kInt64, "Int64"},
                                   {kUint8, "UInt8"},
                                   {kUint16, "UInt16"},
                                   {kUint32, "UInt32"},
                                   {kUint64, "UInt64"},
                                   {kBool, "Bool"},
                                   {kComplex64, "Complex64"},
                                   {kComplex128, "Complex128"},
                                   {kFloat8E4M3Fn, "Float8E4M3FN"},
                                   {kFloat8E5M2, "Float8E5M2"},
                                   {kHiFloat8, "HiFloat8"}};

enum : uint8_t { kRecord = 1 };
enum ValueField : uint8_t { kTag = 1, kTensor, kMapTensor };
enum ProtoField : uint8_t { kDims = 1, kTensorType, kContent };

constexpr size_t kChunkBytes = 512 << 20;
// A ten-byte big-endian number follows it.
constexpr std::string_view kCrcMark = "crc_num";
constexpr size_t kCrcBytes = 17;

std::string CrcTrailer(uint32_t crc) {
  std::string number = LittleEndian(crc, 4) + std::string(6, '\0');
  std::ranges::reverse(number);
  return std::string(kCrcMark) + number;
}

// The neighbouring records of one name.
struct Chunks {
  std::string_view name;
  std::string_view type;
  Shape dims;
  std::vector<Bytes> contents;
  size_t size = 0;
};

// With `upper_halves`, the result starts with those of each four bytes.
absl::StatusOr<Buffer> Join(const std::vector<Bytes>& contents, size_t size,
                            bool upper_halves) {
  NPUREF_ASSIGN_OR_RETURN(Buffer joined,
                          Buffer::Allocate(static_cast<int64_t>(size)));
  std::byte* next = joined.data();
  for (const Bytes content : contents)
    next = std::ranges::copy(content, next).out;
  for (size_t i = 0; upper_halves && i < size / 4; ++i)
    std::memcpy(joined.data() + 2 * i, joined.data() + 4 * i + 2, 2);
  return joined;
}

absl::Status AddChunks(const Chunks& chunks, FileContents& contents) {
  if (chunks.type == "str") {
    std::string text;
    for (const Bytes content : chunks.contents) text += AsText(content);
    NPUREF_ASSIGN_OR_RETURN(text, Utf32ToUtf8(text));
    text.erase(text.find_last_not_of('\0') + 1);
    contents.notes.metadata[std::string(chunks.name)] = text;
    return absl::OkStatus();
  }
  const CkptType* type =
      std::ranges::find(kCkptTypes, chunks.type, &CkptType::second);
  if (type == std::end(kCkptTypes))
    return Invalid(Quoted(chunks.type), " is not a supported type");
  ArrayInfo info = {std::string(chunks.name), type->first, chunks.dims};
  // Up to MindSpore 2.2, that was a scalar, and bfloat16 was saved as float32.
  if (info.shape == Shape{0} && chunks.size > 0) info.shape = {};
  NPUREF_RETURN_IF_ERROR(CheckShape(info.shape));
  if (info.type == kInt4) info.shape = UnpairedShape(info.shape);
  const bool widened =
      info.type == kBFloat16 && chunks.size > 0 &&
      std::cmp_equal(chunks.size, 4 * ElementCount(info.shape));
  NPUREF_RETURN_IF_ERROR(
      CheckByteSize(info, widened ? chunks.size / 2 : chunks.size));
  Payload payload = {chunks.contents[0]};
  if (widened || chunks.contents.size() > 1) {
    payload.decode = [parts = chunks.contents, size = chunks.size,
                      widened](Bytes) { return Join(parts, size, widened); };
  }
  contents.Add(std::move(info), std::move(payload));
  return absl::OkStatus();
}

// The file without its checksum.
absl::StatusOr<Bytes> Records(FileContents& contents) {
  const Bytes file = contents.file.bytes;
  if (file.size() < kCrcBytes ||
      !AsText(file.last(kCrcBytes)).starts_with(kCrcMark))
    return file;
  const Bytes records = file.first(file.size() - kCrcBytes);
  Prefault(records);
  if (AsText(file.last(kCrcBytes)) != CrcTrailer(Crc32(records)))
    return absl::DataLossError(
        "it does not have its checksum: the file is damaged");
  contents.checksummed = contents.notes.crc = true;
  return records;
}

absl::Status ReadCkpt(const ArrayHints& /*hints*/, FileContents& contents) {
  NPUREF_ASSIGN_OR_RETURN(Bytes rest, Records(contents));
  size_t count = 0;
  bool cut = false;
  WireMessage(rest, cut).ForEach(kRecord, [&](const WireField&) { ++count; });
  // No record is shorter than this.
  contents.Reserve(std::min(count, rest.size() / 12));
  Chunks chunks;
  while (!rest.empty()) {
    const size_t offset = rest.data() - contents.file.bytes.data();
    WireField record;
    bool damaged = !TakeField(rest, record) || record.number != kRecord;
    const WireMessage value(record.bytes, damaged);
    const std::string_view name = value.Text(kTag);
    if (value.Has(kMapTensor))
      return InTensor(
          name,
          Invalid(
              "it is a map tensor (a hash embedding), which is not supported"));
    const WireMessage tensor = value.Child(kTensor);
    const Shape dims = tensor.List(kDims);
    const std::string_view type = tensor.Text(kTensorType);
    const Bytes content = tensor.Data(kContent);
    if (damaged || !value.Has(kTag) || !tensor.Has(kContent)) {
      return Invalid("the record at byte ", offset,
                     chunks.contents.empty()
                         ? ""
                         : ", after tensor " + Quoted(chunks.name) + ",",
                     " is cut short or damaged");
    }
    if (chunks.contents.empty() || name != chunks.name) {
      if (!chunks.contents.empty())
        NPUREF_RETURN_IF_ERROR(
            InTensor(chunks.name, AddChunks(chunks, contents)));
      chunks.contents.clear();
      chunks = {name, type, dims, std::move(chunks.contents)};
    } else if (dims != chunks.dims || type != chunks.type) {
      return InTensor(
          name, Invalid("it appears twice, with different types or shapes"));
    }
    chunks.contents.push_back(content);
    chunks.size += content.size();
  }
  return chunks.contents.empty()
             ? absl::OkStatus()
             : InTensor(chunks.name, AddChunks(chunks, contents));
}

// A record, a name within it, and a tensor's field. JSON can start with a line
// feed too, but has no such control character.
bool IsCkpt(Bytes file) {
  uint64_t tag = 0;
  uint64_t size = 0;
  WireField name;
  return TakeVarint(file, tag) && tag == (kRecord << 3 | WireField::kBytes) &&
         TakeVarint(file, size) && TakeField(file, name) &&
         name.number == kTag && TakeVarint(file, tag) &&
         (tag >> 3 == kTensor || tag >> 3 == kMapTensor);
}

class CkptEncoder final : public Encoder {
 public:
  using Encoder::Encoder;

  absl::Status Begin(std::span<const ArrayInfo> arrays,
                     const FileNotes& notes) override {
    notes_ = notes;
    for (const ArrayInfo& info : arrays) notes_.metadata.erase(info.name);
    return absl::OkStatus();
  }

  absl::Status Add(const ArrayInfo& info, Bytes data,
                   const TensorNotes& /*notes*/) override {
    const CkptType* type =
        std::ranges::find(kCkptTypes, info.type, &CkptType::first);
    if (type == std::end(kCkptTypes))
      return Invalid("a .ckpt has no type ", Name(info.type), "; write a .npr");
    NPUREF_ASSIGN_OR_RETURN(const Shape dims, PairedShape(info));
    return Write(info.name, type->second, dims, data);
  }

  absl::Status End() override {
    for (const auto& [key, value] : notes_.metadata) {
      // numpy, which reads it in MindSpore, has no string of no bytes.
      const std::string text =
          value.empty() ? std::string(4, '\0') : Utf8ToUtf32(value);
      NPUREF_RETURN_IF_ERROR(Write(key, "str", {0}, AsBytes(text)));
    }
    return notes_.crc ? file_.Write(AsBytes(CrcTrailer(crc_)))
                      : absl::OkStatus();
  }

 private:
  absl::Status Write(std::string_view name, std::string_view type,
                     const Shape& dims, Bytes data) {
    do {
      const Bytes chunk = data.first(std::min(data.size(), kChunkBytes));
      data = data.subspan(chunk.size());
      WireWriter tensor;
      tensor.Repeated(kDims, dims)
          .Text(kTensorType, type)
          .Announce(kContent, chunk.size());
      WireWriter value;
      value.Text(kTag, name)
          .Announce(kTensor, tensor.text().size() + chunk.size());
      const std::string fields = value.text() + tensor.text();
      const std::string front =
          WireWriter().Announce(kRecord, fields.size() + chunk.size()).text() +
          fields;
      for (const Bytes piece : {AsBytes(front), chunk}) {
        if (notes_.crc) crc_ = Crc32(piece, crc_);
        NPUREF_RETURN_IF_ERROR(file_.Write(piece));
      }
    } while (!data.empty());
    return absl::OkStatus();
  }

  FileNotes notes_;
  uint32_t crc_ = 0;
};

}  // namespace

const FileKind kCkptKind = {"ckpt",  IsCkpt, ReadCkpt,
                            ".ckpt", true,   MakeEncoder<CkptEncoder>};

}  // namespace npuref
