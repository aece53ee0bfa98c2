// Shows what a diagnosis has inferred: the weights along K, and the map by
// which a tensor was read.

#ifndef NPUREF_DIAGNOSIS_INFERRED_REPORT_H_
#define NPUREF_DIAGNOSIS_INFERRED_REPORT_H_

#include <string>
#include <string_view>

#include "npuref/serialization/json/json.h"
#include "npuref/verdict/comparison.h"

namespace npuref {

inline constexpr std::string_view kFollowUpAdvice =
    "tracer inputs would show what was read: save the \"follow_up\" of --json "
    "as a case, run the device on its golden, and compare again";

// The cause's parameters, or an empty object.
Json DetailOf(const Comparison& result);

// One line, such as "weights along K: 0-31 x1, 32-63 x0, 64-255 x1". Empty if
// the cause has neither weights nor a map.
std::string InferredText(const Comparison& result);

// The same as HTML figures.
std::string InferredFigures(const Comparison& result);

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_INFERRED_REPORT_H_
