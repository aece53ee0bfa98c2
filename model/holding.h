// What one rank holds under one name: boxes of a model's tensors, and the place
// of each. Strategies and recipes both come down to this, so packing, unpacking
// and comparing need not know which it was.

#ifndef NPUREF_MODEL_HOLDING_H_
#define NPUREF_MODEL_HOLDING_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "npuref/base/shape.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/sharding.h"
#include "npuref/param/param_layout.h"

namespace npuref {

struct Piece {
  enum Kind : uint8_t {
    kData,
    // Zeros that follow the source's last rows. It has no box.
    kPadding,
    // Its source equals the one that fills this place, and is not copied.
    kTwin,
  };

  bool operator==(const Piece&) const = default;

  // The source's number among the model's tensors.
  size_t source;
  // In the source, and in the rank's tensor. They have the same extents, but
  // for axes of length 1 and for the order that Holding::axes gives.
  Slice box;
  Slice place;
  Kind kind = kData;
};

struct Holding {
  // Without pieces, and with its axes in the sources' order.
  static Holding OfShape(const Shape& shape);
  static Holding OfShard(size_t source, const Shard& shard);

  bool operator==(const Holding&) const = default;

  // Swaps the last two axes, if there are two.
  void Transpose();
  // Drops the last axis, if its length is 1.
  void Squeeze();

  // A piece's elements in the rank's tensor, which is stored as `layout`. The
  // window has the axes of the piece's box, without those of length 1.
  Layout WindowOf(const Piece& piece, const Layout& layout) const;

  // Logical.
  Shape shape;
  // Sorting these numbers puts the axes in the sources' order.
  Shape axes;
  // They fill the shape, and none is empty. Those of one source are adjacent.
  std::vector<Piece> pieces;
};

// Narrows the window of `box` to a part of that box. Both windows lack the axes
// of length 1.
Layout NarrowWindow(const Layout& window, const Slice& box, const Slice& part);

}  // namespace npuref

#endif  // NPUREF_MODEL_HOLDING_H_
