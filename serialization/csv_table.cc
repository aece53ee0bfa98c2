#include "npuref/serialization/csv_table.h"

#include <algorithm>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/serialization/json/unicode.h"

namespace npuref {
namespace {

constexpr size_t kMaxCells = 10'000;
constexpr size_t kMaxCellBytes = 128 << 10;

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

// Takes a cell that starts with a quote, and gives it with its quotes. Nothing
// if they do not close right before the cell's end.
std::optional<std::string_view> TakeQuotedCell(std::string_view& text,
                                               std::string_view cell_ends) {
  size_t quote = text.find('"', 1);
  while (quote != std::string_view::npos &&
         text.substr(quote).starts_with("\"\""))
    quote = text.find('"', quote + 2);
  if (quote == std::string_view::npos) return std::nullopt;
  const std::string_view cell = text.substr(0, quote + 1);
  text.remove_prefix(
      std::min(text.find_first_not_of(' ', quote + 1), text.size()));
  if (text.empty() || cell_ends.find(text[0]) != std::string_view::npos)
    return cell;
  return std::nullopt;
}

// A row whose cells are still pieces of the table's text.
struct RawRow {
  int64_t line = 0;
  std::vector<std::string_view> cells;
  std::string fault;
};

// Leaves `text` at the end of the row, or of its first line if it has a fault.
void TakeCells(std::string_view& text, char separator, RawRow& row) {
  const std::string cell_ends = {separator, '\r', '\n'};
  const auto ends_cell = [=](char mark) {
    return mark == separator || mark == '\r' || mark == '\n';
  };
  const std::string_view start = text;
  do {
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    std::optional<std::string_view> cell;
    if (text.starts_with('"')) {
      cell = TakeQuotedCell(text, cell_ends);
    } else {
      cell = {text.begin(), std::ranges::find_if(text, ends_cell)};
      text.remove_prefix(cell->size());
    }
    if (!cell) {
      row.fault = absl::StrCat("the quotes of cell ", row.cells.size() + 1,
                               " do not close");
    } else if (cell->size() > kMaxCellBytes) {
      row.fault = absl::StrCat("cell ", row.cells.size() + 1, " has more than ",
                               kMaxCellBytes, " bytes");
    } else if (row.cells.size() == kMaxCells) {
      row.fault = absl::StrCat("it has more than ", kMaxCells, " cells");
    } else {
      row.cells.push_back(*cell);
    }
  } while (row.fault.empty() &&
           absl::ConsumePrefix(&text, std::string_view(&separator, 1)));
  if (row.fault.empty()) return;
  text = {std::ranges::find_if(
              start, [](char mark) { return mark == '\r' || mark == '\n'; }),
          start.end()};
}

// Visits the rows that are not empty, until `visit` returns false.
void ForEachRow(std::string_view text, char separator,
                absl::FunctionRef<bool(const RawRow&)> visit) {
  const auto is_empty = [](std::string_view cell) {
    return cell.empty() || cell == "\"\"";
  };
  RawRow row;
  for (int64_t line = 1; !text.empty(); ++line) {
    LeaveIfStopped();
    const std::string_view start = text;
    row.line = line;
    row.cells.clear();
    row.fault.clear();
    TakeCells(text, separator, row);
    line +=
        std::ranges::count(start.substr(0, start.size() - text.size()), '\n');
    absl::ConsumePrefix(&text, "\r");
    absl::ConsumePrefix(&text, "\n");
    if (row.fault.empty() && std::ranges::all_of(row.cells, is_empty)) continue;
    if (!visit(row)) return;
  }
}

std::string Unquoted(std::string_view cell) {
  if (!cell.starts_with('"')) return std::string(cell);
  return absl::StrReplaceAll(cell.substr(1, cell.size() - 2), {{"\"\"", "\""}});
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
  // Counted first, so that a table that is too long takes no memory.
  int64_t count = 0;
  ForEachRow(text, separator,
             [&](const RawRow& /*row*/) { return ++count <= most_rows; });
  if (count > most_rows)
    return Invalid("a table may have ", most_rows,
                   " rows, its heading included");

  std::vector<CsvRow> rows;
  rows.reserve(count);
  ForEachRow(text, separator, [&](const RawRow& raw) {
    CsvRow& row =
        rows.emplace_back(CsvRow{.line = raw.line, .fault = raw.fault});
    row.cells.reserve(raw.cells.size());
    for (const std::string_view cell : raw.cells)
      row.cells.push_back(Unquoted(cell));
    return true;
  });
  return rows;
}

}  // namespace npuref
