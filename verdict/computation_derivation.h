// The adapter from a caller's Computation to the Derivation that the rules
// read.

#ifndef NPUREF_VERDICT_COMPUTATION_DERIVATION_H_
#define NPUREF_VERDICT_COMPUTATION_DERIVATION_H_

#include "absl/status/statusor.h"
#include "npuref/ops/derivation.h"
#include "npuref/verdict/computation.h"

namespace npuref {

// Fails if the operands, the options and the part do not fit together.
absl::StatusOr<Derivation> DerivationOf(const Computation& computation,
                                        const OutputPart& part);

}  // namespace npuref

#endif  // NPUREF_VERDICT_COMPUTATION_DERIVATION_H_
