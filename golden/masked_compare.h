// Compares only some elements of a tensor, such as the slots of a KV cache that
// are in use.

#ifndef NPUREF_GOLDEN_MASKED_COMPARE_H_
#define NPUREF_GOLDEN_MASKED_COMPARE_H_

#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"
#include "npuref/golden/compare.h"
#include "npuref/layout/tensor.h"
#include "npuref/verdict/comparison.h"

namespace npuref {

// `mask` holds booleans, and is broadcast to the logical shape as in numpy.
// Where it is false, nothing is judged or counted, not even a NaN. The two
// tensors may differ in type and format, as for CompareDescribed.
absl::StatusOr<Comparison> CompareMasked(const TensorRef& golden,
                                         const TensorRef& actual,
                                         const TensorRef& mask,
                                         const CompareOptions& options,
                                         ThreadPool* pool);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_MASKED_COMPARE_H_
