// How a pack rounds. Its tensors may be cast to several types, and unless a
// mode is named, each type has its own.

#ifndef NPUREF_MODEL_PACK_CAST_H_
#define NPUREF_MODEL_PACK_CAST_H_

#include <optional>

#include "npuref/base/data_type.h"
#include "npuref/kernels/nearest_rounding.h"
#include "npuref/model/pack.h"

namespace npuref {

struct PackCast {
  static PackCast Of(const PackOptions& options) {
    PackCast cast = {.saturate = options.cast.saturate};
    if (!options.rounds_to_nearest) cast.rounding = options.cast.rounding;
    return cast;
  }

  CastOptions To(DataType type) const {
    return {.rounding = rounding.value_or(NearestRounding(type)),
            .saturate = saturate};
  }

  std::optional<Rounding> rounding;
  bool saturate = false;
};

}  // namespace npuref

#endif  // NPUREF_MODEL_PACK_CAST_H_
