// What hypotheses are tested on: a failed comparison, and samples of its
// elements. Samples keep a diagnosis cheap whatever the tensor's size.

#ifndef NPUREF_DIAGNOSIS_EVIDENCE_H_
#define NPUREF_DIAGNOSIS_EVIDENCE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/tensor_view.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/derivation.h"
#include "npuref/verdict/judge.h"
#include "npuref/verdict/terms.h"

namespace npuref {

// The same output's golden on one rank.
struct RankGolden {
  std::string name;  // Such as "rank 3".
  Shape offset;
  TensorRef golden;
};

// Where a tensor stands among ranks.
struct RankContext {
  // Empty for a whole tensor.
  std::string own;
  std::vector<RankGolden> all;
  // What has been looked up so far: by an element's index, its value on each of
  // them.
  mutable std::map<int64_t, std::vector<double>> values_at;
};

struct Sample {
  int64_t index;
  // Within this tensor.
  Shape coordinate;
  double golden;
  double actual;
  Terms terms;
  double sum;
  // The likely error of a device's sum.
  double error;
};

// A value that a hypothesis expects, give or take a device's own rounding.
struct Prediction {
  double value;
  double slack = 0;
};

class Evidence {
 public:
  // A hypothesis must predict this share of the mismatches.
  static constexpr double kEnough = 0.9;

  // `findings` is null if the device's tensor has another size: then every
  // element counts as wrong, and only its bytes are known. All arguments must
  // outlive the evidence. The caller holds a DefaultFloatMode.
  static absl::StatusOr<Evidence> Make(const Expectation& expectation,
                                       Bytes actual, const Findings* findings,
                                       const RankContext& ranks);

  const Layout& layout() const { return expectation->golden.layout; }
  DataType type() const { return layout().type(); }
  const Derivation& derivation() const { return reader->derivation(); }

  double GoldenAt(const Shape& coordinate) const;
  double ActualAt(const Shape& coordinate) const;

  // For a golden value that was only moved.
  Prediction Moved(double golden) const;
  // For an output whose sum is another.
  Prediction OfSum(const Sample& sample, double sum) const;
  Prediction OfTerms(const Sample& sample, const Terms& terms) const;

  static bool Matches(double value, const Prediction& prediction);
  // It also has to come much closer than the golden does.
  static bool Explains(const Sample& sample, const Prediction& prediction);

  // The share of the wrong samples that `predict` explains; 0 unless that is
  // enough. With `everywhere` it must also hold for the right ones.
  double Share(absl::FunctionRef<Prediction(const Sample&)> predict,
               bool everywhere) const;

  const Expectation* expectation;
  Bytes actual;
  const Findings* findings;
  const RankContext* ranks;
  std::optional<TermReader> reader;
  std::vector<Sample> wrong;
  std::vector<Sample> right;
  // How far a correct device's value may typically lie from the golden.
  double noise = 0;

 private:
  // Without a known computation, the golden counts as a copy of itself.
  std::unique_ptr<const Derivation> copy_of_golden_;

  Sample SampleAt(int64_t index) const;
  Prediction WithError(const Sample& sample, double sum, double error) const;
};

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_EVIDENCE_H_
