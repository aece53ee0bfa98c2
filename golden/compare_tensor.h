// Compare, for callers that judge several tensors: a blind pass is returned as
// it is, for RefuseBlindPass to see together with the others.

#ifndef NPUREF_GOLDEN_COMPARE_TENSOR_H_
#define NPUREF_GOLDEN_COMPARE_TENSOR_H_

#include "absl/status/statusor.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/thread_pool.h"
#include "npuref/golden/compare.h"
#include "npuref/layout/tensor.h"
#include "npuref/verdict/comparison.h"

namespace npuref {

absl::StatusOr<Comparison> CompareOneOfMany(const TensorRef& golden,
                                            Bytes actual,
                                            const CompareOptions& options,
                                            ThreadPool* pool);

// The result, unless it is an error or a blind pass.
absl::StatusOr<Comparison> UnlessBlind(absl::StatusOr<Comparison> result);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_COMPARE_TENSOR_H_
