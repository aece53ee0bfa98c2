// What a pass could have seen. It is found by trial: faults are put into the
// sampled outputs of the device itself, and the rule's tests are run on them.

#ifndef NPUREF_VERDICT_RESIDUAL_SENSITIVITY_H_
#define NPUREF_VERDICT_RESIDUAL_SENSITIVITY_H_

#include <string>

#include "absl/status/statusor.h"
#include "npuref/verdict/residual/gain.h"
#include "npuref/verdict/residual/lost_k.h"
#include "npuref/verdict/residual/sample.h"

namespace npuref {

struct Sensitivity {
  static absl::StatusOr<Sensitivity> Of(const ResidualSample& sample,
                                        const LostKTest& lost_k,
                                        const GainTest& gain);

  // Such as "would catch one lost k, or a gain of 0.1%".
  std::string text;
  // Whether the sample has products, but would hide the loss of a typical one.
  bool misses_lost_k = false;
  // Whether the sample alone would fail both zeros and the negated output.
  bool sees_gross_faults = false;
};

}  // namespace npuref

#endif  // NPUREF_VERDICT_RESIDUAL_SENSITIVITY_H_
