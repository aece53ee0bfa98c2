// Comparisons for people and for programs. Names from users' files stay text in
// every form.

#ifndef NPUREF_DIAGNOSIS_REPORT_H_
#define NPUREF_DIAGNOSIS_REPORT_H_

#include <span>
#include <string>

#include "npuref/verdict/comparison.h"

namespace npuref {

bool AllPassed(std::span<const Comparison> results);

std::string TextReport(std::span<const Comparison> results);
// One JSON object.
std::string JsonReport(std::span<const Comparison> results);
std::string JUnitReport(std::span<const Comparison> results);
// A page that needs no other file and runs no script. It draws the results that
// have a map.
std::string HtmlReport(std::span<const Comparison> results);

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_REPORT_H_
