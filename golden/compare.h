// Compares device outputs with goldens and, where they fail, says where and
// why. Any NaN matches any other, and no number. Padding is no part of the
// verdict, and is counted apart. If the default rule would also pass zeros or
// the negated golden, a pass is an InvalidArgument error. See docs/verdicts.md.

#ifndef NPUREF_GOLDEN_COMPARE_H_
#define NPUREF_GOLDEN_COMPARE_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/tensor.h"
#include "npuref/verdict/comparison.h"
#include "npuref/verdict/computation.h"

namespace npuref {

struct CompareOptions {
  // Such as "ulp:2" or "close:rtol=1e-3,atol=1e-3". By default the case's rule;
  // else "residual" for products that may round by no named unit; else "exact".
  std::string rule;
  // Fills in Comparison::metrics and, for a failure, Comparison::map.
  bool metrics = false;
  bool error_map = false;
  // For Compare: how the golden was made, if that is known.
  std::optional<Computation> computation;
  // Fills in Comparison::units, for a product of floats.
  bool identify = false;
};

// `actual` is stored as `golden` is, which must not be a window. Another size
// is a failure if a cause explains it, and otherwise InvalidArgument.
absl::StatusOr<Comparison> Compare(const TensorRef& golden, Bytes actual,
                                   const CompareOptions& options = {},
                                   ThreadPool* pool = nullptr);

// Judges an output by its operands alone, with no golden. The options'
// `computation` is not used.
absl::StatusOr<Comparison> CompareComputed(const Computation& computation,
                                           const TensorRef& actual,
                                           const CompareOptions& options = {},
                                           ThreadPool* pool = nullptr);

// As Compare, for the output of a golden folder that is named so, as "y" or
// "rank_3/y". An empty name will do for its only output.
absl::StatusOr<Comparison> CompareOutput(const std::string& golden,
                                         const std::string& output,
                                         Bytes actual,
                                         const CompareOptions& options = {},
                                         ThreadPool* pool = nullptr);

// Compares the outputs of a golden folder, or of a suite, with the files of the
// same names, with or without "output/", in `actual`. If that has any rank's
// folder, it needs every rank's results; otherwise the whole ones. Other
// outputs count if they are there. Any other two folders are compared as dumps
// or .npy files, in the order of their operators.
absl::StatusOr<std::vector<Comparison>> CompareFolders(
    const std::string& golden, const std::string& actual,
    const CompareOptions& options = {}, ThreadPool* pool = nullptr);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_COMPARE_H_
