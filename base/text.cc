#include "npuref/base/text.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "npuref/base/status.h"

namespace npuref {
namespace {

constexpr std::string_view kRoundingNames[] = {"rint",  "floor", "ceil",
                                               "round", "trunc", "odd"};

constexpr std::string_view kUnsupportedTypes =
    "string dual dual_sub_int8 dual_sub_uint8 resource string_ref variant "
    "undefined uint1 int2 uint2 float6_e3m2 float6_e2m3 hifloat4";

}  // namespace

bool IsOneOf(std::string_view name, std::string_view words) {
  for (const std::string_view word :
       absl::StrSplit(words, ' ', absl::SkipEmpty())) {
    if (absl::EqualsIgnoreCase(name, word)) return true;
  }
  return false;
}

absl::StatusOr<DataType> ParseDataType(std::string_view text) {
  std::string_view name = absl::StripAsciiWhitespace(text);
  if (absl::StartsWithIgnoreCase(name, "DT_")) name.remove_prefix(3);
  for (const TypeInfo& info : kTypes) {
    if (IsOneOf(name, info.name) || IsOneOf(name, info.aliases)) {
      return info.type;
    }
  }
  if (IsOneOf(name, kUnsupportedTypes)) {
    return Invalid("type ", Quoted(text), " is not supported");
  }
  if (IsOneOf(name, "tf32 hf32")) {
    return Invalid(Quoted(text),
                   " is a MatMul precision, not a stored type: use float32");
  }
  return Invalid("unknown type ", Quoted(text), "; `npuref info` lists them");
}

absl::StatusOr<int> FindName(std::string_view what, std::string_view text,
                             std::span<const std::string_view> names) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (absl::EqualsIgnoreCase(text, names[i])) return static_cast<int>(i);
  }
  return Invalid("unknown ", what, " ", Quoted(text), "; use one of ",
                 absl::StrJoin(names, ", "));
}

absl::StatusOr<Rounding> ParseRounding(std::string_view text) {
  return ParseChoice<Rounding>("rounding mode", text, kRoundingNames);
}

std::string_view Name(Rounding rounding) {
  return kRoundingNames[static_cast<int>(rounding)];
}

absl::StatusOr<int64_t> ParseInteger(std::string_view text) {
  int64_t value = 0;
  if (absl::SimpleAtoi(text, &value)) return value;
  return Invalid(Quoted(text), " is not a 64-bit whole number");
}

absl::StatusOr<Shape> ParseList(std::string_view text) {
  std::string_view items = absl::StripAsciiWhitespace(text);
  if ((items.starts_with('[') && items.ends_with(']')) ||
      (items.starts_with('(') && items.ends_with(')'))) {
    items = absl::StripAsciiWhitespace(items.substr(1, items.size() - 2));
  }
  Shape list;
  if (items.empty()) return list;
  absl::ConsumeSuffix(&items, ",");
  for (const std::string_view item : absl::StrSplit(items, ',')) {
    if (list.full()) {
      return Invalid(Quoted(text), " has more than ", kMaxRank, " entries");
    }
    const absl::StatusOr<int64_t> value = ParseInteger(item);
    if (!value.ok()) return Within("in " + Quoted(text), value.status());
    list.push_back(*value);
  }
  return list;
}

std::string ToString(const Shape& shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

}  // namespace npuref
