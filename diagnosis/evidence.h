// What hypotheses are tested on: a failed comparison, and samples of its
// elements. Samples keep a diagnosis cheap whatever the tensor's size.

#ifndef NPUREF_DIAGNOSIS_EVIDENCE_H_
#define NPUREF_DIAGNOSIS_EVIDENCE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/tensor_view.h"
#include "npuref/diagnosis/inference/source_input.h"
#include "npuref/diagnosis/inference/sum_model.h"
#include "npuref/diagnosis/inference/used_values.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/derivation.h"
#include "npuref/serialization/json/json.h"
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

// Another part of the same output, with sums of its own, such as another
// expert's rows.
struct OtherPiece {
  const Derivation* derivation;
  // The device's value at a coordinate of that derivation.
  std::function<double(const Shape&)> actual_at;
};

// What is known of the case behind a tensor. Any of it may be missing.
struct CaseContext {
  // Whole, as the derivation refers to them. Causes name these.
  std::vector<NamedInput> inputs;
  // The case itself, from which a follow-up is made.
  const Json* spec = nullptr;
  // A map of an input has to hold for these too.
  std::vector<OtherPiece> other_pieces;
  // Whether a tensor without a derivation is made of sums that a device may
  // round.
  bool may_round = false;
  // False for one of many pieces, after others were diagnosed.
  bool seeks_cause = true;
  // False for one of many ranks, after others were diagnosed. The causes that
  // are solved for take time in proportion to the whole inputs, however small
  // the rank's slice is.
  bool solves_for_cause = true;
};

struct Element {
  int64_t index;
  // Within this tensor.
  Shape coordinate;
  double golden;
  double actual;
};

struct Sample : Element {
  Terms terms;
  double sum;
  // The likely error of a device's sum.
  double error;
};

// How a prediction stood up to the device's output.
struct Confirmation {
  explicit operator bool() const { return share > 0; }

  // Of the mismatches, or 0 if it is refuted.
  double share = 0;
  // Whether it holds for the elements that are right, too.
  bool everywhere = false;
};

class Evidence {
 public:
  // A hypothesis must predict this share of the mismatches.
  static constexpr double kEnough = 0.9;

  // `findings` is null if the device's tensor has another size: then every
  // element counts as wrong, and only its bytes are known. Otherwise `marks`
  // has a 1 for each element that is to be explained. All arguments must
  // outlive the evidence. The caller holds a DefaultFloatMode.
  Evidence(const Expectation& expected, Bytes device_bytes,
           const Findings* found, const std::vector<uint8_t>* wrong_marks,
           const RankContext& among_ranks, const CaseContext& of_case);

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
  static bool Explains(const Element& sample, const Prediction& prediction);

  // The share of the wrong samples that `predict` explains; 0 unless that is
  // enough. With `everywhere` it must also hold for the right ones.
  double Share(absl::FunctionRef<Prediction(const Sample&)> predict,
               bool everywhere) const;

  // The stricter test of an inferred cause. It takes more elements than any fit
  // has unknowns. A border of the tensor that is left over refutes a cause,
  // however small its share.
  Confirmation Confirm(
      absl::FunctionRef<Prediction(const Element&)> predict) const;
  // The same for a device that had other values. It needs the model.
  Confirmation Confirm(Changes changes) const;

  Element ElementAt(const Shape& coordinate) const;
  bool IsWrong(const Element& element) const {
    return marks == nullptr || (*marks)[element.index] != 0;
  }
  // For the solvers. It needs the model.
  Observed Observe() const;

  const Expectation* expectation;
  Bytes actual;
  const Findings* findings;
  const RankContext* ranks;
  const CaseContext* context;
  std::optional<TermReader> reader;
  std::vector<Sample> wrong;
  std::vector<Sample> right;
  const std::vector<uint8_t>* marks;
  // More wrong elements, in no order but that the first has a large error.
  std::vector<Element> more_wrong;
  // Some elements of the first and of the last index along each axis.
  std::vector<std::vector<Element>> borders;
  // Null unless the tensor is a sum of products, and the model gives its
  // golden.
  std::unique_ptr<const SumModel> model;
  // One for each of the model's sources.
  std::vector<SourceInput> inputs;
  // How far a correct device's value may typically lie from the golden.
  double noise = 0;

 private:
  // Without a known computation, the golden counts as a copy of itself.
  std::unique_ptr<const Derivation> copy_of_golden_;

  std::vector<int64_t> Pick(uint8_t mark, int64_t wanted) const;
  void PickMoreWrong();
  void PickBorders();
  void MakeModel();
  Sample SampleAt(int64_t index) const;
  Prediction WithError(const Sample& sample, double sum, double error) const;
};

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_EVIDENCE_H_
