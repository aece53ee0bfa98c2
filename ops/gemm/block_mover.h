// Copies a rectangle of a stored matrix, in any format, to or from the scratch
// in which the GEMM works.

#ifndef NPUREF_OPS_GEMM_BLOCK_MOVER_H_
#define NPUREF_OPS_GEMM_BLOCK_MOVER_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/program.h"
#include "npuref/ops/gemm/blockwise_values.h"

namespace npuref {

// Matrices as the GEMM takes B: in panels of C0 columns, each of them by rows.
inline constexpr std::string_view kPanelFormula = "..., C/C0, R, C%C0";

// Moves rectangles between a stored batch of matrices and a block of scratch.
// Contiguous rows go straight through a kernel. Any other storage needs a
// layout plan, which is kept while it can be shifted to the next rectangle.
class BlockMover {
 public:
  // How the scratch is arranged: rows `pitch` apart, or panels of `panel`
  // columns, or if both are 0, dense rows.
  struct Scratch {
    DataType type;
    int64_t pitch = 0;
    int64_t panel = 0;
  };

  BlockMover(Layout tensor, Scratch scratch, CastOptions cast = {});

  // A mover is for one direction only. `batch` may be an index into axes that
  // the tensor's broadcast to.
  absl::Status Read(Bytes tensor, const Shape& batch, const Rect& rect,
                    std::byte* block);
  absl::Status Write(Bytes block, const Shape& batch, const Rect& rect,
                     std::byte* tensor);

 private:
  // For a plain format: the element offset of a rectangle's first element.
  int64_t CornerOf(const Shape& batch, const Rect& rect) const;
  // Whether CastElements should take the rectangle's rows, with no plan.
  bool CastsRows(const Rect& rect) const;
  int64_t ScratchPitch(const Rect& rect) const {
    return scratch_.pitch != 0 ? scratch_.pitch : rect.columns;
  }
  int64_t row_stride() const { return strides_[strides_.size() - 2]; }

  // Makes `program_` fit, and gives the bytes by which to shift the tensor for
  // it.
  absl::StatusOr<int64_t> Prepare(const Shape& batch, const Rect& rect,
                                  bool reading);
  absl::StatusOr<Layout> BlockLayout(const Shape& shape) const;

  const Layout tensor_;
  const Scratch scratch_;
  const CastOptions cast_;
  // For a plain format: the offset of its first element, and each axis's
  // stride.
  int64_t origin_ = 0;
  Shape strides_;
  // Whether the elements of each row follow each other, in whole bytes.
  bool has_rows_ = false;
  std::optional<Layout> block_;
  std::optional<Program> program_;
  Rect rect_ = {};
  // The element offset for which `program_` was made.
  int64_t anchor_ = 0;
};

}  // namespace npuref

#endif  // NPUREF_OPS_GEMM_BLOCK_MOVER_H_
