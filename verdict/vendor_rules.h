// The vendor's rules: CANN's three precision standards for operators, and those
// of its test kit TTK. Users must report in their terms. docs/verdicts.md
// states each, with its source.

#ifndef NPUREF_VERDICT_VENDOR_RULES_H_
#define NPUREF_VERDICT_VENDOR_RULES_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/verdict/metrics.h"
#include "npuref/verdict/rule.h"

namespace npuref {

// What picks a rule's figures.
struct VendorOutput {
  DataType type;
  // A float32 product of operands that were narrowed first has its own.
  bool is_hf32 = false;
  // For an integer type: whether the values come from floats.
  bool is_quantised = false;
};

// The vendor's rule with the figures that were not stated. For a type whose
// values the vendor counts in steps, such as an integer, it is rule "ulp".
// Fails if the vendor gives no figures for the type.
absl::StatusOr<Rule> WithFiguresFor(const VendorOutput& output, Rule rule);

// Whether two finite values are within such a rule's limit on one element.
bool IsWithinVendorsLimit(const Rule& rule, DataType type, double actual,
                          double golden);

struct VendorElement {
  double actual;
  // It may be more precise than the output's type.
  double golden;
  // Another correct result of the output's type. Only "cann-ratio" reads it.
  double reference;
};

// Gathers a tensor's errors, and judges them by a rule that has its figures.
// The caller holds a DefaultFloatMode.
class VendorTally {
 public:
  VendorTally(Rule rule, DataType type) : rule_(std::move(rule)), type_(type) {}

  void Add(const VendorElement& element);

  // The rest is for when all elements have been added.

  // Whether the element is no reason for a failure.
  bool Accepts(const VendorElement& element) const;
  // MERE, MARE, RMSE and what else the rule looks at.
  Metrics Figures() const;
  // A sentence for each limit that is broken. The tensor passes without any.
  std::vector<std::string> Faults() const;

 private:
  // One result's errors against the golden.
  struct Errors {
    void Add(double value, double golden);
    double Mere() const;
    double Rmse() const;

    int64_t count = 0;
    double relative_sum = 0;
    double mare = 0;
    double squares = 0;
    // For "cann-ratio": the small elements whose error is too large.
    int64_t small_misses = 0;
  };

  bool IsSpecial(const VendorElement& element) const;
  bool AcceptsSpecial(const VendorElement& element) const;
  void AddForRatio(double value, double golden, Errors& errors) const;
  int64_t MostSmallMisses() const;
  double ShareOutside() const;
  double CapOnLargestError() const;

  const Rule rule_;
  const DataType type_;
  int64_t elements_ = 0;
  int64_t outside_ = 0;
  int64_t wrong_specials_ = 0;
  double largest_error_ = 0;
  double golden_of_largest_ = 0;
  Errors device_;
  Errors reference_;
};

}  // namespace npuref

#endif  // NPUREF_VERDICT_VENDOR_RULES_H_
