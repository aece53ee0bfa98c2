// An Ascend operator dump: a header's length in 8 bytes, a protobuf header, and
// the data of the inputs, outputs, buffers and workspaces, in that order.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/buffer.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/text.h"
#include "npuref/layout/format.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/storage.h"
#include "npuref/serialization/dump_layouts.h"
#include "npuref/serialization/dump_slices.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/serialization/wire.h"

namespace npuref {
namespace {

enum DumpField : uint8_t {
  kDumpVersion = 1,
  kOutputs = 3,
  kInputs,
  kBuffers,
  kOpName,
  kAttrs,
  kSpaces,
  kMessage
};

// Inputs and outputs number these fields alike, but for the last three.
enum : uint8_t { kDumpType = 1, kDumpFormat, kDumpShape, kOriginalOp };
struct Side {
  std::string_view name;
  DumpField list;
  int size;
  int original_shape;
  int sub_format;
};
constexpr Side kSides[] = {{"input", kInputs, 5, 6, 7},
                           {"output", kOutputs, 6, 7, 8}};

// By the dump's own numbers, which are not GraphEngine's.
constexpr std::string_view kDumpTypes[] = {
    "undefined",   "float32",     "float16",       "int8",
    "uint8",       "int16",       "uint16",        "int32",
    "int64",       "uint32",      "uint64",        "bool",
    "float64",     "string",      "dual_sub_int8", "dual_sub_uint8",
    "complex64",   "complex128",  "qint8",         "qint16",
    "qint32",      "quint8",      "quint16",       "resource",
    "string_ref",  "dual",        "variant",       "bfloat16",
    "int4",        "uint1",       "int2",          "uint2",
    "complex32",   "hifloat8",    "float8_e5m2",   "float8_e4m3fn",
    "float8_e8m0", "float6_e3m2", "float6_e2m3",   "float4_e2m1",
    "float4_e1m2", "hifloat4"};

std::string FormatName(int64_t number) {
  const std::string_view name = NameOfFormatNumber(number & 0xFF);
  return name.empty() ? absl::StrCat(number & 0xFF) : std::string(name);
}

TensorNotes NotesOf(const Side& side, const WireMessage& tensor,
                    const ArrayInfo& info) {
  // A faulting kernel's dump has the groups in the format's integer.
  const int64_t format = tensor.Integer(kDumpFormat);
  TensorNotes notes = {{FormatName(format)}};
  const int64_t groups =
      std::max(tensor.Integer(side.sub_format), format >> 8 & 0xFFFF);
  if (groups > 1 && TakesGroups(notes.storage.format))
    notes.storage.options.groups = groups;
  if (tensor.Has(side.original_shape)) {
    // Writers also leave it empty when they do not know it.
    const Shape shape = tensor.Child(side.original_shape).List(1);
    if (!shape.empty() || info.shape.empty()) notes.origin_shape = shape;
  }
  if (side.list == kOutputs && tensor.Has(kOriginalOp))
    notes.storage.origin = FormatName(tensor.Child(kOriginalOp).Integer(4));
  return notes;
}

absl::StatusOr<Bytes> TakeData(Bytes& rest, uint64_t size) {
  if (size > rest.size())
    return Invalid("the header gives it ", size, " bytes, but only ",
                   rest.size(), " are left in the file");
  return std::exchange(rest, rest.subspan(size)).first(size);
}

// `stored` is its shape in this file.
absl::Status ReadTensorOf(const Side& side, const WireMessage& tensor,
                          ArrayInfo info, const absl::StatusOr<Shape>& stored,
                          Bytes data, FileContents& contents,
                          std::vector<TensorNotes>& notes) {
  const uint64_t type = tensor.Integer(kDumpType);
  if (type == 0) {
    contents.Add({info.name, DataType::kUint8, {std::ssize(data)}}, {data});
    notes.emplace_back();
    return absl::OkStatus();
  }
  const bool named = type < std::size(kDumpTypes);
  const absl::StatusOr<DataType> parsed =
      ParseDataType(named ? kDumpTypes[type] : "");
  if (!parsed.ok())
    return Invalid("its data type ", type, " (",
                   named ? kDumpTypes[type] : "unknown", ") is not supported");
  info.type = *parsed;
  NPUREF_ASSIGN_OR_RETURN(info.shape, stored);
  NPUREF_RETURN_IF_ERROR(CheckShape(info.shape));
  // The tensor is the leading bytes.
  const size_t size = std::min<size_t>(
      ByteSize(info.type, ElementCount(info.shape)), data.size());
  NPUREF_RETURN_IF_ERROR(CheckByteSize(info, size));
  notes.push_back(NotesOf(side, tensor, info));
  // The logical shape is that of the whole, and says nothing of a slice.
  if (info.shape != tensor.Child(kDumpShape).List(1))
    notes.back().origin_shape.reset();
  contents.Add(std::move(info), {data.first(size)});
  return absl::OkStatus();
}

void ReadMetadata(const WireMessage& header, Metadata& metadata) {
  for (const auto& [key, field] :
       {std::pair("op_name", kOpName), std::pair("message", kMessage)}) {
    if (header.Has(field)) metadata[key] = header.Text(field);
  }
  header.ForEachMessage(kAttrs, [&](const WireMessage& attr) {
    metadata[absl::StrCat("attr.", attr.Text(1))] = attr.Text(2);
  });
}

absl::Status ReadDump(const ArrayHints& /*hints*/, FileContents& contents) {
  Bytes rest = contents.file.bytes.subspan(8);
  NPUREF_ASSIGN_OR_RETURN(
      const Bytes head,
      Within("a dump's header is cut short",
             TakeData(rest, LittleEndian(contents.file.bytes.first(8)))));
  if (AsText(head).starts_with('{'))
    return Invalid(
        "it is a dump with a JSON header, as msprobe writes them, a kind that "
        "is not read");
  if (std::filesystem::path(contents.path)
          .filename()
          .string()
          .starts_with("Opdebug."))
    return Invalid("it is an overflow record, a kind of dump that is not read");
  bool damaged = false;
  const WireMessage header(head, damaged);
  ReadMetadata(header, contents.notes.metadata);
  NPUREF_ASSIGN_OR_RETURN(
      const ThreadSlices slices,
      ThreadSlices::Of(contents.path, contents.notes.metadata));
  absl::Status status;
  std::vector<TensorNotes> notes;
  for (const Side& side : kSides) {
    int index = 0;
    header.ForEachMessage(side.list, [&](const WireMessage& tensor) {
      if (!status.ok()) return;
      const absl::StatusOr<Shape> stored =
          slices.ShapeOf(side.name, index, tensor.Child(kDumpShape).List(1));
      const std::string name = absl::StrCat(side.name, ".", index++);
      const absl::StatusOr<Bytes> data =
          TakeData(rest, tensor.Integer(side.size));
      status = data.ok() ? contents.FaultIn(
                               name, ReadTensorOf(side, tensor, {name}, stored,
                                                  *data, contents, notes))
                         : InTensor(name, data.status());
    });
  }
  for (const DumpField list : {kBuffers, kSpaces}) {
    header.ForEachMessage(list, [&](const WireMessage& extra) {
      status.Update(Within(list == kBuffers ? "a buffer" : "a workspace",
                           TakeData(rest, extra.Integer(3)).status()));
    });
  }
  if (damaged)
    return Invalid("it starts as a dump does, but its header is damaged");
  NPUREF_RETURN_IF_ERROR(status);
  if (!rest.empty())
    return Invalid("the dump's sizes do not add up: ", rest.size(),
                   " bytes follow its last part");
  FitDumpedLayouts(contents.arrays, notes);
  contents.tensor_notes = [notes = std::move(notes)](size_t index) {
    return notes[index];
  };
  return absl::OkStatus();
}

// It has no magic number, but starts as a .safetensors does.
bool IsDump(Bytes file) {
  if (file.size() <= 8) return false;
  const uint64_t length = LittleEndian(file.first(8));
  if (length == 0 || length >> 32 != 0) return false;
  const std::string_view header = AsText(file.subspan(8));
  const int number = static_cast<uint8_t>(header[0]) >> 3;
  const bool json = absl::StripLeadingAsciiWhitespace(header).starts_with('{');
  return (!json && number >= kDumpVersion && number <= kMessage) ||
         header.starts_with(R"({"version": ")") ||
         header.starts_with(R"({"version":")");
}

}  // namespace

const FileKind kDumpKind = {"dump", IsDump, ReadDump};

}  // namespace npuref
