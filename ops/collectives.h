// What each rank holds after a collective, computed on the host.

#ifndef NPUREF_OPS_COLLECTIVES_H_
#define NPUREF_OPS_COLLECTIVES_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "npuref/layout/sharding.h"
#include "npuref/ops/reduction.h"

namespace npuref {

struct Collective {
  enum Kind : uint8_t {
    kAllReduce,
    kReduceScatter,
    kAllGather,
    kAllToAll,
    kBroadcast
  };
  static constexpr std::string_view kNames[] = {
      "AllReduce", "ReduceScatter", "AllGather", "AllToAll", "Broadcast"};

  // Every member's result is its slice of one plain tensor.
  struct Result {
    Tensor whole;
    Sharding sharding;
  };

  bool Reduces() const { return kind == kAllReduce || kind == kReduceScatter; }
  bool Splits() const { return kind == kReduceScatter || kind == kAllToAll; }
  bool Joins() const { return kind == kAllGather || kind == kAllToAll; }

  // The shape of one member's result. It fails as Run does.
  absl::StatusOr<Shape> ShapeOnEachRank(Shape shape, int64_t members) const;

  // The members must have one type and one shape. Fails if an axis or the root
  // is out of range, or the members do not divide the axis that is split.
  absl::StatusOr<Result> Run(std::span<const TensorRef> members,
                             ThreadPool* pool = nullptr) const;

  Kind kind = kAllReduce;
  Reduction reduction;
  // ReduceScatter and AllToAll send member j the j-th part along this axis.
  int64_t split_axis = 0;
  // AllGather and AllToAll join what arrives along this one, in rank order.
  int64_t concat_axis = 0;
  int64_t root = 0;
};

}  // namespace npuref

#endif  // NPUREF_OPS_COLLECTIVES_H_
