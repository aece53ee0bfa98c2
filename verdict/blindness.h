#ifndef NPUREF_VERDICT_BLINDNESS_H_
#define NPUREF_VERDICT_BLINDNESS_H_

#include <optional>
#include <string>

#include "npuref/verdict/judge.h"

namespace npuref {

// A warning if the rule would pass a MatMul or Conv2D that left one product of
// typical size out of one sum. It tries that on a few outputs.
std::optional<std::string> BlindnessWarning(const Expectation& expectation);

}  // namespace npuref

#endif  // NPUREF_VERDICT_BLINDNESS_H_
