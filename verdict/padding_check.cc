#include "npuref/verdict/padding_check.h"

#include <algorithm>

#include "npuref/base/status.h"
#include "npuref/verdict/judge.h"

namespace npuref {

absl::StatusOr<PaddingCheck> PaddingCheck::Of(const TensorRef& tensor,
                                              ThreadPool* pool) {
  // A copy has the same elements, and zeros around them.
  NPUREF_ASSIGN_OR_RETURN(const Tensor clean,
                          Tensor::Copy(tensor, tensor.layout, {}, pool));
  NPUREF_ASSIGN_OR_RETURN(const Findings findings,
                          Judge({.golden = clean.ref()}, tensor.bytes,
                                /*with_metrics=*/false, pool));
  PaddingCheck check = {.nonzero_elements =
                            findings.comparison.padding_mismatches};
  if (check.nonzero_elements > 0) {
    check.first_nonzero_byte =
        std::ranges::mismatch(tensor.bytes, clean.bytes()).in1 -
        tensor.bytes.begin();
  }
  return check;
}

}  // namespace npuref
