// .safetensors: the header's length in 8 bytes, a JSON header, then the data.
// The format has no int4. Like MindSpore, we store its byte pairs as I8 and
// mark the tensor "Int4" in the metadata.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/tensor_view.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/kept_header.h"
#include "npuref/serialization/safetensors_header.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {
namespace {

constexpr std::string_view kInt4Mark = "Int4";

bool IsSafetensors(Bytes file) {
  return file.size() > 8 &&
         absl::StripLeadingAsciiWhitespace(AsText(file.subspan(8)))
             .starts_with('{') &&
         LittleEndian(file.first(8)) >> 32 == 0;
}

// The tensors, in the order of their data, must fill it exactly.
absl::Status CheckRanges(const SafetensorsHeader& header, uint64_t size) {
  uint64_t next = 0;
  for (size_t i = 0; i < header.arrays.size(); ++i) {
    const SafetensorsHeader::Extent entry = header.extents[i];
    absl::Status status =
        CheckByteSize(header.arrays[i], entry.end - entry.begin);
    if (entry.end > size) {
      status = Invalid("its data ends at byte ", entry.end,
                       ", but the file has only ", size, " of data");
    } else if (entry.begin != next) {
      status = Invalid("its data starts at byte ", entry.begin,
                       ", but the tensor before it ends at ", next);
    }
    NPUREF_RETURN_IF_ERROR(InTensor(header.arrays[i].name, status));
    next = entry.end;
  }
  if (next != size)
    return Invalid(size - next, " bytes follow the last tensor");
  return absl::OkStatus();
}

// The value of an integer scalar, unless it is negative.
std::optional<int64_t> CountIn(const ArrayInfo& info, Bytes data) {
  const TypeKind kind = Info(info.type).kind;
  if (!info.shape.empty() ||
      (kind != TypeKind::kSigned && kind != TypeKind::kUnsigned))
    return std::nullopt;
  const uint64_t bits = LittleEndian(data);
  const int sign = kind == TypeKind::kSigned ? Bits(info.type) - 1 : 63;
  return bits >> sign == 0 ? std::optional<int64_t>(bits) : std::nullopt;
}

// MindSpore's checksum, of each name and then its data, in order of names. It
// takes Python's bytes(array) as the data, which for an integer scalar N is N
// zeros; a writer that takes the scalar's own bytes is believed too.
bool HasCrc(const FileContents& contents, std::string_view stated) {
  std::map<std::string_view, size_t> by_name;
  for (size_t i = 0; i < contents.arrays.size(); ++i)
    by_name[contents.arrays[i].name] = i;
  for (const bool as_python : {true, false}) {
    uint32_t crc = 0;
    for (const auto& [name, i] : by_name) {
      const Bytes data = contents.payloads[i].bytes;
      const std::optional<int64_t> zeros =
          as_python ? CountIn(contents.arrays[i], data) : std::nullopt;
      crc = Crc32(AsBytes(name), crc);
      crc = zeros ? Crc32OfZeros(*zeros, crc) : Crc32(data, crc);
    }
    if (stated == absl::StrCat(crc)) return true;
  }
  return false;
}

// The checksum would be wrong for any other file, so it leaves the metadata.
absl::Status CheckCrc(FileContents& contents) {
  const auto stated = contents.notes.metadata.extract("crc_num");
  if (!stated || contents.ignores_crc) return absl::OkStatus();
  contents.checksummed = true;
  if (HasCrc(contents, stated.mapped())) return absl::OkStatus();
  return absl::DataLossError(
      "it does not have the checksum in its crc_num: the file is damaged, or "
      "MindSpore's transform_checkpoints copied the number from its input");
}

void LeaveOutUnknown(const SafetensorsHeader& header, FileContents& contents) {
  std::vector<ArrayInfo> arrays = std::exchange(contents.arrays, {});
  std::vector<Payload> payloads = std::exchange(contents.payloads, {});
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (!header.unknown_types.contains(arrays[i].name))
      contents.Add(std::move(arrays[i]), std::move(payloads[i]));
  }
}

absl::Status ReadSafetensors(const ArrayHints& /*hints*/,
                             FileContents& contents) {
  const Bytes file = contents.file.bytes;
  const uint64_t length = LittleEndian(file.first(8));
  if (length > file.size() - 8)
    return Invalid("the header is ", length, " bytes long, but the file has ",
                   file.size());
  Prefault(file.subspan(8, length));
  NPUREF_ASSIGN_OR_RETURN(
      SafetensorsHeader header,
      SafetensorsHeader::Parse(AsText(file.subspan(8, length))));
  for (const auto& [name, type] : header.unknown_types)
    NPUREF_RETURN_IF_ERROR(contents.FaultIn(
        name, Invalid("dtype: ", Quoted(type), " is not a supported type")));
  const Bytes data = file.subspan(8 + length);
  header.SortByData();
  NPUREF_RETURN_IF_ERROR(CheckRanges(header, data.size()));
  contents.arrays = std::move(header.arrays);
  contents.Reserve(header.extents.size());
  for (const auto& [begin, end] : header.extents)
    contents.payloads.push_back({data.subspan(begin, end - begin)});
  for (ArrayInfo& info : contents.arrays) {
    const auto mark = header.metadata.find(info.name);
    if (mark != header.metadata.end() && mark->second == kInt4Mark &&
        info.type == DataType::kInt8) {
      header.metadata.erase(mark);
      info.type = DataType::kInt4;
      info.shape = UnpairedShape(info.shape);
    }
  }
  contents.notes.header = AsText(file.subspan(8, length));
  contents.notes.metadata = std::move(header.metadata);
  // The checksum also covers the tensors that cannot be read.
  NPUREF_RETURN_IF_ERROR(CheckCrc(contents));
  if (!header.unknown_types.empty()) LeaveOutUnknown(header, contents);
  return absl::OkStatus();
}

class SafetensorsEncoder final : public Encoder {
 public:
  using Encoder::Encoder;

  absl::Status Begin(std::span<const ArrayInfo> arrays,
                     const FileNotes& notes) override {
    SafetensorsHeader header = {.metadata = notes.metadata};
    uint64_t offset = 0;
    for (ArrayInfo info : arrays) {
      const absl::StatusOr<Shape> paired = PairedShape(info);
      NPUREF_RETURN_IF_ERROR(InTensor(info.name, paired.status()));
      if (info.type == DataType::kInt4) {
        header.metadata[info.name] = kInt4Mark;
        info = {info.name, DataType::kInt8, *paired};
      }
      const uint64_t begin = offset;
      offset += ByteSize(info.type, ElementCount(info.shape));
      header.arrays.push_back(std::move(info));
      header.extents.push_back({begin, offset});
    }
    NPUREF_ASSIGN_OR_RETURN(const std::string text,
                            RestoreHeader(header, notes.kept_header));
    return file_.Write(AsBytes(LittleEndian(text.size(), 8) + text));
  }
};

}  // namespace

const FileKind kSafetensorsKind = {
    "safetensors",  IsSafetensors, ReadSafetensors,
    ".safetensors", true,          MakeEncoder<SafetensorsEncoder>};

}  // namespace npuref
