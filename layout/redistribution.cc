#include "npuref/layout/redistribution.h"

#include <algorithm>
#include <numeric>

#include "npuref/base/status.h"

namespace npuref {

absl::Status Redistribution::Check() const {
  NPUREF_RETURN_IF_ERROR(Within("from", from.Check(shape)));
  NPUREF_RETURN_IF_ERROR(Within("to", to.Check(shape)));
  int64_t transfers = to.devices();
  for (int axis = 0; axis < shape.size(); ++axis) transfers /= to.Cut(axis);
  for (int axis = 0; axis < shape.size(); ++axis) {
    transfers =
        CappedProduct(transfers, from.Cut(axis) + to.Cut(axis) -
                                     std::gcd(from.Cut(axis), to.Cut(axis)));
  }
  if (transfers > kMaxTransfers)
    return Invalid("it takes ", transfers, " transfers, and the limit is ",
                   kMaxTransfers);
  return absl::OkStatus();
}

std::vector<Transfer> Redistribution::TransfersTo(int64_t rank) const {
  std::vector<Transfer> transfers;
  if (ElementCount(shape) == 0) return transfers;
  const Slice wanted = to.SliceOf(shape, rank);
  const Shape size = from.SliceOf(shape, 0).shape;
  // The old slices that it touches, along each axis.
  Slice parts;
  Shape mirrors = from.dev_matrix;
  const auto device_axis = [&](int axis) {
    return from.dev_matrix.size() - 1 - static_cast<int>(from.tensor_map[axis]);
  };
  for (int axis = 0; axis < shape.size(); ++axis) {
    parts.offset.push_back(wanted.offset[axis] / size[axis]);
    parts.shape.push_back(
        CeilDiv(wanted.offset[axis] + wanted.shape[axis], size[axis]) -
        parts.offset.back());
    if (from.tensor_map[axis] >= 0) mirrors[device_axis(axis)] = 1;
  }
  for (int64_t i = 0; i < ElementCount(parts.shape); ++i) {
    const Shape part = Unravel(i, parts.shape);
    Shape place = Unravel(rank % ElementCount(mirrors), mirrors);
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (from.tensor_map[axis] >= 0)
        place[device_axis(axis)] = parts.offset[axis] + part[axis];
    }
    const int64_t holder = Ravel(place, from.dev_matrix);
    const Slice held = from.SliceOf(shape, holder);
    const bool keeps =
        rank < from.devices() && from.SliceOf(shape, rank) == held;
    transfers.push_back({keeps ? rank : holder, rank, held.Overlap(wanted)});
  }
  return transfers;
}

absl::StatusOr<Tensor> Redistribution::Assemble(
    int64_t rank, std::span<const TensorRef> old_slices, const Layout& layout,
    CastOptions options, ThreadPool* pool) const {
  NPUREF_ASSIGN_OR_RETURN(Tensor slice, Tensor::Allocate(layout));
  for (const Transfer& transfer : TransfersTo(rank)) {
    NPUREF_ASSIGN_OR_RETURN(
        const TensorRef box,
        Window(old_slices[transfer.from],
               transfer.box.Within(from.SliceOf(shape, transfer.from))));
    NPUREF_RETURN_IF_ERROR(
        slice.Paste(box, transfer.box.Within(to.SliceOf(shape, rank)).offset,
                    options, pool));
  }
  return slice;
}

}  // namespace npuref
