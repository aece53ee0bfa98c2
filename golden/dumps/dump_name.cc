#include "npuref/golden/dumps/dump_name.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/serialization/dump_file_name.h"

namespace npuref {
namespace {

bool IsNumber(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

}  // namespace

absl::Status DumpName::CheckKnown(const std::string& path) const {
  if (!shortened) return absl::OkStatus();
  return Invalid(path,
                 ": its name is shortened, and no mapping.csv beside it has a "
                 "line for it (one of over ",
                 kMaxMappingBytes, " bytes is not read)");
}

DumpName DumpName::Of(const std::string& path) {
  const std::string full = FullDumpName(path);
  std::vector<std::string> parts = absl::StrSplit(full, '.');
  DumpName name = {.type = parts[0], .node = parts.size() > 1 ? parts[1] : ""};
  name.shortened = parts.size() == 1 && IsNumber(parts[0]);
  if (parts.size() > 1 && parts.back() == "npy") parts.pop_back();
  // The format and the type may follow the slot.
  for (const size_t from_end : {2, 3, 4}) {
    const size_t at = parts.size() - from_end;
    if (parts.size() > from_end && IsOneOf(parts[at], "input output") &&
        IsNumber(parts[at + 1]) && (from_end == 2 || !IsNumber(parts.back()))) {
      name.tensor = parts[at] + "." + parts[at + 1];
      parts.resize(at);
      break;
    }
  }
  size_t kept = parts.size();
  // The time is the largest of the numbers.
  for (uint64_t number = 0; kept > 2 && IsNumber(parts[kept - 1]) &&
                            absl::SimpleAtoi(parts[kept - 1], &number);
       --kept)
    name.time = std::max(name.time, number);
  if (name.time < kEarliestDumpTime) name.time = 0;
  if (name.time > 0) parts.resize(kept);
  name.op = absl::StrJoin(parts, ".");
  if (const std::optional<uint64_t> thread = ThreadOfDumpName(full))
    absl::StrAppend(&name.op, "[thread ", *thread, "]");
  return name;
}

}  // namespace npuref
