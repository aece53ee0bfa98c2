// Copies a rectangle of a stored matrix, in any format, to or from the scratch
// in which the GEMM works.

#ifndef NPUREF_OPS_GEMM_BLOCK_MOVER_H_
#define NPUREF_OPS_GEMM_BLOCK_MOVER_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/program.h"
#include "npuref/ops/gemm/blockwise_values.h"

namespace npuref {

// Moves rectangles between a stored batch of matrices and a block of scratch,
// by layout plans. A plan is kept while only the batch index changes.
class BlockMover {
 public:
  // How the scratch is arranged: rows `pitch` apart, or panels of `panel`
  // columns, or if both are 0, dense rows.
  struct Scratch {
    DataType type;
    int64_t pitch = 0;
    int64_t panel = 0;
  };

  BlockMover(Layout tensor, Scratch scratch, CastOptions cast = {})
      : tensor_(std::move(tensor)), scratch_(scratch), cast_(cast) {}

  // A mover is for one direction only. `batch` may be an index into axes that
  // the tensor's broadcast to.
  absl::Status Read(Bytes tensor, const Shape& batch, const Rect& rect,
                    std::byte* block);
  absl::Status Write(Bytes block, const Shape& batch, const Rect& rect,
                     std::byte* tensor);

 private:
  // Makes `program_` fit, and gives the bytes by which to shift the tensor for
  // it.
  absl::StatusOr<int64_t> Prepare(const Shape& batch, const Rect& rect,
                                  bool reading);
  absl::StatusOr<Layout> BlockLayout(const Shape& shape) const;

  const Layout tensor_;
  const Scratch scratch_;
  const CastOptions cast_;
  std::optional<Layout> block_;
  std::optional<Program> program_;
  Rect rect_ = {};
  // The element offset of the matrix that `program_` was made for.
  int64_t anchor_ = 0;
};

}  // namespace npuref

#endif  // NPUREF_OPS_GEMM_BLOCK_MOVER_H_
