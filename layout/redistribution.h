// Which boxes the ranks hand to each other when a tensor's sharding changes.

#ifndef NPUREF_LAYOUT_REDISTRIBUTION_H_
#define NPUREF_LAYOUT_REDISTRIBUTION_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/tensor.h"

namespace npuref {

// A box of the whole tensor that one rank hands to another, or keeps.
struct Transfer {
  int64_t from;
  int64_t to;
  Slice box;
};

// A tensor that goes from one sharding to another, perhaps on more or fewer
// ranks.
struct Redistribution {
  static constexpr int64_t kMaxTransfers = 1 << 22;

  // Fails if either sharding does not fit, or past kMaxTransfers in all.
  absl::Status Check() const;

  // What makes up a rank's new slice. A rank keeps what it already holds. Other
  // boxes come from their holders in turn, so that mirrors share the sending.
  std::vector<Transfer> TransfersTo(int64_t rank) const;

  // A rank's new slice in `layout`, from the old slices of all ranks. Each box
  // is cut out, cast and laid out in one pass.
  absl::StatusOr<Tensor> Assemble(int64_t rank,
                                  std::span<const TensorRef> old_slices,
                                  const Layout& layout,
                                  CastOptions options = {},
                                  ThreadPool* pool = nullptr) const;

  Shape shape;
  Sharding from;
  Sharding to;
};

}  // namespace npuref

#endif  // NPUREF_LAYOUT_REDISTRIBUTION_H_
