#include "npuref/ops/gemm/block_mover.h"

#include "npuref/base/status.h"
#include "npuref/layout/layout_internals.h"
#include "npuref/layout/views.h"

namespace npuref {

absl::StatusOr<Layout> BlockMover::BlockLayout(const Shape& shape) const {
  if (scratch_.panel != 0) {
    static const Format& panels = *new Format(*Format::Parse("C/C0, R, C%C0"));
    Format format = panels;
    NPUREF_RETURN_IF_ERROR(Format::Apply({.c0 = scratch_.panel}, {&format, 1}));
    return LayoutInternals::Make(scratch_.type, shape, format,
                                 *Format::Parse("ND"));
  }
  NPUREF_ASSIGN_OR_RETURN(
      Layout rows,
      Layout::Make(
          scratch_.type,
          {shape[0], scratch_.pitch == 0 ? shape[1] : scratch_.pitch}));
  return UncheckedSlice(std::move(rows), {0, 0}, shape);
}

absl::StatusOr<int64_t> BlockMover::Prepare(const Shape& batch,
                                            const Rect& rect, bool reading) {
  const Layout matrix =
      Indexed(tensor_, BroadcastIndex(batch, tensor_.shape()));
  const AddressMap& map = LayoutInternals::map(matrix);
  const int64_t origin = map.Offset(LayoutInternals::start(matrix));
  const int64_t shift = (origin - anchor_) * Bits(tensor_.type());
  const bool moves_along =
      HasLinearBatches(tensor_) && shift >= 0 && shift % 8 == 0;
  if (program_ && rect == rect_ && (shift == 0 || moves_along))
    return shift / 8;
  const Shape shape = {rect.rows, rect.columns};
  if (!block_ || block_->shape() != shape) {
    NPUREF_ASSIGN_OR_RETURN(block_, BlockLayout(shape));
  }
  const Layout window = UncheckedSlice(matrix, {rect.row, rect.column}, shape);
  NPUREF_ASSIGN_OR_RETURN(
      program_, reading ? Program::Make(window, *block_, cast_)
                        : Program::Make(*block_, window, cast_, /*pad=*/false));
  rect_ = rect;
  anchor_ = origin;
  return 0;
}

absl::Status BlockMover::Read(Bytes tensor, const Shape& batch,
                              const Rect& rect, std::byte* block) {
  NPUREF_ASSIGN_OR_RETURN(const int64_t shift, Prepare(batch, rect, true));
  program_->Run(tensor.subspan(shift), block);
  return absl::OkStatus();
}

absl::Status BlockMover::Write(Bytes block, const Shape& batch,
                               const Rect& rect, std::byte* tensor) {
  NPUREF_ASSIGN_OR_RETURN(const int64_t shift, Prepare(batch, rect, false));
  program_->Run(block, tensor + shift);
  return absl::OkStatus();
}

}  // namespace npuref
