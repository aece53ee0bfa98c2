#include "npuref/diagnosis/markup.h"

#include <cstddef>
#include <cstdint>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/json/unicode.h"

namespace npuref {
namespace {

std::string CountText(const Comparison& result) {
  if (result.differences == 0)
    return absl::StrCat("all ", result.elements, " elements are equal");
  if (result.mismatches > 0) {
    return absl::StrCat(result.mismatches, " of ", result.elements,
                        result.rule == "exact"
                            ? " elements differ"
                            : " elements are outside rule " + result.rule);
  }
  if (!result.passed && !result.pattern.empty()) {
    return absl::StrCat("each of the ", result.elements,
                        " elements is within its own limit, but together they "
                        "fail rule ",
                        result.rule);
  }
  return absl::StrCat("all ", result.elements, " elements are within rule ",
                      result.rule);
}

}  // namespace

std::string EscapeMarkup(std::string_view text) {
  const std::string wide = Utf8ToUtf32(text);
  std::string escaped;
  for (size_t at = 0; at < wide.size(); at += 4) {
    uint64_t code = LittleEndian(AsBytes(wide).subspan(at, 4));
    if ((code < ' ' && code != '\n' && code != '\t') || code == 0xFFFE ||
        code == 0xFFFF)
      code = 0xFFFD;
    if (code > '~' || absl::StrContains("<>&\"'", static_cast<char>(code))) {
      absl::StrAppend(&escaped, "&#", code, ";");
    } else {
      escaped += static_cast<char>(code);
    }
  }
  return escaped;
}

std::string Verdict(const Comparison& result) {
  std::string text = CountText(result);
  if (result.special_mismatches > 0)
    absl::StrAppend(&text, ", ", result.special_mismatches,
                    " of them by a NaN or an infinity");
  if (result.largest_error > 0)
    absl::StrAppendFormat(&text, "; the largest error is %.3g",
                          result.largest_error);
  if (result.padding_mismatches > 0)
    absl::StrAppend(&text, " (and ", result.padding_mismatches,
                    " of the padding, which does not count)");
  return text;
}

std::string CauseText(const Comparison& result) {
  if (!result.cause) return "no known cause";
  return absl::StrFormat("%s: %s (explains %.0f%%)", result.cause->name,
                         result.cause->explanation, 100 * result.cause->share);
}

}  // namespace npuref
