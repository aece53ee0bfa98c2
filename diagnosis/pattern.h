// Where the mismatches lie.

#ifndef NPUREF_DIAGNOSIS_PATTERN_H_
#define NPUREF_DIAGNOSIS_PATTERN_H_

#include <cstdint>
#include <string>
#include <vector>

#include "npuref/base/shape.h"
#include "npuref/diagnosis/evidence.h"
#include "npuref/layout/layout.h"
#include "npuref/verdict/comparison.h"
#include "npuref/verdict/judge.h"

namespace npuref {

// For each logical axis, the extent of a tile along it. A plain tensor is
// counted in tiles of 16 x 16 too, since that is how kernels compute it.
Shape TileShape(const Layout& layout);

// Such as "all of the last tile column of rank 3". `failed` marks each logical
// element.
std::string DescribePattern(const Layout& layout,
                            const std::vector<uint8_t>& failed,
                            const RankContext& ranks);

ErrorMap MapErrors(const Layout& layout, const Findings& findings);

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_PATTERN_H_
