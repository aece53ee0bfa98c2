// UTF-8 from and to the wider encodings. Decoding fails with the offset of a
// unit that is not valid.

#ifndef NPUREF_SERIALIZATION_JSON_UNICODE_H_
#define NPUREF_SERIALIZATION_JSON_UNICODE_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace npuref {

absl::StatusOr<std::string> Utf16ToUtf8(std::string_view text, bool big_endian);

// UTF-32 is little-endian here.
absl::StatusOr<std::string> Utf32ToUtf8(std::string_view text);
// Bytes that are not UTF-8 become U+FFFD.
std::string Utf8ToUtf32(std::string_view text);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_JSON_UNICODE_H_
