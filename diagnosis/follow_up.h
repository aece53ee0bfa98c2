// Makes a case on which a device shows what it read. With few rows and a long
// K, the output cannot determine B. But if row m of A is 1 at one k and else 0,
// then row m of the output is that row of the B that was used. Columns of B
// show A likewise.

#ifndef NPUREF_DIAGNOSIS_FOLLOW_UP_H_
#define NPUREF_DIAGNOSIS_FOLLOW_UP_H_

#include <string>

#include "npuref/diagnosis/evidence.h"

namespace npuref {

// The text of `spec` with tracer inputs, and the same shapes, types and
// formats. Empty where tracers would tell no more.
std::string FollowUpCase(const Evidence& evidence, const Json& spec);

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_FOLLOW_UP_H_
