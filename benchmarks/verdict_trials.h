// Seeded problems with a correct device's result, on which to try a rule: many
// types, shapes, inputs, forms of the product, and units.

#ifndef NPUREF_BENCHMARKS_VERDICT_TRIALS_H_
#define NPUREF_BENCHMARKS_VERDICT_TRIALS_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "npuref/layout/tensor.h"
#include "npuref/verdict/computation.h"

namespace npuref {

struct CorrectTrial {
  // `most_products` bounds M times K times N.
  static CorrectTrial Draw(uint64_t seed, int64_t most_products);

  // Such as "over ranks".
  std::string_view form;
  // Enough to see what was drawn.
  std::string description;
  // As a user would state it, without the device's unit.
  Computation computation;
  // The device's result is the last. The computation refers to the others.
  std::deque<Tensor> tensors;
};

// Whether the rule passes a device's result, or nothing if it does not apply.
// Rule "residual" gets no golden, so that equal bits do not spare it its tests.
// `why` gets the reason for a failure.
std::optional<bool> RulePasses(const std::string& rule,
                               const Computation& computation,
                               const TensorRef& actual, std::string& why);

}  // namespace npuref

#endif  // NPUREF_BENCHMARKS_VERDICT_TRIALS_H_
