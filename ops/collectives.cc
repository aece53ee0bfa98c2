#include "npuref/ops/collectives.h"

#include <utility>

#include "npuref/base/status.h"
#include "npuref/base/text.h"

namespace npuref {
namespace {

absl::StatusOr<int> Axis(std::string_view name, int64_t axis,
                         const Shape& shape) {
  if (axis < -shape.size() || axis >= shape.size())
    return Invalid(name, " ", axis, " is not an axis of ", ToString(shape));
  return static_cast<int>(axis < 0 ? axis + shape.size() : axis);
}

// Joins the members along `axis`, each part of `sent` where its receiver's
// slice is.
absl::StatusOr<Tensor> Exchange(std::span<const TensorRef> members,
                                const Sharding& sent, int axis,
                                ThreadPool* pool) {
  const Shape& shape = members[0].layout.shape();
  Shape joined = shape;
  joined[axis] = CappedProduct(joined[axis], std::ssize(members));
  NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                          Layout::Make(members[0].layout.type(), joined));
  NPUREF_ASSIGN_OR_RETURN(Tensor whole, Tensor::Allocate(layout));
  for (int64_t to = 0; to < std::ssize(members) && sent.IsFirstHolder(to);
       ++to) {
    const Slice part = sent.SliceOf(shape, to);
    Shape offset = sent.SliceOf(joined, to).offset;
    for (const TensorRef& member : members) {
      NPUREF_ASSIGN_OR_RETURN(const TensorRef piece, Window(member, part));
      NPUREF_RETURN_IF_ERROR(whole.Paste(piece, offset, {}, pool));
      offset[axis] += part.shape[axis];
    }
  }
  return whole;
}

// How the members share the result.
absl::StatusOr<Sharding> ShardingOf(const Collective& collective,
                                    const Shape& shape, int64_t members) {
  Sharding sharding = {.dev_matrix = {members},
                       .tensor_map = Shape(shape.size(), -1)};
  if (!collective.Splits()) return sharding;
  NPUREF_ASSIGN_OR_RETURN(const int axis,
                          Axis("split_axis", collective.split_axis, shape));
  sharding.tensor_map[axis] = 0;
  NPUREF_RETURN_IF_ERROR(sharding.Check(shape));
  return sharding;
}

}  // namespace

absl::StatusOr<Shape> Collective::ShapeOnEachRank(Shape shape,
                                                  int64_t members) const {
  if (Splits()) {
    NPUREF_ASSIGN_OR_RETURN(const Sharding sharding,
                            ShardingOf(*this, shape, members));
    shape = sharding.SliceOf(shape, 0).shape;
  }
  if (Joins()) {
    NPUREF_ASSIGN_OR_RETURN(const int axis,
                            Axis("concat_axis", concat_axis, shape));
    shape[axis] = CappedProduct(shape[axis], members);
  }
  return shape;
}

absl::StatusOr<Collective::Result> Collective::Run(
    std::span<const TensorRef> members, ThreadPool* pool) const {
  NPUREF_RETURN_IF_ERROR(CheckDevices(std::ssize(members)));
  const Layout& first = members[0].layout;
  NPUREF_ASSIGN_OR_RETURN(
      const Sharding sharding,
      ShardingOf(*this, first.shape(), std::ssize(members)));
  absl::StatusOr<Tensor> whole;
  if (Reduces()) {
    whole = Reduce(members, reduction, pool);
  } else if (kind == kBroadcast) {
    if (root < 0 || root >= std::ssize(members))
      return Invalid("root ", root, " is not one of the ", members.size(),
                     " ranks");
    whole = ToPlain(members[root], first.type(), pool);
  } else {
    NPUREF_ASSIGN_OR_RETURN(const int axis,
                            Axis("concat_axis", concat_axis, first.shape()));
    whole = Exchange(members, sharding, axis, pool);
  }
  NPUREF_RETURN_IF_ERROR(whole.status());
  return Result{.whole = *std::move(whole), .sharding = sharding};
}

}  // namespace npuref
