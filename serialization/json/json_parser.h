// Parses JSON text within the limits on its size and depth.

#ifndef NPUREF_SERIALIZATION_JSON_JSON_PARSER_H_
#define NPUREF_SERIALIZATION_JSON_JSON_PARSER_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

// Whether it starts as an object or a comment does, or as a text in UTF-16.
bool SeemsJson(std::string_view text);

// Whether the text, if it is sound, is a list of more than so many items. It is
// only scanned, in no memory. A text in UTF-16 is never found to be one.
bool IsLongerJsonList(std::string_view text, int64_t items);

// Builds the document for JsonField::Parse, within the limits of json.h.
absl::Status ParseJson(std::string_view text, Json& root);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_JSON_JSON_PARSER_H_
