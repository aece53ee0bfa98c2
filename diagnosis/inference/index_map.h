// The place in a file that each logical element of a tensor is taken from. It
// is an offset, plus one term for each axis.

#ifndef NPUREF_DIAGNOSIS_INFERENCE_INDEX_MAP_H_
#define NPUREF_DIAGNOSIS_INFERENCE_INDEX_MAP_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "npuref/base/shape.h"
#include "npuref/layout/layout.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

struct IndexMap {
  // A digit of an index adds (index mod extent) x stride to the place, and
  // leaves index / extent to the next.
  struct Digit {
    int64_t extent;
    int64_t stride;
  };
  // For each axis, its digits, the fastest first.
  using Digits = std::vector<std::vector<Digit>>;

  bool operator==(const IndexMap&) const = default;

  // Where a layout keeps its elements. None if that is no sum over its axes, as
  // for a grouped filter.
  static std::optional<IndexMap> Of(const Layout& layout);
  static IndexMap OfDigits(const Shape& shape, int64_t offset,
                           const Digits& digits);

  Shape shape() const;
  // `coordinate` has an index for each axis.
  int64_t At(const int64_t* coordinate) const {
    int64_t place = offset;
    for (const std::vector<int64_t>& terms : axes)
      place += terms[*coordinate++];
    return place;
  }

  // The fewest digits that give it. None if strides cannot express it.
  std::optional<Digits> ToDigits() const;
  // {"offset": O, "axes": [[[extent, stride], ...], ...]}, or null if strides
  // cannot express it.
  Json ToJson() const;
  // Such as "with strides [16, 1 for 16 then 1024]".
  std::string StridesText() const;

  int64_t offset = 0;
  // For each axis, the term of each index. That of index 0 is 0.
  std::vector<std::vector<int64_t>> axes;
};

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_INFERENCE_INDEX_MAP_H_
