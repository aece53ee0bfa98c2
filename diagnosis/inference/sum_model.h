// A contraction as a function of the values that enter it. It says what one
// output would be if some of them were others, which is how every inferred
// cause is fitted and then checked.

#ifndef NPUREF_DIAGNOSIS_INFERENCE_SUM_MODEL_H_
#define NPUREF_DIAGNOSIS_INFERENCE_SUM_MODEL_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "npuref/base/shape.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/derivation.h"
#include "npuref/verdict/terms.h"

namespace npuref {

enum class Side : uint8_t { kA, kB };

inline Side Opposite(Side side) {
  return side == Side::kA ? Side::kB : Side::kA;
}

// An output, among the contraction's matrices.
struct Place {
  // The row of A or the column of B that it is made of.
  int64_t Line(Side side) const { return side == Side::kA ? row : column; }
  int64_t& Line(Side side) { return side == Side::kA ? row : column; }

  Shape batch;
  int64_t row = 0;
  int64_t column = 0;
};

// One kind of value that enters the sums or the steps after them.
struct Source {
  enum Kind : uint8_t {
    // An output takes one of these for each k: (factor + offset) x scale.
    kFactor,
    kOffset,
    kScale,
    // And one of these in all.
    kStart,
    kMultiplier,
    kAddend
  };

  bool IsAlongK() const { return kind <= kScale; }
  bool Multiplies() const { return kind == kScale || kind == kMultiplier; }

  Kind kind;
  // The operand that it belongs to, or else the one along whose lines it
  // changes.
  Side side;
  // Null for kFactor.
  const BlockwiseValues* values = nullptr;
};

// A device's other values for one source.
struct Change {
  const Source* source;
  // Replaces the values that one output takes from it.
  std::function<void(const Place& place, std::span<double> values)> apply;
};
using Changes = std::span<const Change>;

// A value that a hypothesis expects, give or take a device's own rounding.
struct Prediction {
  double value;
  double slack = 0;
};

// The derivation has products, and must outlive this. The caller holds a
// DefaultFloatMode.
class SumModel {
 public:
  SumModel(const Derivation& derivation, DataType out_type);
  SumModel(const SumModel&) = delete;
  SumModel& operator=(const SumModel&) = delete;

  const Derivation& derivation() const { return errors_.derivation(); }
  const Contraction& contraction() const { return *derivation().products; }
  const std::vector<Source>& sources() const { return sources_; }
  const Source& factor(Side side) const {
    return sources_[static_cast<int>(side)];
  }

  // The k of the contraction that hold a product, without a convolution's
  // padding. Lists along K follow it.
  const std::vector<int64_t>& ks() const { return ks_; }
  int64_t depth() const { return std::ssize(ks_); }

  Place PlaceOf(const Shape& coordinate) const;
  Shape CoordinateOf(const Place& place) const;
  // The part of one side's lines that the output has.
  int64_t FirstLine(Side side) const;
  int64_t LineCount(Side side) const;
  // The same for the matrices, which are counted in row-major order.
  int64_t BatchCount() const;
  Shape BatchAt(int64_t index) const;
  int64_t BatchIndex(const Shape& batch) const;

  // The values that an output takes from a source.
  std::vector<double> ValuesOf(const Source& source, const Place& place,
                               Changes changes = {}) const;
  // One side's factors, with their offsets and scales.
  std::vector<double> ScaledLine(Side side, const Place& place,
                                 Changes changes = {}) const;
  Terms TermsOf(const Place& place, Changes changes = {}) const;

  // Before any activation or cast, an output is gain x sum + shift.
  struct Affine {
    double gain = 1;
    double shift = 0;
  };
  Affine AffineOf(const Place& place, Changes changes = {}) const;
  double Linear(const Place& place, Changes changes = {}) const;
  // The same from an output's value. NaN where an activation or the type's
  // range has hidden it.
  double LinearOfOutput(double output) const;

  Prediction Predict(const Place& place, Changes changes = {}) const;
  Prediction PredictFrom(const Place& place, const Terms& terms,
                         Changes changes = {}) const;

 private:
  std::vector<double> ReadLine(const Source& source, const Place& place) const;

  const TermReader errors_;
  const DataType out_type_;
  std::vector<Source> sources_;
  std::vector<int64_t> ks_;
  // The operands without their offsets and scales, and a reader for each.
  std::vector<Factors> bare_;
  mutable std::vector<std::unique_ptr<FactorReader>> readers_;
  // By source, batch and line.
  mutable std::map<std::tuple<const Source*, int64_t, int64_t>,
                   std::vector<double>>
      lines_;
};

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_INFERENCE_SUM_MODEL_H_
