// A list of values for vectorised loops. One that starts on a cache line is
// read and written about twice as fast.

#ifndef NPUREF_VERDICT_RESIDUAL_FLOAT_LIST_H_
#define NPUREF_VERDICT_RESIDUAL_FLOAT_LIST_H_

#include "hwy/aligned_allocator.h"

namespace npuref {

using FloatList = hwy::AlignedVector<float>;

}  // namespace npuref

#endif  // NPUREF_VERDICT_RESIDUAL_FLOAT_LIST_H_
