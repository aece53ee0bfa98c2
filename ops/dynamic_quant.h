// DynamicQuant: scales each row of a tensor so that its largest value is the
// largest of a narrow type, and rounds it to that type. Every step rounds to
// float32, and none is fused, as in the vendor's golden script.

#ifndef NPUREF_OPS_DYNAMIC_QUANT_H_
#define NPUREF_OPS_DYNAMIC_QUANT_H_

#include <optional>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/tensor.h"

namespace npuref {

// The largest value that a row is scaled to, if rows can be quantised to this
// type.
std::optional<float> QuantisedMaximum(DataType type);

// The caller has checked that the types and shapes fit together.
struct DynamicQuant {
  struct Result {
    Tensor y;
    Tensor scale;
  };

  // With v = x times the smooth scales, a row's scale is max|v| times 1 /
  // maximum, and y is v / scale. A row of zeros, or with an infinity or a NaN,
  // gives zeros. Fails if the group index does not rise to the number of rows.
  absl::StatusOr<Result> Run(const Layout& y, const Layout& scale,
                             ThreadPool* pool) const;

  // A row is its last axis.
  TensorRef x;
  // One row, or with a group index, one for each group.
  std::optional<TensorRef> smooth_scales;
  // Where each group's rows end.
  std::optional<TensorRef> group_index;
};

}  // namespace npuref

#endif  // NPUREF_OPS_DYNAMIC_QUANT_H_
