// How a value of a graph follows from the graph's inputs: as one product with
// the elementwise operators after it, or as one elementwise operator.

#ifndef NPUREF_GOLDEN_GRAPH_DERIVATION_H_
#define NPUREF_GOLDEN_GRAPH_DERIVATION_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"
#include "npuref/golden/case.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/verdict/derivation.h"

namespace npuref {

// Nothing if the value depends on two products, or on a sum over dies.
absl::StatusOr<std::optional<Derivation>> GraphDerivation(
    const Case& spec, const std::vector<SharedTensor>& inputs,
    const std::string& output, const OutputPart& part, ThreadPool* pool);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_GRAPH_DERIVATION_H_
