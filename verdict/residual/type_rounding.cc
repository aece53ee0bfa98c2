#include "npuref/verdict/residual/type_rounding.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "npuref/ops/gemm/epilogue.h"
#include "npuref/ops/gemm/unit.h"

namespace npuref {

TypeRounding TypeRounding::Of(DataType type, CastOptions cast) {
  float ends[] = {-FLT_MAX, FLT_MAX};
  RoundThrough(type, {.saturate = true}, 2, ends);
  TypeRounding rounding = {.lowest = ends[0], .largest = ends[1]};
  const bool to_nearest =
      cast.rounding == Rounding::kRint || cast.rounding == Rounding::kRound;
  const float places = to_nearest ? 0.5F : 1;
  if (!IsFloat(type)) {
    rounding.absolute = places;
  } else if (type == DataType::kHiFloat8 || type == DataType::kFloat8E8M0) {
    // At the ends of their ranges these have no fraction bits.
    rounding.relative = places;
    rounding.absolute = 0x1p-22F;
  } else {
    const Precision precision =
        Bits(type) < 32 ? PrecisionOf(type) : Precision();
    rounding.relative = std::ldexp(places, -precision.fraction_bits);
    // Float32's own subnormals are slow, and may be flushed.
    rounding.absolute = std::max(
        std::ldexp(rounding.relative, precision.min_exponent), FLT_MIN);
  }
  return rounding;
}

}  // namespace npuref
