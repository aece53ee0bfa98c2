// How a strategy checkpoint spreads one parameter over the ranks of a pipeline
// stage. See docs/models.md.

#ifndef NPUREF_PARAM_PARAM_LAYOUT_H_
#define NPUREF_PARAM_PARAM_LAYOUT_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/shape.h"
#include "npuref/layout/sharding.h"

namespace npuref {

// The elements that a rank holds: `count` boxes of one shape, `step` rows
// apart, joined along axis 0.
struct Shard {
  bool operator==(const Shard&) const = default;

  Shape shape() const;
  // A box in the whole tensor, and the same in the shard.
  Slice Box(int64_t index) const;
  Slice Place(int64_t index) const;

  Slice first;
  int64_t count = 1;
  int64_t step = 0;
};

struct ParamLayout {
  // Cuts each axis so many times. Ranks that are left over repeat their
  // neighbours.
  static absl::StatusOr<ParamLayout> OfCuts(const std::vector<int64_t>& cuts,
                                            int64_t devices);

  bool operator==(const ParamLayout&) const = default;

  // Fails if the parts contradict each other. The other methods need a layout
  // that passes.
  absl::Status Check() const;
  // Fails as well if it cannot cut a tensor of that shape.
  absl::Status Check(const Shape& shape) const;

  int64_t devices() const { return ElementCount(dev_matrix); }
  Shard ShardOf(const Shape& shape, int64_t rank) const;
  // The shape of the tensor of which a rank holds `held`.
  absl::StatusOr<Shape> WholeShape(const Shape& held) const;

  Shape dev_matrix;
  // For each tensor axis, the device axes that cut it, outermost first. They
  // count from the right, and -1 does not cut.
  std::vector<Shape> tensor_map;
  // Whether the file wrote the map as a list of lists.
  bool nested = false;
  std::optional<Shape> tensor_shape;
  // The rows are this many equal fields, each cut on its own.
  int64_t field = 0;
  // If neither is 0, ranks that hold one slice cut it again along axis 0, into
  // `size` parts or, for -1, one each.
  int64_t opt_weight_shard_step = 0;
  int64_t opt_weight_shard_size = 0;
  // A manual split: the rows of each slice, and what its rank subtracts from
  // lookup indices.
  std::vector<int64_t> param_split_shape;
  std::vector<int64_t> indices_offset;
};

}  // namespace npuref

#endif  // NPUREF_PARAM_PARAM_LAYOUT_H_
