#include "npuref/base/table.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace npuref {

std::string Table(const Rows& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    // A row's last cell may be long without widening its column.
    for (size_t i = 0; i + 1 < row.size(); ++i)
      widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line += row[i];
      if (i + 1 < row.size()) line.append(widths[i] - row[i].size() + 2, ' ');
    }
    std::ranges::replace_if(line, absl::ascii_iscntrl, '?');
    text.append(absl::StripTrailingAsciiWhitespace(line)).push_back('\n');
  }
  return text;
}

}  // namespace npuref
