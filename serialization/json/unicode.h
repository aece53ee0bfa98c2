// UTF-8 from and to the wider encodings, by the standard library's converters.
// Decoding fails with the offset of a unit that is not valid.

#ifndef NPUREF_SERIALIZATION_JSON_UNICODE_H_
#define NPUREF_SERIALIZATION_JSON_UNICODE_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace npuref {

// UTF-16 is told by its byte-order mark alone.
bool HasUtf16Mark(std::string_view text);
// The text starts with that mark.
absl::StatusOr<std::string> Utf16ToUtf8(std::string_view text);

// UTF-32 is little-endian here.
absl::StatusOr<std::string> Utf32ToUtf8(std::string_view text);
// Bytes that are not UTF-8 become U+FFFD, as they do in our JSON.
std::string Utf8ToUtf32(std::string_view text);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_JSON_UNICODE_H_
