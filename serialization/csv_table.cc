#include "npuref/serialization/csv_table.h"

#include <algorithm>
#include <optional>

#include "absl/strings/strip.h"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/serialization/json/unicode.h"

namespace npuref {
namespace {

constexpr size_t kMaxCells = 10'000;

// Takes a first line such as "sep=;", or else goes by the heading.
char TakeSeparator(std::string_view& text) {
  if (text.starts_with("sep=") && text.size() > 4) {
    const char stated = text[4];
    text.remove_prefix(5);
    return stated;
  }
  const std::string_view heading = text.substr(
      0, text.find_first_of("\r\n", text.find_first_not_of("\r\n")));
  return std::ranges::max({',', ';', '\t'}, {}, [&](char mark) {
    return std::ranges::count(heading, mark);
  });
}

// Takes a cell that starts with a quote. Nothing if that does not close right
// before the cell's end.
std::optional<std::string> TakeQuotedCell(std::string_view& text,
                                          std::string_view cell_ends) {
  std::string cell;
  for (size_t from = 1;;) {
    const size_t quote = text.find('"', from);
    if (quote == std::string_view::npos) return std::nullopt;
    cell += text.substr(from, quote - from);
    if (text.substr(quote).starts_with("\"\"")) {
      cell += '"';
      from = quote + 2;
      continue;
    }
    text.remove_prefix(
        std::min(text.find_first_not_of(' ', quote + 1), text.size()));
    if (text.empty() || cell_ends.find(text[0]) != std::string_view::npos)
      return cell;
    return std::nullopt;
  }
}

// Leaves `text` at the end of the row, or of its first line if it has a fault.
void TakeCells(std::string_view& text, char separator, CsvRow& row) {
  const std::string cell_ends = {separator, '\r', '\n'};
  const std::string_view start = text;
  do {
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    if (!text.starts_with('"')) {
      row.cells.emplace_back(text.substr(0, text.find_first_of(cell_ends)));
      text.remove_prefix(row.cells.back().size());
    } else if (std::optional<std::string> cell =
                   TakeQuotedCell(text, cell_ends)) {
      row.cells.push_back(*std::move(cell));
    } else {
      row.fault = absl::StrCat("the quotes of cell ", row.cells.size() + 1,
                               " do not close");
    }
    if (row.cells.size() > kMaxCells)
      row.fault = absl::StrCat("it has more than ", kMaxCells, " cells");
  } while (row.fault.empty() &&
           absl::ConsumePrefix(&text, std::string_view(&separator, 1)));
  if (!row.fault.empty())
    text = start.substr(std::min(start.find_first_of("\r\n"), start.size()));
}

}  // namespace

absl::StatusOr<std::vector<CsvRow>> ParseCsv(std::string_view text,
                                             int64_t most_rows) {
  if (std::ssize(text) > kMaxCsvBytes)
    return Invalid(text.size(), " bytes of a table exceed the limit of ",
                   kMaxCsvBytes);
  if (text.starts_with("PK\3\4") || text.starts_with("\xD0\xCF\x11\xE0"))
    return Invalid("it is a spreadsheet's own file: save it as CSV");
  std::string utf8;
  if (HasUtf16Mark(text)) {
    NPUREF_ASSIGN_OR_RETURN(utf8, Utf16ToUtf8(text));
    text = utf8;
  }
  while (absl::ConsumePrefix(&text, "\xEF\xBB\xBF")) {
  }
  if (text.substr(0, 100).find('\0') != std::string_view::npos)
    return Invalid("it has null bytes: save it as UTF-8");
  const char separator = TakeSeparator(text);
  std::vector<CsvRow> rows;
  for (int64_t line = 1; !text.empty(); ++line) {
    LeaveIfStopped();
    const std::string_view start = text;
    CsvRow row = {.line = line};
    TakeCells(text, separator, row);
    line +=
        std::ranges::count(start.substr(0, start.size() - text.size()), '\n');
    absl::ConsumePrefix(&text, "\r");
    absl::ConsumePrefix(&text, "\n");
    if (row.fault.empty() &&
        std::ranges::all_of(row.cells, &std::string::empty))
      continue;
    if (std::ssize(rows) == most_rows)
      return Invalid("a table may have ", most_rows, " rows");
    rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace npuref
