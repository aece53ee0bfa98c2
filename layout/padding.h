// Plans the zeros in a storage format's padding.

#ifndef NPUREF_LAYOUT_PADDING_H_
#define NPUREF_LAYOUT_PADDING_H_

#include <vector>

#include "npuref/layout/boxes.h"
#include "npuref/layout/layout.h"

namespace npuref {

// Makes `boxes`, run in order, zero the padding of `dst` too. They must fill
// every element of `dst`, or be empty if the caller fills them afterwards.
//
// Most padding is the end of a last block, which is a box of its own. Where it
// directly follows each run of data, `may_pad_runs` lets the run's kernel write
// it. A sparse format, whose padding lies between its elements, is zeroed slab
// by slab, each just before it is filled.
void AddPadding(const Layout& dst, bool may_pad_runs, std::vector<Box>& boxes);

}  // namespace npuref

#endif  // NPUREF_LAYOUT_PADDING_H_
