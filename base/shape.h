// Shapes and coordinates, their limits, and the integer arithmetic that they
// need.

#ifndef NPUREF_BASE_SHAPE_H_
#define NPUREF_BASE_SHAPE_H_

#include <cstdint>

#include "npuref/base/fixed_vector.h"

namespace npuref {

// The most axes that a shape may have, logical or stored.
inline constexpr int kMaxRank = 16;

// The most elements that a tensor may have, padding included. Offsets in bits
// of the widest type then fit int64_t with room to spare.
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

// Extents, or a coordinate, outermost axis first.
using Shape = FixedVector<int64_t, kMaxRank>;

// The product of the extents of a shape that CheckShape accepts.
inline int64_t ElementCount(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

// The coordinate of the `index`th element in row-major order.
inline Shape Unravel(int64_t index, const Shape& shape) {
  Shape coordinate(shape.size(), 0);
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    coordinate[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return coordinate;
}

// The inverse of Unravel.
inline int64_t Ravel(const Shape& coordinate, const Shape& shape) {
  int64_t index = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    index = index * shape[axis] + coordinate[axis];
  }
  return index;
}

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

// a * b for a, b >= 0, or kMaxElements + 1 if it is larger than that.
constexpr int64_t CappedProduct(int64_t a, int64_t b) {
  int64_t product = 0;
  const bool overflow = __builtin_mul_overflow(a, b, &product);
  return overflow || product > kMaxElements ? kMaxElements + 1 : product;
}

}  // namespace npuref

#endif  // NPUREF_BASE_SHAPE_H_
