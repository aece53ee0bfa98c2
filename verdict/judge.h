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
#include "npuref/ops/derivation.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/verdict/comparison.h"
#include "npuref/verdict/residual/residual.h"
#include "npuref/verdict/rule.h"

namespace npuref {

// "residual" for products that may round by no named unit, and otherwise
// "exact". `derivation` may be null.
Rule DefaultRule(const Derivation* derivation);

// A golden, and what is known of how it was made.
struct Expectation {
  // Not a window.
  TensorRef golden;
  Rule rule;
  // Whether nobody chose the rule, so that it must not pass blindly.
  bool rule_is_default = false;
  // Whether rule "exact" takes -0 for +0, as exact sums need.
  bool either_zero = false;
  // Null if the computation is unknown.
  const Derivation* derivation = nullptr;
  // What rule "residual" finds in the device's tensor, if it has run already.
  const ResidualFindings* residual = nullptr;
  // Whether to look for the units that give the device's bits.
  bool identify = false;
  // The golden in its own type, if it was cast to the device's. The vendor's
  // rules measure errors against it.
  const TensorRef* uncast_golden = nullptr;
};

// The expectation's rule, with the figures for its output if it is a vendor's.
absl::StatusOr<Rule> RuleInForce(const Expectation& expectation);

struct Findings {
  // One logical element, for a report.
  Mismatch Describe(const Layout& stored, int64_t index) const;

  Comparison comparison;
  // Unless the bytes are equal: both as plain tensors, and for each element
  // whether it is a mismatch.
  std::optional<SharedTensor> want;
  std::optional<SharedTensor> got;
  std::vector<uint8_t> failed;
  // If rule "residual" has measured it.
  std::optional<Sensitivity> sensitivity;
};

// `actual` is stored as the golden is. Equal bytes cost one pass and no memory,
// unless the rule or the caller asks for more than a verdict.
absl::StatusOr<Findings> Judge(Expectation expectation, Bytes actual,
                               bool with_metrics, ThreadPool* pool);

}  // namespace npuref

#endif  // NPUREF_VERDICT_JUDGE_H_
