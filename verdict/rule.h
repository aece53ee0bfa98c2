// What a comparison demands. docs/verdicts.md defines each rule.

#ifndef NPUREF_VERDICT_RULE_H_
#define NPUREF_VERDICT_RULE_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"

namespace npuref {

struct Rule {
  enum Kind : uint8_t {
    kExact,
    kUlp,
    kClose,
    kTwoCounts,
    kMsopst,
    kMetrics,
    kBound,
    kStatistical,
    kRatio,
    kResidual
  };

  // Takes a name, and after a colon its numbers in order or by name:
  // "close:1e-3,1e-3" or "close:atol=1e-5".
  static absl::StatusOr<Rule> Parse(std::string_view text);
  std::string ToString() const;

  bool NeedsComputation() const { return kind >= kBound; }

  // For the rules that look at one pair of finite values at a time: whether it
  // is within the rule's limit.
  bool Accepts(DataType type, double actual, double golden) const;
  // For kMsopst: an element's error.
  float MsopstError(double actual, double golden) const;
  // The share of elements that may be outside the limit.
  double Share() const;

  Kind kind = kExact;
  std::array<double, 3> numbers = {};
};

}  // namespace npuref

#endif  // NPUREF_VERDICT_RULE_H_
