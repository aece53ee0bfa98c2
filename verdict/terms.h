// Single outputs of a computation, as the sums that they are.

#ifndef NPUREF_VERDICT_TERMS_H_
#define NPUREF_VERDICT_TERMS_H_

#include <cstdint>
#include <map>
#include <vector>

#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/ops/derivation.h"

namespace npuref {

// start + the sum of a[k] * b[k], in the order of k.
struct Terms {
  int64_t size() const { return std::ssize(a); }
  // Of the products from `begin` to `end`, without the start.
  double Products(int64_t begin, int64_t end) const;
  double Sum() const { return start + Products(0, size()); }

  std::vector<double> a;
  std::vector<double> b;
  double start = 0;
};

// Reads the terms of outputs, by their coordinates within the derivation's box.
// It keeps the rows and columns that it has read. The derivation must outlive
// it, and the caller holds a DefaultFloatMode.
class TermReader {
 public:
  explicit TermReader(const Derivation& derivation)
      : derivation_(&derivation) {}

  const Derivation& derivation() const { return *derivation_; }

  // Products before `first` are left out.
  Terms At(const Shape& coordinate, int64_t first = 0) const;

  // What the steps after the sum make of it, up to the cast, and with the cast.
  double Scaled(const Shape& coordinate, double sum) const;
  double Output(const Shape& coordinate, double sum, DataType type,
                CastOptions cast) const;

  // The likely or the worst error of a device's sum. 0 where it has no choice.
  double Error(const Terms& terms, bool worst = false) const;

 private:
  enum class Operand : uint8_t { kA, kB };
  // By their batch index and their number.
  using Lines = std::map<std::vector<int64_t>, std::vector<double>>;

  const std::vector<double>& Line(Operand operand, const Shape& place) const;
  Terms ProductTerms(const Shape& coordinate, int64_t first) const;

  const Derivation* derivation_;
  mutable Lines rows_;
  mutable Lines columns_;
};

}  // namespace npuref

#endif  // NPUREF_VERDICT_TERMS_H_
