// iconv would do, but loads its tables from files that small systems lack.

#include "npuref/serialization/json/unicode.h"

#include <cstddef>
#include <cstdint>

#include "npuref/base/status.h"

namespace npuref {
namespace {

constexpr uint32_t kReplacement = 0xFFFD;

bool IsScalar(uint32_t code) {
  return code < 0xD800 || (code > 0xDFFF && code <= 0x10FFFF);
}

void AppendUtf8(uint32_t code, std::string& out) {
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr uint32_t kLead[] = {0, 0xC0, 0xE0, 0xF0};
  out += static_cast<char>(kLead[more] | code >> (6 * more));
  for (int i = more - 1; i >= 0; --i)
    out += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

// Past the end, a value that is no character.
uint32_t UnitAt(std::string_view text, size_t at, size_t size,
                bool big_endian) {
  if (at + size > text.size()) return 0xFFFFFFFF;
  uint32_t unit = 0;
  for (size_t i = 0; i < size; ++i)
    unit = unit << 8 |
           static_cast<uint8_t>(text[at + (big_endian ? i : size - 1 - i)]);
  return unit;
}

}  // namespace

absl::StatusOr<std::string> Utf16ToUtf8(std::string_view text,
                                        bool big_endian) {
  std::string out;
  for (size_t at = 0; at < text.size(); at += 2) {
    uint32_t code = UnitAt(text, at, 2, big_endian);
    if (const uint32_t low = UnitAt(text, at + 2, 2, big_endian);
        code >> 10 == 0x36 && low >> 10 == 0x37) {
      code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
      at += 2;
    }
    if (!IsScalar(code))
      return Invalid("not valid UTF-16", big_endian ? "BE" : "LE", " at byte ",
                     at);
    AppendUtf8(code, out);
  }
  return out;
}

absl::StatusOr<std::string> Utf32ToUtf8(std::string_view text) {
  std::string out;
  for (size_t at = 0; at < text.size(); at += 4) {
    const uint32_t code = UnitAt(text, at, 4, false);
    if (!IsScalar(code)) return Invalid("not valid UTF-32 at byte ", at);
    AppendUtf8(code, out);
  }
  return out;
}

std::string Utf8ToUtf32(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const auto lead = static_cast<uint8_t>(text[0]);
    const int ones = std::countl_one(lead);
    const std::string_view sequence =
        text.substr(0, ones == 0 || ones > 4 ? 1 : ones);
    uint32_t code = lead & (0x7F >> ones);
    for (const char next : sequence.substr(1)) code = code << 6 | (next & 0x3F);
    std::string again;
    if (IsScalar(code)) AppendUtf8(code, again);
    if (again != sequence) code = kReplacement;
    out.append(reinterpret_cast<const char*>(&code), sizeof code);
    text.remove_prefix(again == sequence ? sequence.size() : 1);
  }
  return out;
}

}  // namespace npuref
