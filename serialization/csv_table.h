// Reads a table as a spreadsheet saves it: with commas, semicolons or tabs
// between cells, any kind of line ending, and in UTF-8 or UTF-16.

#ifndef NPUREF_SERIALIZATION_CSV_TABLE_H_
#define NPUREF_SERIALIZATION_CSV_TABLE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace npuref {

struct CsvRow {
  // Where it starts, counted from 1.
  int64_t line;
  std::vector<std::string> cells;
  // Why its cells cannot be trusted, if they cannot.
  std::string fault;
};

inline constexpr int64_t kMaxCsvBytes = 200'000'000;

// Rows with only empty cells are left out. A row whose quotes do not close gets
// a fault, and reading goes on with its next line.
absl::StatusOr<std::vector<CsvRow>> ParseCsv(std::string_view text,
                                             int64_t most_rows);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_CSV_TABLE_H_
