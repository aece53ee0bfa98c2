// Finds where in a file some known values came from.
//
// A map is grown from the first element. Each step extends the block of known
// places along one axis, by the stride at which the file holds the longest run
// of further blocks. Single values are ambiguous, above all in 4 bits, but
// blocks soon are not.

#ifndef NPUREF_DIAGNOSIS_INFERENCE_MAP_SEARCH_H_
#define NPUREF_DIAGNOSIS_INFERENCE_MAP_SEARCH_H_

#include <cstdint>
#include <optional>
#include <span>

#include "npuref/base/shape.h"
#include "npuref/diagnosis/inference/file_values.h"
#include "npuref/diagnosis/inference/index_map.h"

namespace npuref {

// The value that a device had for one logical element of a tensor.
struct UsedValue {
  bool Matches(double found) const;
  bool IsChanged() const { return !Matches(given); }

  Shape at;
  double value;
  // How far `value` may be from the truth.
  double slack;
  // What it should have been.
  double given;
};

// A map by strides under which the file holds all of these values, which must
// include the first element. `own` is where the elements belong. Beyond the
// values it is a guess, which the caller has to check.
std::optional<IndexMap> SearchMap(std::span<const UsedValue> used,
                                  const FileValues& file, const IndexMap& own);

// An element that holds the value of another place in the file.
struct MovedValue {
  Shape at;
  int64_t from;
};

// For moves that no strides express, such as one stale block. It gives an
// example if the changed values stand in runs that the file has elsewhere, each
// too long for chance.
std::optional<MovedValue> FindMovedRuns(std::span<const UsedValue> used,
                                        const FileValues& file,
                                        const IndexMap& own);

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_INFERENCE_MAP_SEARCH_H_
