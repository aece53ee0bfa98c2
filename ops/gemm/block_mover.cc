#include "npuref/ops/gemm/block_mover.h"

#include <utility>

#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/kernels/cast.h"
#include "npuref/kernels/gemm.h"
#include "npuref/kernels/pack.h"
#include "npuref/layout/layout_internals.h"
#include "npuref/layout/views.h"

namespace npuref {

namespace {

// Casts a rectangle between two sets of rows, whose pitches count elements.
void CastRows(const Cast& cast, const Rect& rect, const std::byte* src,
              int64_t src_pitch, std::byte* dst, int64_t dst_pitch) {
  const DefaultFloatMode float_mode;
  if (src_pitch == rect.columns && dst_pitch == rect.columns)
    return CastElements(cast, src, rect.rows * rect.columns, dst);
  const int64_t src_step = ByteSize(cast.from, src_pitch);
  const int64_t dst_step = ByteSize(cast.to, dst_pitch);
  for (int64_t row = 0; row < rect.rows; ++row)
    CastElements(cast, src + row * src_step, rect.columns,
                 dst + row * dst_step);
}

}  // namespace

BlockMover::BlockMover(Layout tensor, Scratch scratch, CastOptions cast)
    : tensor_(std::move(tensor)), scratch_(scratch), cast_(cast) {
  if (!LayoutInternals::binding(tensor_).format.plain()) return;
  const AddressMap& map = LayoutInternals::map(tensor_);
  origin_ = map.Offset(LayoutInternals::start(tensor_));
  for (const int axis : LayoutInternals::axes(tensor_)) {
    Shape one_step(map.shape.size(), 0);
    one_step[axis] = 1;
    strides_.push_back(map.shape[axis] > 1 ? map.Offset(one_step) : 0);
  }
  has_rows_ = strides_.size() >= 2 && strides_.back() == 1 &&
              Bits(tensor_.type()) >= 8 &&
              Info(tensor_.type()).kind != TypeKind::kOpaque;
}

int64_t BlockMover::CornerOf(const Shape& batch, const Rect& rect) const {
  Shape corner = BroadcastIndex(batch, tensor_.shape());
  corner.push_back(rect.row);
  corner.push_back(rect.column);
  int64_t offset = origin_;
  for (int axis = 0; axis < corner.size(); ++axis)
    offset += corner[axis] * strides_[axis];
  return offset;
}

bool BlockMover::CastsRows(const Rect& rect) const {
  // For shorter rows, a plan costs less than a call for each.
  constexpr int64_t kLongRow = 32;
  return has_rows_ && scratch_.panel == 0 &&
         (rect.columns >= kLongRow || rect.rows <= kLongRow);
}

absl::StatusOr<Layout> BlockMover::BlockLayout(const Shape& shape) const {
  if (scratch_.panel != 0) {
    static const Format& panels = *new Format(*Format::Parse(kPanelFormula));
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
  // In a plain format, all rectangles of one shape are shifts of each other.
  const bool is_plain = !strides_.empty();
  const int64_t origin =
      is_plain
          ? CornerOf(batch, rect)
          : LayoutInternals::map(matrix).Offset(LayoutInternals::start(matrix));
  const bool is_alike =
      is_plain ? rect.rows == rect_.rows && rect.columns == rect_.columns
               : rect == rect_;
  const int64_t shift = (origin - anchor_) * Bits(tensor_.type());
  const bool moves_along =
      HasLinearBatches(tensor_) && shift >= 0 && shift % 8 == 0;
  if (program_ && is_alike && (shift == 0 || moves_along)) return shift / 8;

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
  const DataType type = tensor_.type();
  if (has_rows_) {
    const std::byte* first =
        tensor.data() + ByteSize(type, CornerOf(batch, rect));
    if (CastsRows(rect)) {
      CastRows({.from = type, .to = scratch_.type, .options = cast_}, rect,
               first, row_stride(), block, ScratchPitch(rect));
      return absl::OkStatus();
    }
    const RowMajorBlock rows = {.type = type,
                                .data = first,
                                .pitch = ByteSize(type, row_stride()),
                                .rows = rect.rows,
                                .columns = rect.columns};
    if (scratch_.panel == GemmPanelWidth() &&
        PackPanels(rows, scratch_.type, block))
      return absl::OkStatus();
  }
  NPUREF_ASSIGN_OR_RETURN(const int64_t shift, Prepare(batch, rect, true));
  program_->Run(tensor.subspan(shift), block);
  return absl::OkStatus();
}

absl::Status BlockMover::Write(Bytes block, const Shape& batch,
                               const Rect& rect, std::byte* tensor) {
  if (CastsRows(rect)) {
    const DataType type = tensor_.type();
    CastRows({.from = scratch_.type, .to = type, .options = cast_}, rect,
             block.data(), ScratchPitch(rect),
             tensor + ByteSize(type, CornerOf(batch, rect)), row_stride());
    return absl::OkStatus();
  }
  NPUREF_ASSIGN_OR_RETURN(const int64_t shift, Prepare(batch, rect, false));
  program_->Run(block, tensor + shift);
  return absl::OkStatus();
}

}  // namespace npuref
