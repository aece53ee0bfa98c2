#include "npuref/ops/gemm/factors.h"

#include <utility>

#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/kernels/cast.h"
#include "npuref/layout/layout_internals.h"

namespace npuref {

absl::StatusOr<Factors> Factors::Owning(Tensor tensor, const Shape& shape,
                                        const Storage& storage) {
  auto owner = std::make_shared<const Tensor>(std::move(tensor));
  NPUREF_ASSIGN_OR_RETURN(Layout layout,
                          Layout::Make(owner->layout().type(), shape, storage));
  TensorRef matrices = {.layout = std::move(layout), .bytes = owner->bytes()};
  return Factors{.source = std::move(matrices), .owner = std::move(owner)};
}

DataType Factors::type() const {
  if (const auto* patches = std::get_if<Patches>(&source))
    return patches->type();
  return std::get<TensorRef>(source).layout.type();
}

bool Factors::IsTransposed() const {
  const auto* matrices = std::get_if<TensorRef>(&source);
  if (matrices == nullptr) return false;
  const int last = matrices->layout.shape().size() - 1;
  return LayoutInternals::axes(matrices->layout)[last] <
         LayoutInternals::axes(matrices->layout)[last - 1];
}

bool Factors::IsPadding(int64_t k) const {
  const auto* patches = std::get_if<Patches>(&source);
  return patches != nullptr && patches->geometry().IsPadding(k);
}

FactorReader::FactorReader(const Factors& factors, DataType type, int64_t panel)
    : factors_(factors), type_(type), panel_(panel) {
  if (const auto* matrices = std::get_if<TensorRef>(&factors.source))
    mover_.emplace(matrices->layout,
                   BlockMover::Scratch{.type = type, .panel = panel});
}

void FactorReader::ReadPatches(const Patches& patches, const Shape& batch,
                               const Rect& rect, std::byte* block) {
  const int64_t group = batch.empty() ? 0 : batch.back();
  if (patches.packed_type() == type_) return patches.Read(group, rect, block);
  const int64_t count = rect.rows * rect.columns;
  packed_.resize(ByteSize(patches.packed_type(), count));
  patches.Read(group, rect, packed_.data());
  CastElements({patches.packed_type(), type_}, packed_.data(), count, block);
}

absl::Status FactorReader::Read(const Shape& batch, const Rect& rect,
                                std::byte* block) {
  // Every long sum comes through here, block by block.
  LeaveIfStopped();
  if (const auto* patches = std::get_if<Patches>(&factors_.source)) {
    ReadPatches(*patches, batch, rect, block);
  } else {
    NPUREF_RETURN_IF_ERROR(mover_->Read(
        std::get<TensorRef>(factors_.source).bytes, batch, rect, block));
  }
  const OperandSteps& steps = factors_.steps;
  if (steps.scale || steps.offset) row_.resize(rect.columns);
  steps.Apply(batch, rect, panel_ == 0 ? rect.columns : panel_,
              reinterpret_cast<float*>(block), row_.data());
  return absl::OkStatus();
}

}  // namespace npuref
