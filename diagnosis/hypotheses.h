// The causes that a diagnosis knows. Each tests one idea against the evidence,
// and offers what it finds. To add one, write it and list it in diagnose.cc.

#ifndef NPUREF_DIAGNOSIS_HYPOTHESES_H_
#define NPUREF_DIAGNOSIS_HYPOTHESES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "npuref/diagnosis/evidence.h"
#include "npuref/serialization/json/json.h"
#include "npuref/verdict/comparison.h"

namespace npuref {

// Keeps the cause that explains the most. Of nearly equal ones the first stays,
// so particular causes are offered before general ones.
class BestCause {
 public:
  template <typename... Pieces>
  void Offer(double share, std::string_view name,
             const Pieces&... explanation) {
    if (IsBetter(share))
      cause_ = {std::string(name), absl::StrCat(explanation...), share};
  }

  // The same with the cause's parameters, which are an object.
  template <typename... Pieces>
  void OfferWith(const Json& detail, double share, std::string_view name,
                 const Pieces&... explanation) {
    if (!IsBetter(share)) return;
    Offer(share, name, explanation...);
    cause_->detail = CompactJsonText(detail);
  }

  // A finding short of a cause. The first stays.
  void Note(std::string finding) {
    if (note_.empty()) note_ = std::move(finding);
  }

  const std::optional<Cause>& cause() const { return cause_; }
  const std::string& note() const { return note_; }

  // The indices of the k whose products seem to be missing from the sums, for a
  // later hypothesis to solve for.
  std::vector<int64_t> suspect_ks;

 private:
  bool IsBetter(double share) const {
    return share > (cause_ ? cause_->share + 0.05 : 0);
  }

  std::optional<Cause> cause_;
  std::string note_;
};

using Hypothesis = void (*)(const Evidence& evidence, BestCause& best);

// layout_causes.cc. These also serve a tensor of the wrong size.
void OtherC0(const Evidence& evidence, BestCause& best);
void OtherFormat(const Evidence& evidence, BestCause& best);
void TransposedResult(const Evidence& evidence, BestCause& best);
void OtherType(const Evidence& evidence, BestCause& best);
void ConvertedTwice(const Evidence& evidence, BestCause& best);
void RowPitch(const Evidence& evidence, BestCause& best);
void ShiftedBuffer(const Evidence& evidence, BestCause& best);

// misplaced_causes.cc.
void MisplacedByMap(const Evidence& evidence, BestCause& best);
void MisplacedAnyhow(const Evidence& evidence, BestCause& best);

// sum_causes.cc.
void MiscountedK(const Evidence& evidence, BestCause& best);
void PaddingRead(const Evidence& evidence, BestCause& best);

// scale_causes.cc: a bias, scale or offset that was misapplied, and an
// unexplained factor.
void MisappliedValues(const Evidence& evidence, BestCause& best);
void OtherFactor(const Evidence& evidence, BestCause& best);

// input_causes.cc.
void OtherEncoding(const Evidence& evidence, BestCause& best);
void MisreadLineValues(const Evidence& evidence, BestCause& best);
void MisreadOperand(const Evidence& evidence, BestCause& best);

// accumulator_causes.cc.
void StaleAccumulator(const Evidence& evidence, BestCause& best);
void NarrowAccumulator(const Evidence& evidence, BestCause& best);

// window_causes.cc.
void OtherWindow(const Evidence& evidence, BestCause& best);

// number_causes.cc.
void OtherRounding(const Evidence& evidence, BestCause& best);
void Overflow(const Evidence& evidence, BestCause& best);
void NarrowedInputs(const Evidence& evidence, BestCause& best);

// rank_causes.cc.
void UnwrittenTiles(const Evidence& evidence, BestCause& best);
void SwappedRanks(const Evidence& evidence, BestCause& best);
void WrongReduce(const Evidence& evidence, BestCause& best);

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_HYPOTHESES_H_
