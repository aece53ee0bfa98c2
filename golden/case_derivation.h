// How a result of a golden folder follows from its case's inputs.

#ifndef NPUREF_GOLDEN_CASE_DERIVATION_H_
#define NPUREF_GOLDEN_CASE_DERIVATION_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"
#include "npuref/golden/case.h"
#include "npuref/golden/manifest.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/verdict/derivation.h"

namespace npuref {

// Whether the case only moves data between ranks, so that nothing is derived.
bool OnlyMovesData(const Case& spec);

// Nothing if a Derivation cannot say it, as for two products in a row. `inputs`
// are the whole ones, and those of a collective are stacked.
absl::StatusOr<std::optional<Derivation>> DerivationOf(
    const Case& spec, const std::vector<SharedTensor>& inputs,
    const GoldenFile& result, ThreadPool* pool);

// Whether the case sums float products without saying how.
bool LeavesUnitOpen(const Case& spec, const std::vector<SharedTensor>& inputs);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASE_DERIVATION_H_
