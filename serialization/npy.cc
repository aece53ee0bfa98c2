// numpy's .npy: a magic string, a version, the header's length, a Python dict
// literal, then the data.

#include "npuref/serialization/npy.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <string_view>
#include <vector>
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/kernels/nibbles.h"
#include "npuref/kernels/tile.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/mapped_file.h"

namespace npuref {
namespace {

using enum DataType;

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr std::pair<DataType, std::string_view> kDescriptions[] = {
    {kFloat64, "f8"},   {kFloat32, "f4"},    {kFloat16, "f2"}, {kInt64, "i8"},
    {kInt32, "i4"},     {kInt16, "i2"},      {kInt8, "i1"},    {kUint64, "u8"},
    {kUint32, "u4"},    {kUint16, "u2"},     {kUint8, "u1"},   {kBool, "b1"},
    {kComplex64, "c8"}, {kComplex128, "c16"}};

// Types that numpy lacks are saved as "V" and their size, as ml_dtypes does.
// 4-bit elements are one to a byte.
std::string Description(DataType type) {
  for (const auto& [known, text] : kDescriptions) {
    if (known == type) return std::string(text);
  }
  return absl::StrCat("V", ItemSize(type));
}

absl::StatusOr<DataType> TypeOf(std::string_view text,
                                std::optional<DataType> hint) {
  for (const auto& [type, known] : kDescriptions) {
    if (known == text) return type;
  }
  if (text == "f1") return kFloat8E5M2;  // How ml_dtypes saves this one type.
  if (text == "E2") return kBFloat16;    // How MindSpore dumps it.
  if (text.starts_with('O'))
    return Invalid("it holds pickled Python objects, which are never read");
  if (text.starts_with('U') || text.starts_with('S'))
    return Invalid("it holds strings, which are not a supported type");
  if (text.starts_with('M') || text.starts_with('m'))
    return Invalid("it holds dates or times, which are not a supported type");
  if (!text.starts_with('V'))
    return Invalid("descr ", Quoted(text), " is not a supported type");
  if (!hint) {
    return Invalid(
        "numpy saved its type as ", Quoted(text),
        ", without a name: state the dtype, such as bfloat16 or int4");
  }
  if (text != absl::StrCat("V", ItemSize(*hint))) {
    return Invalid("descr ", Quoted(text), " is not the size of ", Name(*hint));
  }
  return *hint;
}

// The text of a key's value in the header: a word, a string or a tuple.
absl::StatusOr<std::string_view> Value(std::string_view header,
                                       std::string_view key) {
  size_t at = header.find(absl::StrCat("'", key, "'"));
  if (at == std::string_view::npos)
    at = header.find(absl::StrCat("\"", key, "\""));
  if (at == std::string_view::npos) return Invalid("the header has no ", key);
  std::string_view rest =
      absl::StripLeadingAsciiWhitespace(header.substr(at + key.size() + 2));
  rest = absl::StripLeadingAsciiWhitespace(absl::StripPrefix(rest, ":"));
  if (rest.starts_with('['))
    return Invalid("structured types are not supported");
  const bool enclosed =
      rest.starts_with('(') || rest.starts_with('\'') || rest.starts_with('"');
  const size_t end = enclosed ? rest.find(rest[0] == '(' ? ')' : rest[0], 1)
                              : rest.find_first_of(",} ");
  if (end == std::string_view::npos)
    return Invalid("the header's ", key, " is cut short");
  return enclosed ? rest.substr(1, end - 1) : rest.substr(0, end);
}

// Puts column-major items in row-major order.
void ReverseAxes(const ArrayInfo& info, const std::byte* src, std::byte* dst) {
  const int size = ItemSize(info.type);
  Shape strides = info.shape;
  int64_t count = 1;
  for (int64_t& stride : strides) count *= std::exchange(stride, count * size);
  const int last = info.shape.size() - 1;
  Tile row = OneRun(0);
  row.width = size;
  row.loops[0] = {info.shape[last], strides[last], size};
  for (int64_t first = 0; first < count; first += info.shape[last]) {
    const Shape at = Unravel(first, info.shape);
    int64_t offset = 0;
    for (int axis = 0; axis < last; ++axis) offset += at[axis] * strides[axis];
    Gather(row, src + offset, dst + first * size);
  }
}

absl::StatusOr<Buffer> Decode(const ArrayInfo& info, bool big_endian,
                              bool fortran, Bytes data) {
  NPUREF_ASSIGN_OR_RETURN(Buffer items, Buffer::Allocate(std::ssize(data)));
  if (fortran) {
    ReverseAxes(info, data.data(), items.data());
  } else {
    std::ranges::copy(data, items.data());
  }
  if (big_endian) {
    const bool complex = info.type == kComplex64 || info.type == kComplex128;
    const int size = ItemSize(info.type) / (complex ? 2 : 1);
    for (int64_t i = 0; i < items.size(); i += size)
      std::reverse(items.data() + i, items.data() + i + size);
  }
  if (Bits(info.type) != 4) return items;
  for (std::byte& item : items.bytes()) item &= std::byte{0xF};
  NPUREF_ASSIGN_OR_RETURN(Buffer packed,
                          Buffer::Allocate(ByteSize(info.type, items.size())));
  std::ranges::fill(packed.bytes(), std::byte{0});
  PackNibbles(OneRun(items.size()), items.data(), packed.data(), 0);
  return packed;
}

absl::Status ReadNpy(const ArrayHints& hints, FileContents& contents) {
  const Bytes file = contents.file.bytes;
  ArrayInfo info = {Stem(contents.path)};
  NPUREF_ASSIGN_OR_RETURN(NpyData data,
                          ReadNpyHeader(file, file.size(), hints, info));
  contents.Add(std::move(info),
               {file.subspan(data.offset), std::move(data.decode)});
  return absl::OkStatus();
}

class NpyEncoder final : public Encoder {
 public:
  using Encoder::Encoder;

