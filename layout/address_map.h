// Where each element of a tensor lies in its storage.

#ifndef NPUREF_LAYOUT_ADDRESS_MAP_H_
#define NPUREF_LAYOUT_ADDRESS_MAP_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "npuref/base/fixed_vector.h"
#include "npuref/base/shape.h"
#include "npuref/layout/formula.h"

namespace npuref {

// A formula bound to one shape: a one-to-one function from logical coordinates
// to element offsets. Offsets that it does not reach are padding.
struct AddressMap {
  static constexpr int kMaxNodes = Formula::kMaxTerms + kMaxRank;

  // A term with its numbers filled in. Its value lies in [0, extent).
  struct Node {
    Formula::Op op;
    // Earlier nodes. For kAxis, `a` is the logical axis, or -1 for one of
    // length 1 that the shape lacks.
    int a;
    int b;
    // The divisor, the place of the gap, or the extent of `b`.
    int64_t size;
    int64_t extent;
  };

  // The offset is the sum of each digit's node times its stride. A digit's
  // extent may exceed its node's, by padding.
  struct Digit {
    int node;
    int64_t extent;
    int64_t stride;
  };

  // `letters` names each axis of `shape`, with '.' for those that stay in
  // front. Fails if the storage is too large or would put two elements in one
  // place.
  absl::Status Bind(const Formula& formula, const Shape& logical_shape,
                    std::string_view letters, const Sizes& sizes);

  int64_t Offset(const Shape& coordinate) const;

  // The element at an offset within the storage, or none for padding.
  std::optional<Shape> Coordinate(int64_t offset) const;

  // The node that splits the same value as `node` into its other part, or -1.
  int Sibling(int node) const;

  Shape shape;
  Shape storage_shape;
  FixedVector<Node, kMaxNodes> nodes;
  // Outermost first. Merged axes are taken apart, and digits of extent 1 are
  // left out.
  FixedVector<Digit, kMaxNodes> digits;
  // The nodes that the digits depend on, as bits.
  uint64_t live = 0;
};

// The width of the gap that x|`after` leaves.
constexpr int64_t GapWidth(int64_t after) {
  return RoundUp(after, kTileRows) - after;
}

}  // namespace npuref

#endif  // NPUREF_LAYOUT_ADDRESS_MAP_H_
