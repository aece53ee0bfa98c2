#include "npuref/param/param_layout.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_join.h"
#include "npuref/base/buffer.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"

namespace npuref {
namespace {

// Where a rank stands among some device axes, taken outermost first.
struct Position {
  int64_t index = 0;
  int64_t count = 1;
};

Position PositionOn(const Shape& dev_matrix, const Shape& axes, int64_t rank) {
  const Shape place = Unravel(rank, dev_matrix);
  Position position;
  for (const int64_t from_right : axes) {
    if (from_right < 0) continue;
    const int axis = dev_matrix.size() - 1 - static_cast<int>(from_right);
    position.index = position.index * dev_matrix[axis] + place[axis];
    position.count *= dev_matrix[axis];
  }
  return position;
}

int64_t Uses(const ParamLayout& layout, int64_t device_axis) {
  int64_t uses = 0;
  for (const Shape& axes : layout.tensor_map)
    uses += std::ranges::count(axes, device_axis);
  return uses;
}

int64_t Cut(const ParamLayout& layout, int axis) {
  return PositionOn(layout.dev_matrix, layout.tensor_map[axis], 0).count;
}

// Among the ranks that hold the same slice.
Position MirrorPosition(const ParamLayout& layout, int64_t rank) {
  Shape unused;
  for (int axis = layout.dev_matrix.size() - 1; axis >= 0; --axis) {
    if (Uses(layout, axis) == 0) unused.push_back(axis);
  }
  return PositionOn(layout.dev_matrix, unused, rank);
}

int64_t OptimizerParts(const ParamLayout& layout) {
  if (layout.opt_weight_shard_step == 0 || layout.opt_weight_shard_size == 0)
    return 1;
  return layout.opt_weight_shard_size == -1 ? MirrorPosition(layout, 0).count
                                            : layout.opt_weight_shard_size;
}

int64_t Fields(const ParamLayout& layout) {
  return layout.param_split_shape.empty() ? std::max<int64_t>(layout.field, 1)
                                          : 1;
}

int64_t SplitRows(const ParamLayout& layout, int64_t slices) {
  const auto first = layout.param_split_shape.begin();
  return std::accumulate(first, first + slices, int64_t{0});
}

absl::Status CheckRows(const ParamLayout& layout, int64_t rows) {
  const int64_t cut = Cut(layout, 0);
  const int64_t parts = OptimizerParts(layout);
  const int64_t mirrors = MirrorPosition(layout, 0).count;
  if (mirrors % parts != 0)
    return Invalid("opt_weight_shard_size is ", parts, ", but ", mirrors,
                   " ranks hold each slice");
  if (layout.param_split_shape.empty()) {
    if (Fields(layout) > 1 && parts > 1)
      return Invalid("a table of fields cannot have optimizer shards");
    const int64_t pieces = CappedProduct(cut * parts, Fields(layout));
    if (rows % pieces == 0) return absl::OkStatus();
    return Invalid("its ", rows, " rows cannot be cut into ", pieces,
                   " equal parts");
  }
  if (std::ssize(layout.param_split_shape) != cut)
    return Invalid("param_split_shape has ", layout.param_split_shape.size(),
                   " entries, but axis 0 is cut into ", cut);
  if (SplitRows(layout, cut) != rows)
    return Invalid("param_split_shape adds up to ", SplitRows(layout, cut),
                   " rows, not ", rows);
  for (const int64_t slice : layout.param_split_shape) {
    if (slice % parts != 0)
      return Invalid("a slice of ", slice, " rows cannot be cut into ", parts,
                     " optimizer shards");
  }
  return absl::OkStatus();
}

absl::Status CheckRank(const ParamLayout& layout, const Shape& shape) {
  if (std::ssize(layout.tensor_map) == shape.size()) return absl::OkStatus();
  return Invalid("its tensor map has ", layout.tensor_map.size(),
                 " axes, but its shape is ", ToString(shape));
}

}  // namespace

Shape Shard::shape() const {
  Shape joined = first.shape;
  if (count != 1) joined[0] *= count;
  return joined;
}

Slice Shard::Box(int64_t index) const {
  Slice box = first;
  if (index > 0) box.offset[0] += index * step;
  return box;
}

Slice Shard::Place(int64_t index) const {
  Slice place = Slice::All(first.shape);
  if (index > 0) place.offset[0] = index * first.shape[0];
  return place;
}

absl::StatusOr<ParamLayout> ParamLayout::OfCuts(
    const std::vector<int64_t>& cuts, int64_t devices) {
  int64_t product = 1;
  for (const int64_t cut : cuts)
    product = CappedProduct(product, std::max<int64_t>(cut, 0));
  if (cuts.size() >= kMaxRank || product == 0 || devices % product != 0)
    return Invalid("cuts of [", absl::StrJoin(cuts, ", "), "] do not fit ",
                   devices, " devices");
  ParamLayout layout;
  for (const int64_t cut : cuts) {
    layout.tensor_map.push_back({std::ssize(cuts) - layout.dev_matrix.size()});
    layout.dev_matrix.push_back(cut);
  }
  layout.dev_matrix.push_back(devices / product);
  return layout;
}

absl::Status ParamLayout::Check() const {
  NPUREF_RETURN_IF_ERROR(Sharding{dev_matrix}.Check({}));
  if (tensor_map.size() > kMaxRank)
    return Invalid("tensor_map has more than ", kMaxRank, " axes");
  for (const Shape& axes : tensor_map) {
    for (const int64_t axis : axes) {
      if (axis < -1 || axis >= dev_matrix.size())
        return Invalid("tensor_map has ", axis,
                       ", which is neither -1 nor an axis of dev_matrix ",
                       ToString(dev_matrix));
      if (axis >= 0 && Uses(*this, axis) > 1)
        return Invalid("tensor_map uses device axis ", axis, " twice");
    }
  }
  if (field < 0) return Invalid("field is ", field);
  if (opt_weight_shard_size < -1 || opt_weight_shard_size > kMaxDevices)
    return Invalid("opt_weight_shard_size is ", opt_weight_shard_size);
  if (param_split_shape.size() != indices_offset.size())
    return Invalid("param_split_shape has ", param_split_shape.size(),
                   " entries, but indices_offset has ", indices_offset.size());
  int64_t total = 0;
  for (const int64_t rows : param_split_shape) {
    if (rows < 0 || rows > kMaxElements - total)
      return Invalid("param_split_shape has ", rows, " rows in a slice");
    total += rows;
  }
  return tensor_shape ? CheckShape(*tensor_shape) : absl::OkStatus();
}

absl::Status ParamLayout::Check(const Shape& shape) const {
  NPUREF_RETURN_IF_ERROR(Check());
  NPUREF_RETURN_IF_ERROR(CheckShape(shape));
  NPUREF_RETURN_IF_ERROR(CheckRank(*this, shape));
  for (int axis = 1; axis < shape.size(); ++axis) {
    if (shape[axis] % Cut(*this, axis) != 0)
      return Invalid("axis ", axis, " of shape ", ToString(shape),
                     " cannot be cut into ", Cut(*this, axis), " equal parts");
  }
  return shape.empty() ? absl::OkStatus() : CheckRows(*this, shape[0]);
}

Shard ParamLayout::ShardOf(const Shape& shape, int64_t rank) const {
  Shard shard = {Slice::All(shape)};
  if (shape.empty()) return shard;
  Slice& box = shard.first;
  shard.count = Cut(*this, 0) > 1 && shape[0] > 0 ? Fields(*this) : 1;
  box.shape[0] /= shard.count;
  if (shard.count > 1) shard.step = box.shape[0];
  for (int axis = 0; axis < shape.size(); ++axis) {
    const Position part =
        PositionOn(dev_matrix, tensor_map[axis], rank % devices());
    const bool manual = axis == 0 && !param_split_shape.empty();
    box.shape[axis] =
        manual ? param_split_shape[part.index] : box.shape[axis] / part.count;
    box.offset[axis] =
        manual ? SplitRows(*this, part.index) : part.index * box.shape[axis];
  }
  if (const int64_t parts = OptimizerParts(*this); parts > 1) {
    box.shape[0] /= parts;
    box.offset[0] +=
        MirrorPosition(*this, rank % devices()).index % parts * box.shape[0];
  }
  return shard;
}

absl::StatusOr<Shape> ParamLayout::WholeShape(const Shape& held) const {
  NPUREF_RETURN_IF_ERROR(CheckRank(*this, held));
  Shape whole = held;
  if (whole.empty()) return whole;
  for (int axis = 0; axis < held.size(); ++axis)
    whole[axis] = CappedProduct(held[axis], Cut(*this, axis));
  whole[0] = param_split_shape.empty()
                 ? CappedProduct(whole[0], OptimizerParts(*this))
                 : SplitRows(*this, std::ssize(param_split_shape));
  return whole;
}

}  // namespace npuref
