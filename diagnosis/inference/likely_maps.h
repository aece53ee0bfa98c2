// The misreadings of a tensor that have a name: another format, order of axes
// or leading dimension, or an index that goes wrong. They put a map into words,
// and are tried where the output does not determine the values that were used.

#ifndef NPUREF_DIAGNOSIS_INFERENCE_LIKELY_MAPS_H_
#define NPUREF_DIAGNOSIS_INFERENCE_LIKELY_MAPS_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "npuref/diagnosis/inference/index_map.h"
#include "npuref/layout/layout.h"

namespace npuref {

// Gets a map with its words, such as "as FRACTAL_NZ". It returns true to end
// the search.
using MapVisitor =
    absl::FunctionRef<bool(const IndexMap& map, const std::string& words)>;

// The simplest come first. `other_extents` are sizes that a kernel may take for
// a leading dimension. Returns whether `visit` ended the search.
bool VisitLikelyMaps(const Layout& layout, const Shape& other_extents,
                     MapVisitor visit);

// The simplest reading of a map: a format's name, a leading dimension, or else
// its strides.
std::string MapInWords(const IndexMap& map, const Layout& layout);

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_INFERENCE_LIKELY_MAPS_H_
