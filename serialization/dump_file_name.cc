#include "npuref/serialization/dump_file_name.h"

#include <algorithm>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "npuref/serialization/io/mapped_file.h"

namespace npuref {

std::string FullDumpName(const std::string& path) {
  const std::filesystem::path file = path;
  std::string name = file.filename();
  if (!std::ranges::all_of(absl::StripSuffix(name, ".npy"),
                           absl::ascii_isdigit))
    return name;
  const absl::StatusOr<SharedBytes> mapping =
      MapFile(file.parent_path() / "mapping.csv");
  if (!mapping.ok() || mapping->bytes.size() > kMaxMappingBytes) return name;
  for (const std::string_view line :
       absl::StrSplit(AsText(mapping->bytes), '\n')) {
    const std::pair<std::string_view, std::string_view> cells =
        absl::StrSplit(line, ',');
    const std::string_view full = absl::StripAsciiWhitespace(cells.second);
    if (cells.first == name && !full.empty()) return std::string(full);
  }
  return name;
}

std::optional<uint64_t> ThreadOfDumpName(std::string_view name) {
  constexpr uint64_t kFftsPlusTask = 4;
  // The numbers from the time on.
  std::vector<uint64_t> numbers;
  for (const std::string_view part : absl::StrSplit(name, '.')) {
    uint64_t number = 0;
    const bool is_number = absl::SimpleAtoi(part, &number);
    if (!is_number && !numbers.empty()) break;
    if (is_number && (!numbers.empty() || number >= kEarliestDumpTime))
      numbers.push_back(number);
  }
  if (numbers.size() != 5 || numbers[1] != kFftsPlusTask) return std::nullopt;
  return numbers[3];
}

}  // namespace npuref
