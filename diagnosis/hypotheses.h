// The causes that a diagnosis knows. Each tests one idea against the evidence,
// and offers what it finds. To add one, write it and list it in diagnose.cc.

#ifndef NPUREF_DIAGNOSIS_HYPOTHESES_H_
#define NPUREF_DIAGNOSIS_HYPOTHESES_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "npuref/diagnosis/evidence.h"
#include "npuref/verdict/comparison.h"

namespace npuref {

// Keeps the cause that explains the most. Of nearly equal ones the first stays,
// so particular causes are offered before general ones.
class BestCause {
 public:
  template <typename... Pieces>
  void Offer(double share, std::string_view name,
             const Pieces&... explanation) {
    if (share > (cause_ ? cause_->share + 0.05 : 0))
      cause_ = {std::string(name), absl::StrCat(explanation...), share};
  }

  const std::optional<Cause>& cause() const { return cause_; }

 private:
  std::optional<Cause> cause_;
};

using Hypothesis = void (*)(const Evidence& evidence, BestCause& best);

// layout_causes.cc. All but the last also serve a tensor of the wrong size.
void OtherC0(const Evidence& evidence, BestCause& best);
void OtherFormat(const Evidence& evidence, BestCause& best);
void TransposedResult(const Evidence& evidence, BestCause& best);
void OtherType(const Evidence& evidence, BestCause& best);
void ConvertedTwice(const Evidence& evidence, BestCause& best);
void RowPitch(const Evidence& evidence, BestCause& best);
void ShiftedBuffer(const Evidence& evidence, BestCause& best);
void MisplacedValues(const Evidence& evidence, BestCause& best);

// sum_causes.cc.
void WrongBias(const Evidence& evidence, BestCause& best);
void DroppedTail(const Evidence& evidence, BestCause& best);
void SpoiltTail(const Evidence& evidence, BestCause& best);
void PaddingRead(const Evidence& evidence, BestCause& best);

// number_causes.cc.
void OtherRounding(const Evidence& evidence, BestCause& best);
void Overflow(const Evidence& evidence, BestCause& best);
void NarrowedInputs(const Evidence& evidence, BestCause& best);
void MisreadInputs(const Evidence& evidence, BestCause& best);
void ConstantFactor(const Evidence& evidence, BestCause& best);

// rank_causes.cc.
void UnwrittenTiles(const Evidence& evidence, BestCause& best);
void SwappedRanks(const Evidence& evidence, BestCause& best);
void WrongReduce(const Evidence& evidence, BestCause& best);

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_HYPOTHESES_H_
