// Names a device's matrix unit from an ordinary output, with no run of probes.

#ifndef NPUREF_VERDICT_IDENTIFY_H_
#define NPUREF_VERDICT_IDENTIFY_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/derivation.h"

namespace npuref {

// Why the units cannot be tried on this output, or nothing if they can.
// `derivation` may be null.
std::string WhyUnitsCannotBeTried(const Derivation* derivation);

// Those of "fp32", "exact" and the presets that give every bit of `actual`, a
// row-major tensor. Any NaN matches any other.
absl::StatusOr<std::vector<std::string>> UnitsThatReproduce(
    const Contraction& products, const TensorRef& actual, ThreadPool* pool);

}  // namespace npuref

#endif  // NPUREF_VERDICT_IDENTIFY_H_
