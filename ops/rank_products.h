// Products that each rank finishes by itself, with its own bias and scales, and
// that are then summed over the ranks in a narrow type. For the verdict they
// are one contraction, whose K is cut over the ranks.

#ifndef NPUREF_OPS_RANK_PRODUCTS_H_
#define NPUREF_OPS_RANK_PRODUCTS_H_

#include <span>

#include "absl/status/statusor.h"
#include "npuref/ops/gemm/contraction.h"

namespace npuref {

// The ranks' contractions are single matrices of one shape and one output type.
// Their epilogues only multiply by the scales of rows or of columns, cast and
// add. The result owns its operands.
absl::StatusOr<Contraction> SumOverRanks(std::span<const Contraction> ranks);

}  // namespace npuref

#endif  // NPUREF_OPS_RANK_PRODUCTS_H_
