// Applies a rule to a device's tensor.

#ifndef NPUREF_VERDICT_JUDGE_H_
#define NPUREF_VERDICT_JUDGE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/shape.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/tensor.h"
#include "npuref/verdict/comparison.h"
#include "npuref/verdict/reference.h"
#include "npuref/verdict/rule.h"

namespace npuref {

// A golden, and what is known of how it was made.
struct Expectation {
  // The coordinate in the whole result of the `index`th logical element.
  Shape WholeCoordinate(int64_t index) const;

  // Fails unless the golden is all or a slice of the computation's result.
  absl::Status CheckFit() const;

  // Not a window.
  TensorRef golden;
  Rule rule;
  // Null if the computation is unknown.
  Reference* reference = nullptr;
  // Of a rank's slice within the whole result.
  Shape offset;
};

struct Findings {
  // One logical element, for a report.
  Mismatch Describe(const Layout& stored, int64_t index) const;

  Comparison comparison;
  // Unless the bytes are equal: both as plain tensors, and for each element
  // whether it is a mismatch.
  std::optional<Tensor> want;
  std::optional<Tensor> got;
  std::vector<uint8_t> failed;
};

// `actual` is stored as the golden is. Equal bytes cost one pass and no memory,
// unless metrics are asked for.
absl::StatusOr<Findings> Judge(const Expectation& expectation, Bytes actual,
                               bool with_metrics, ThreadPool* pool);

}  // namespace npuref

#endif  // NPUREF_VERDICT_JUDGE_H_
