#include "npuref/golden/dumps/dump_name.h"

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/serialization/io/mapped_file.h"

namespace npuref {
namespace {

bool IsNumber(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

std::string FullName(const std::filesystem::path& path) {
  std::string name = path.filename();
  if (!IsNumber(absl::StripSuffix(name, ".npy"))) return name;
  const absl::StatusOr<SharedBytes> mapping =
      MapFile(path.parent_path() / "mapping.csv");
  if (!mapping.ok()) return name;
  for (const std::string_view line :
       absl::StrSplit(absl::StripPrefix(AsText(mapping->bytes), "\xEF\xBB\xBF"),
                      absl::ByAnyChar("\r\n"))) {
    // No name of a dump has any of these, which spreadsheets may add.
    const std::vector<std::string_view> cells =
        absl::StrSplit(line, absl::ByAnyChar(",;\t\" "), absl::SkipEmpty());
    if (cells.size() >= 2 && cells[0] == name) return std::string(cells[1]);
  }
  return name;
}

}  // namespace

absl::Status DumpName::CheckKnown(const std::string& path) const {
  if (!shortened) return absl::OkStatus();
  return Invalid(path,
                 ": its name is shortened, and no mapping.csv beside it has a "
                 "line for it");
}

DumpName DumpName::Of(const std::string& path) {
  std::vector<std::string> parts = absl::StrSplit(FullName(path), '.');
  DumpName name = {parts[0]};
  name.shortened = parts.size() == 1 && IsNumber(parts[0]);
  if (parts.size() > 1 && parts.back() == "npy") parts.pop_back();
  for (const size_t from_end : {2, 3}) {
    const size_t at = parts.size() - from_end;
    if (parts.size() > from_end && IsOneOf(parts[at], "input output") &&
        IsNumber(parts[at + 1]) && (from_end == 2 || !IsNumber(parts.back()))) {
      name.tensor = parts[at] + "." + parts[at + 1];
      parts.resize(at);
      break;
    }
  }
  size_t kept = parts.size();
  // The time is the largest of the numbers, and far above a task's or a
  // stream's.
  for (uint64_t number = 0; kept > 2 && IsNumber(parts[kept - 1]) &&
                            absl::SimpleAtoi(parts[kept - 1], &number);
       --kept)
    name.time = std::max(name.time, number);
  if (name.time < 1'000'000'000) name.time = 0;
  if (name.time > 0) parts.resize(kept);
  name.op = absl::StrJoin(parts, ".");
  return name;
}

}  // namespace npuref
