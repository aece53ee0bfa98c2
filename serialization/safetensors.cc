// .safetensors: the header's length in 8 bytes, a JSON header, then the data.
// The format has no int4. Like MindSpore, we store its byte pairs as I8 and
// mark the tensor "Int4" in the metadata.

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/json.h"

namespace npuref {
namespace {

using enum DataType;
using TypeName = std::pair<DataType, std::string_view>;

constexpr TypeName kTypeNames[] = {{kFloat64, "F64"},
                                   {kFloat32, "F32"},
                                   {kFloat16, "F16"},
                                   {kBFloat16, "BF16"},
                                   {kFloat8E4M3Fn, "F8_E4M3"},
                                   {kFloat8E5M2, "F8_E5M2"},
                                   {kFloat8E8M0, "F8_E8M0"},
                                   {kFloat4E2M1, "F4"},
                                   {kInt64, "I64"},
                                   {kInt32, "I32"},
                                   {kInt16, "I16"},
                                   {kInt8, "I8"},
                                   {kUint64, "U64"},
                                   {kUint32, "U32"},
                                   {kUint16, "U16"},
                                   {kUint8, "U8"},
                                   {kBool, "BOOL"},
                                   {kComplex64, "C64"}};

constexpr std::string_view kMetadataKey = "__metadata__";
constexpr std::string_view kInt4Mark = "Int4";

bool Recognize(Bytes file) {
  return file.size() > 8 && file[8] == std::byte{'{'} &&
         LittleEndian(file.first(8)) >> 32 == 0;
}

struct Entry {
  ArrayInfo info;
  uint64_t begin = 0;
  uint64_t end = 0;
};

Entry ReadEntry(const std::string& name, const JsonField& field) {
  Entry entry = {{name, kUint8, field["shape"].List()}};
  const std::string type = field["dtype"].Text();
  const TypeName* known =
      std::ranges::find(kTypeNames, type, &TypeName::second);
  if (known == std::end(kTypeNames)) {
    field["dtype"].Fail(Quoted(type) + " is not a supported type");
  } else {
    entry.info.type = known->first;
  }
  const std::vector<JsonField> offsets = field["data_offsets"].Items();
  if (offsets.size() == 2) {
    entry.begin = offsets[0].Unsigned();
    entry.end = offsets[1].Unsigned();
  }
  if (offsets.size() != 2 || entry.end < entry.begin)
    field["data_offsets"].Fail("expected [begin, end]");
  return entry;
}

// The tensors must fill the data exactly. Sorts them into its order.
absl::Status CheckRanges(std::vector<Entry>& entries, uint64_t size) {
  std::ranges::stable_sort(
      entries, {}, [](const Entry& e) { return std::tuple(e.begin, e.end); });
  uint64_t next = 0;
  for (const Entry& entry : entries) {
    absl::Status status = CheckByteSize(entry.info, entry.end - entry.begin);
    if (entry.end > size) {
      status = Invalid("its data ends at byte ", entry.end,
                       ", but the file has only ", size, " of data");
    } else if (entry.begin != next) {
      status = Invalid("its data starts at byte ", entry.begin,
                       ", but the tensor before it ends at ", next);
    }
    if (!status.ok())
      return Within("tensor " + Quoted(entry.info.name), status);
    next = entry.end;
  }
  if (next != size)
    return Invalid(size - next, " bytes follow the last tensor");
  return absl::OkStatus();
}

absl::Status Read(const ArrayHints& /*hints*/, FileContents& contents) {
  const Bytes file = contents.file.bytes;
  const uint64_t length = LittleEndian(file.first(8));
  if (length > file.size() - 8) {
    return Invalid("the header is ", length, " bytes long, but the file has ",
                   file.size());
  }
  NPUREF_ASSIGN_OR_RETURN(const JsonField header,
                          JsonField::Parse(AsText(file.subspan(8, length))));
  std::vector<Entry> entries;
  for (const auto& [name, field] : header.Members()) {
    if (name != kMetadataKey) {
      entries.push_back(ReadEntry(name, field));
    } else if (field) {
      for (const auto& [key, value] : field.Members())
        contents.metadata[key] = value.Text();
    }
  }
  NPUREF_RETURN_IF_ERROR(header.status());
  const Bytes data = file.subspan(8 + length);
  NPUREF_RETURN_IF_ERROR(CheckRanges(entries, data.size()));
  for (auto& [info, begin, end] : entries) {
    const auto mark = contents.metadata.find(info.name);
    if (mark != contents.metadata.end() && mark->second == kInt4Mark &&
        info.type == kInt8) {
      contents.metadata.erase(mark);
      info.type = kInt4;
      if (info.shape.empty()) info.shape = {1};
      info.shape.back() *= 2;
    }
    NPUREF_RETURN_IF_ERROR(
        contents.Add(std::move(info), {data.subspan(begin, end - begin)}));
  }
  return absl::OkStatus();
}

absl::StatusOr<Json> EntryOf(ArrayInfo info, int64_t& offset,
                             Metadata& metadata) {
  if (Bits(info.type) == 4 &&
      (info.shape.empty() || info.shape.back() % 2 != 0)) {
    return Invalid("safetensors holds ", Name(info.type),
                   " only with an even last axis, not as ",
                   ToString(info.shape));
  }
  if (info.type == kInt4) {
    metadata[info.name] = kInt4Mark;
    info.type = kInt8;
    info.shape.back() /= 2;
  }
  const TypeName* known =
      std::ranges::find(kTypeNames, info.type, &TypeName::first);
  if (known == std::end(kTypeNames)) {
    return Invalid("safetensors has no type ", Name(info.type),
                   "; write a .bin or .npy");
  }
  const int64_t begin = offset;
  offset += ByteSize(info.type, ElementCount(info.shape));
  return Json{{"dtype", known->second},
              {"shape", ToJson(info.shape)},
              {"data_offsets", {begin, offset}}};
}

absl::StatusOr<std::string> Header(std::span<const ArrayInfo> arrays,
                                   const Metadata& given) {
  Metadata metadata = given;
  Json::object_t header;
  std::set<std::string_view> names = {kMetadataKey};
  int64_t offset = 0;
  for (const ArrayInfo& info : arrays) {
    const std::string place = "tensor " + Quoted(info.name);
    if (!names.insert(info.name).second)
      return Invalid(place, ": the name is taken");
    NPUREF_ASSIGN_OR_RETURN(Json entry,
                            Within(place, EntryOf(info, offset, metadata)));
    header.emplace_back(info.name, std::move(entry));
  }
  if (!metadata.empty()) header.emplace_back(kMetadataKey, metadata);
  std::string text = Json(std::move(header))
                         .dump(-1, ' ', false, Json::error_handler_t::replace);
  text.resize(RoundUp(std::ssize(text), 8), ' ');
  return LittleEndian(text.size(), 8) + text;
}

}  // namespace

const FileKind kSafetensorsKind = {"safetensors", ".safetensors", true,
                                   Recognize,     Read,           Header};

}  // namespace npuref
