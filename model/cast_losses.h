// Counts the values that a cast loses altogether, and does not merely round.

#ifndef NPUREF_MODEL_CAST_LOSSES_H_
#define NPUREF_MODEL_CAST_LOSSES_H_

#include <cstdint>
#include <span>

#include "npuref/base/data_type.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/thread_pool.h"
#include "npuref/model/pack_cast.h"

namespace npuref {

struct CastLosses {
  CastLosses& operator+=(const CastLosses& other) {
    overflowed += other.overflowed;
    flushed += other.flushed;
    return *this;
  }

  // Finite values that become infinite or NaN.
  int64_t overflowed = 0;
  // Other values than 0 that become 0.
  int64_t flushed = 0;
};

// For values that are cast to each of `types` in turn. No type may be opaque.
CastLosses CountCastLosses(const TensorView& values,
                           std::span<const DataType> types, PackCast options,
                           ThreadPool* pool);

}  // namespace npuref

#endif  // NPUREF_MODEL_CAST_LOSSES_H_
