// Parses a Python literal, as a cell of a TTK table has it. Nothing is run.

#ifndef NPUREF_SERIALIZATION_PYTHON_LITERAL_H_
#define NPUREF_SERIALIZATION_PYTHON_LITERAL_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

// A tuple becomes a list, None null, and nan, inf and -inf those texts. The
// keys of a dict must be strings.
absl::StatusOr<Json> ParsePythonLiteral(std::string_view text);

// The number or, since JSON has none for them, "nan", "inf" or "-inf".
Json JsonOfReal(double number);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_PYTHON_LITERAL_H_
