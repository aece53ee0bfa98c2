// Writers of .safetensors differ in the order of keys and in white space. So
// that unpacking gives the very file back, a pack keeps a header that is not as
// ours would be, compressed.

#ifndef NPUREF_SERIALIZATION_KEPT_HEADER_H_
#define NPUREF_SERIALIZATION_KEPT_HEADER_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "npuref/serialization/safetensors_header.h"

namespace npuref {

// What to keep of a header's text: nothing, if we would write the same.
std::string KeepHeader(std::string_view text);

// The kept text if it says just what `header` does, and else the header's own.
absl::StatusOr<std::string> RestoreHeader(const SafetensorsHeader& header,
                                          std::string_view kept);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_KEPT_HEADER_H_
