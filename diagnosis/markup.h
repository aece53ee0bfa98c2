// What the text, JUnit and HTML reports share: their sentences, and escaping.

#ifndef NPUREF_DIAGNOSIS_MARKUP_H_
#define NPUREF_DIAGNOSIS_MARKUP_H_

#include <string>
#include <string_view>

#include "npuref/verdict/comparison.h"

namespace npuref {

// A text as it must stand in XML or HTML, also within an attribute. What XML
// cannot hold becomes U+FFFD.
std::string EscapeMarkup(std::string_view text);

// Such as "3 of 96 elements differ", without the file's name.
std::string Verdict(const Comparison& result);
// Such as "k-tail: the last 8 of 168 k were dropped (explains 100%)".
std::string CauseText(const Comparison& result);

// Whether a report has a line for the cause. A failure of the whole residual
// alone has one only if a cause was found.
inline bool HasWhy(const Comparison& result) {
  return result.cause || (!result.pattern.empty() && result.mismatches > 0);
}

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_MARKUP_H_
