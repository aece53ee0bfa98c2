#include "npuref/serialization/json/unicode.h"

#include <algorithm>
#include <cstddef>
#include <cwchar>
#include <locale>

#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/serialization/json/json.h"

namespace npuref {
namespace {

constexpr std::string_view kLittleEndianMark = "\xFF\xFE";
constexpr std::string_view kBigEndianMark = "\xFE\xFF";

// iconv would do too, but loads its tables from files that small systems lack.
template <typename Unit>
const auto& Converter() {
  return std::use_facet<std::codecvt<Unit, char8_t, std::mbstate_t>>(
      std::locale::classic());
}

template <typename Unit>
absl::StatusOr<std::string> ToUtf8(std::string_view bytes, bool big_endian,
                                   std::string_view encoding) {
  std::basic_string<Unit> units(bytes.size() / sizeof(Unit), 0);
  std::ranges::copy(bytes.substr(0, units.size() * sizeof(Unit)),
                    reinterpret_cast<char*>(units.data()));
  for (Unit& unit : units) {
    auto* first = reinterpret_cast<char*>(&unit);
    if (big_endian) std::reverse(first, first + sizeof unit);
  }
  std::u8string utf8(4 * units.size(), 0);
  std::mbstate_t state = {};
  const Unit* read = units.data();
  char8_t* written = utf8.data();
  Converter<Unit>().out(state, units.data(), units.data() + units.size(), read,
                        utf8.data(), utf8.data() + utf8.size(), written);
  const size_t valid = (read - units.data()) * sizeof(Unit);
  if (valid != bytes.size())
    return Invalid("not valid ", encoding, " at byte ", valid);
  return std::string(utf8.data(), written);
}

}  // namespace

bool HasUtf16Mark(std::string_view text) {
  return text.starts_with(kLittleEndianMark) ||
         text.starts_with(kBigEndianMark);
}

absl::StatusOr<std::string> Utf16ToUtf8(std::string_view text) {
  const bool big_endian = text.starts_with(kBigEndianMark);
  return ToUtf8<char16_t>(text, big_endian,
                          big_endian ? "UTF-16BE" : "UTF-16LE");
}

absl::StatusOr<std::string> Utf32ToUtf8(std::string_view text) {
  return ToUtf8<char32_t>(text, /*big_endian=*/false, "UTF-32");
}

std::string Utf8ToUtf32(std::string_view text) {
  const std::string valid = Json::parse(CompactJsonText(text));
  const std::u8string utf8(valid.begin(), valid.end());
  std::u32string units(utf8.size(), 0);
  std::mbstate_t state = {};
  const char8_t* read = utf8.data();
  char32_t* written = units.data();
  Converter<char32_t>().in(state, utf8.data(), utf8.data() + utf8.size(), read,
                           units.data(), units.data() + units.size(), written);
  return {reinterpret_cast<const char*>(units.data()),
          reinterpret_cast<const char*>(written)};
}

}  // namespace npuref
