#include "npuref/serialization/safetensors_header.h"

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/buffer.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/json/json.h"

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

struct Entry {
  ArrayInfo info;
  uint64_t begin = 0;
  uint64_t end = 0;
};

void AddEntry(Entry entry, SafetensorsHeader& header) {
  header.arrays.push_back(std::move(entry.info));
  header.extents.push_back({entry.begin, entry.end});
}

bool SetType(std::string_view name, Entry& entry) {
  const TypeName* known =
      std::ranges::find(kTypeNames, name, &TypeName::second);
  if (known == std::end(kTypeNames)) return false;
  entry.info.type = known->first;
  return true;
}

void ReadEntry(const std::string& name, const JsonField& field,
               SafetensorsHeader& header) {
  Entry entry = {{name, kUint8, field["shape"].List()}};
  const std::string type = field["dtype"].Text();
  const std::vector<JsonField> offsets = field["data_offsets"].Items();
  if (offsets.size() == 2) {
    entry.begin = offsets[0].Unsigned();
    entry.end = offsets[1].Unsigned();
  }
  if (offsets.size() != 2 || entry.end < entry.begin)
    field["data_offsets"].Fail("expected [begin, end]");
  if (!SetType(type, entry)) {
    header.unknown_types[name] = type;
    entry.info.shape = {static_cast<int64_t>(entry.end - entry.begin)};
  }
  AddEntry(std::move(entry), header);
}

// Reads the entries that writers produce, ten times as fast as a JSON parser
// can. It takes no decision on anything else.
class EntryScanner {
 public:
  explicit EntryScanner(std::string_view text) : rest_(text) {}

  // Adds the plain entries, and returns the header without them. None if it
  // cannot tell where a member ends.
  std::optional<std::string> Scan(SafetensorsHeader& header) {
    std::vector<std::string_view> others;
    if (!Take('{')) return std::nullopt;
    do {
      const std::string_view member = rest_;
      if (Entry entry; TakeEntry(entry)) {
        AddEntry(std::move(entry), header);
        continue;
      }
      rest_ = member;
      if (!SkipMember()) return std::nullopt;
      others.push_back(member.substr(0, member.size() - rest_.size()));
    } while (Take(','));
    if (!Take('}')) return std::nullopt;
    return absl::StrCat("{", absl::StrJoin(others, ","), "}", rest_);
  }

 private:
  void SkipSpaces() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  }

  bool Take(char mark) {
    SkipSpaces();
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  // Printable ASCII without escapes.
  bool TakeText(std::string_view& text) {
    if (!Take('"')) return false;
    size_t size = 0;
    while (size < rest_.size() && rest_[size] != '"' && rest_[size] != '\\' &&
           absl::ascii_isprint(rest_[size]))
      ++size;
    text = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return Take('"');
  }

  bool TakeKey(std::string_view key) {
    std::string_view text;
    return TakeText(text) && text == key && Take(':');
  }

  bool TakeList(Shape& list) {
    if (!Take('[')) return false;
    if (Take(']')) return true;
    do {
      SkipSpaces();
      int64_t value = 0;
      const auto [end, error] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
      if (error != std::errc() || value < 0 || list.full()) return false;
      rest_.remove_prefix(end - rest_.data());
      list.push_back(value);
    } while (Take(','));
    return Take(']');
  }

  bool TakeEntry(Entry& entry) {
    std::string_view name;
    std::string_view type;
    Shape offsets;
    if (!(TakeText(name) && name != kMetadataKey && Take(':') && Take('{') &&
          TakeKey("dtype") && TakeText(type) && SetType(type, entry) &&
          Take(',') && TakeKey("shape") && TakeList(entry.info.shape) &&
          Take(',') && TakeKey("data_offsets") && TakeList(offsets) &&
          offsets.size() == 2 && offsets[0] <= offsets[1] && Take('}')))
      return false;
    entry.info.name = name;
    entry.begin = offsets[0];
    entry.end = offsets[1];
    return true;
  }

  // Up to the end of the member's object.
  bool SkipMember() {
    bool in_text = false;
    for (size_t at = 0; at < rest_.size(); ++at) {
      if (rest_[at] == '\\') {
        ++at;
      } else if (rest_[at] == '"') {
        in_text = !in_text;
      } else if (!in_text && rest_[at] == '}') {
        rest_.remove_prefix(at + 1);
        return true;
      }
    }
    return false;
  }

  std::string_view rest_;
};

}  // namespace

absl::StatusOr<SafetensorsHeader> SafetensorsHeader::Parse(
    std::string_view text) {
  SafetensorsHeader header;
  std::optional<std::string> rest;
  if (text.size() <= kMaxJsonBytes) {
    ReserveMany(header.arrays, text.size() / 64);
    header.extents.reserve(text.size() / 64);
    rest = EntryScanner(text).Scan(header);
  }
  absl::StatusOr<JsonField> root = JsonField::Parse(rest.value_or(""));
  if (!root.ok()) {
    header = {};
    root = JsonField::Parse(text);
    NPUREF_RETURN_IF_ERROR(root.status());
  }
  for (const auto& [name, field] : root->Members()) {
    if (name != kMetadataKey) {
      ReadEntry(name, field, header);
    } else if (field) {
      for (const auto& [key, value] : field.Members())
        header.metadata[key] = value.Text();
    }
  }
  NPUREF_RETURN_IF_ERROR(root->status());
  return header;
}

void SafetensorsHeader::SortByData() {
  if (std::ranges::is_sorted(extents)) return;
  std::vector<size_t> order(extents.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return extents[i]; });
  std::vector<ArrayInfo> sorted;
  sorted.reserve(order.size());
  for (const size_t i : order) sorted.push_back(std::move(arrays[i]));
  arrays = std::move(sorted);
  std::ranges::sort(extents);
}

absl::StatusOr<std::string> SafetensorsHeader::Text() const {
  std::vector<std::string> members;
  if (!metadata.empty())
    members.push_back(
        absl::StrCat("\"", kMetadataKey, "\":", CompactJsonText(metadata)));
  for (size_t i = 0; i < arrays.size(); ++i) {
    const ArrayInfo& info = arrays[i];
    const auto [begin, end] = extents[i];
    const TypeName* known =
        std::ranges::find(kTypeNames, info.type, &TypeName::first);
    if (known == std::end(kTypeNames))
      return InTensor(info.name,
                      Invalid("safetensors has no type ", Name(info.type),
                              "; write a .bin, .npy or .npr"));
    if (info.name == kMetadataKey)
      return InTensor(info.name, Invalid("the name is taken"));
    members.push_back(absl::StrCat(
        CompactJsonText(info.name), R"(:{"dtype":")", known->second,
        R"(","shape":[)", absl::StrJoin(info.shape, ","),
        R"(],"data_offsets":[)", begin, ",", end, "]}"));
  }
  std::string text = absl::StrCat("{", absl::StrJoin(members, ","), "}");
  text.resize(RoundUp(std::ssize(text), 8), ' ');
  if (text.size() > kMaxJsonBytes)
    return Invalid("its header would pass the format's limit of ",
                   kMaxJsonBytes, " bytes");
  return text;
}

}  // namespace npuref