  absl::Status Add(const ArrayInfo& info, Bytes data,
                   const TensorNotes& /*notes*/) override {
    NPUREF_RETURN_IF_ERROR(file_.Write(AsBytes(NpyHeader(info))));
    return WriteNpyData(info, data,
                        [&](Bytes piece) { return file_.Write(piece); });
  }
};

bool IsNpy(Bytes file) { return AsText(file).starts_with(kMagic); }

}  // namespace

const FileKind kNpyKind = {"npy",  IsNpy, ReadNpy,
                           ".npy", false, MakeEncoder<NpyEncoder>};

absl::StatusOr<NpyData> ReadNpyHeader(Bytes file, uint64_t size,
                                      const ArrayHints& hints,
                                      ArrayInfo& info) {
  if (!IsNpy(file)) return Invalid("it is not a .npy");
  if (file.size() < 12)
    return Invalid("the header is cut short at ", file.size(), " bytes");
  const int version = static_cast<int>(file[6]);
  if (version < 1 || version > 3)
    return Invalid("npy version ", version, " is not 1, 2 or 3");
  const size_t start = version == 1 ? 10 : 12;
  const uint64_t length = LittleEndian(file.subspan(8, start - 8));
  if (length > file.size() - start) {
    return Invalid("the header is ", length, " bytes long, but the file has ",
                   file.size());
  }
  const std::string_view header = AsText(file.subspan(start, length));
  NpyData data = {start + length};
  NPUREF_ASSIGN_OR_RETURN(std::string_view description, Value(header, "descr"));
  NPUREF_ASSIGN_OR_RETURN(const std::string_view order,
                          Value(header, "fortran_order"));
  NPUREF_ASSIGN_OR_RETURN(const std::string_view shape, Value(header, "shape"));
  if (order != "True" && order != "False")
    return Invalid("fortran_order is ", Quoted(order));
  const bool big_endian = description.starts_with('>');
  if (description.find_first_of("<>|=") == 0) description.remove_prefix(1);
  NPUREF_ASSIGN_OR_RETURN(info.type, TypeOf(description, hints.type));
  // Python 2 wrote (3L,).
  NPUREF_ASSIGN_OR_RETURN(
      info.shape,
      Within("shape", ParseList(absl::StrReplaceAll(shape, {{"L", ""}}))));
  const bool nibbles = Bits(info.type) == 4;
  NPUREF_RETURN_IF_ERROR(CheckByteSize(
      {"", nibbles ? kUint8 : info.type, info.shape}, size - data.offset));
  const bool fortran = order == "True" && info.shape.size() > 1;
  if (big_endian || fortran || nibbles) {
    data.decode = [=](Bytes bytes) {
      return Decode(info, big_endian, fortran, bytes);
    };
  }
  return data;
}

std::string NpyHeader(const ArrayInfo& info) {
  std::string text = absl::StrCat(
      "{'descr': '", ItemSize(info.type) == 1 ? "|" : "<",
      Description(info.type), "', 'fortran_order': False, 'shape': (",
      absl::StrJoin(info.shape, ", "), info.shape.size() == 1 ? "," : "",
      "), }");
  constexpr int64_t kPrefix = 10;
  text.resize(RoundUp(kPrefix + std::ssize(text) + 1, 64) - kPrefix - 1, ' ');
  return absl::StrCat(kMagic, LittleEndian(1, 2),
                      LittleEndian(text.size() + 1, 2), text, "\n");
}

absl::Status WriteNpyData(const ArrayInfo& info, Bytes data,
                          absl::FunctionRef<absl::Status(Bytes)> write) {
  if (Bits(info.type) != 4) return write(data);
  constexpr int64_t kChunk = 1 << 16;
  std::vector<std::byte> items(kChunk);
  const int64_t count = ElementCount(info.shape);
  for (int64_t first = 0; first < count; first += kChunk) {
    const int64_t size = std::min(kChunk, count - first);
    UnpackNibbles(OneRun(size), data.data(), first, items.data());
    NPUREF_RETURN_IF_ERROR(write(Bytes(items).first(size)));
  }
  return absl::OkStatus();
}

}  // namespace npuref
