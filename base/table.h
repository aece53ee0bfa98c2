// Rows of text in aligned columns, for the command line's output.

#ifndef NPUREF_BASE_TABLE_H_
#define NPUREF_BASE_TABLE_H_

#include <string>
#include <vector>

namespace npuref {

using Rows = std::vector<std::vector<std::string>>;

// Rows as aligned columns. Control characters become '?', so that a name from a
// file cannot drive the terminal.
std::string Table(const Rows& rows);

}  // namespace npuref

#endif  // NPUREF_BASE_TABLE_H_
