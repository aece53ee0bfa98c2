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
    kResidual,
    // The vendor's rules: see vendor_rules.h.
    kCannMixed,
    kCannRelative,
    kCannRatio,
    kTtkClose,
    kTtkMix,
    kTtkRelative,
    kTtkRequant,
    kTtkQuant
  };

  // Takes a name, and after a colon its numbers in order or by name:
  // "close:1e-3,1e-3" or "close:atol=1e-5".
  static absl::StatusOr<Rule> Parse(std::string_view text);
  // Parse takes it back, unless it shows the figures that are still open.
  std::string ToString(bool with_open_figures = false) const;

  bool NeedsComputation() const {
    return (kind >= kBound && kind <= kResidual) || kind == kCannRatio;
  }
  bool IsVendors() const { return kind >= kCannMixed; }
  // Whether it holds the device against the true result and not the golden, so
  // that even the golden's own bytes may fail.
  bool MeasuresTrueError() const {
    return kind == kRatio || (kind >= kCannMixed && kind <= kCannRatio);
  }

  // For the rules that look at one pair of finite values at a time: whether it
  // is within the rule's limit.
  bool Accepts(DataType type, double actual, double golden) const;
  // For kMsopst: an element's error.
  float MsopstError(double actual, double golden) const;
  // The share of elements that may be outside the limit.
  double Share() const;

  Kind kind = kExact;
  // In the order of the rule's keys. NaN stands for a vendor's figure that the
  // output's type decides, until WithFiguresFor fills it in.
  std::array<double, 5> numbers = {};
  // For kCannRatio: the level from 0 to 2, and the unit of the reference.
  int level = 0;
  std::string reference = "fp32";
};

}  // namespace npuref

#endif  // NPUREF_VERDICT_RULE_H_
