// How a tensor is spread over ranks, by MindSpore's rules. See
// docs/sharding.md.

#ifndef NPUREF_LAYOUT_SHARDING_H_
#define NPUREF_LAYOUT_SHARDING_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "npuref/base/shape.h"
#include "npuref/layout/tensor.h"

namespace npuref {

inline constexpr int64_t kMaxDevices = 1 << 20;

// A box of a tensor's logical elements.
struct Slice {
  static Slice All(const Shape& shape) {
    return {Shape(shape.size(), 0), shape};
  }
  bool operator==(const Slice&) const = default;

  // The elements in both. If there are none, an extent is 0.
  Slice Overlap(const Slice& other) const;
  // The same box, counted from the start of `outer`.
  Slice Within(const Slice& outer) const;

  Shape offset;
  Shape shape;
};

absl::StatusOr<TensorRef> Window(const TensorRef& tensor, const Slice& slice);

// Fails unless it is from 1 to kMaxDevices.
absl::Status CheckDevices(int64_t devices);

// Ranks rise within a group, and groups are in order of their first rank.
using RankGroups = std::vector<std::vector<int64_t>>;

struct Sharding {
  // Fails with InvalidArgument, naming the axis and the rule. The other methods
  // need a sharding and a shape that pass.
  absl::Status Check(const Shape& shape) const;

  int64_t devices() const { return ElementCount(dev_matrix); }

  // Into how many parts an axis is cut.
  int64_t Cut(int axis) const;

  Slice SliceOf(const Shape& shape, int64_t rank) const;

  // The ranks that hold the same slice. Empty if no slice is held twice.
  RankGroups MirrorGroups() const;

  // Whether no lower rank holds the same slice.
  bool IsFirstHolder(int64_t rank) const;

  // Ranks fill it in row-major order.
  Shape dev_matrix;
  // For each tensor axis, the device axis that cuts it, counted from the right,
  // or -1.
  Shape tensor_map;
};

// The groups of ranks that differ only on the given device axes, counted from
// the right. Empty if each rank would be alone.
RankGroups GroupsAlong(const Shape& dev_matrix, const Shape& axes);

}  // namespace npuref

#endif  // NPUREF_LAYOUT_SHARDING_H_
