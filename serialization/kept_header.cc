#include "npuref/serialization/kept_header.h"

#include <algorithm>
#include <cstddef>

#include "npuref/base/status.h"
#include "npuref/serialization/json/json.h"
#include "zlib.h"

namespace npuref {
namespace {

// Our own text for what `text` says.
absl::StatusOr<std::string> Rewritten(std::string_view text) {
  NPUREF_ASSIGN_OR_RETURN(SafetensorsHeader header,
                          SafetensorsHeader::Parse(text));
  if (!header.unknown_types.empty()) return Invalid("it has an unknown type");
  header.SortByData();
  return header.Text();
}

}  // namespace

std::string KeepHeader(std::string_view text) {
  if (text.empty() || Rewritten(text).value_or("") == text) return "";
  uLongf size = compressBound(text.size());
  std::string packed(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size,
               reinterpret_cast<const Bytef*>(text.data()),
               text.size()) != Z_OK)
    return "";
  packed.resize(size);
  return packed;
}

absl::StatusOr<std::string> RestoreHeader(const SafetensorsHeader& header,
                                          std::string_view kept) {
  NPUREF_ASSIGN_OR_RETURN(std::string own, header.Text());
  if (kept.empty()) return own;
  // Indentation does not make a header longer than this.
  std::string text(std::min<size_t>(8 * own.size() + 4096, kMaxJsonBytes),
                   '\0');
  uLongf size = text.size();
  if (uncompress(reinterpret_cast<Bytef*>(text.data()), &size,
                 reinterpret_cast<const Bytef*>(kept.data()),
                 kept.size()) != Z_OK)
    return own;
  text.resize(size);
  return text.starts_with('{') && Rewritten(text).value_or("") == own ? text
                                                                      : own;
}

}  // namespace npuref
