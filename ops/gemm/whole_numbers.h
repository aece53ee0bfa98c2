// Decides when a float unit's sums may come from integer arithmetic.
//
// If all factors are whole numbers and no partial sum can outgrow the unit's
// precision, nothing is ever rounded, and so the order and the kind of the
// additions change no bit. The inputs of a golden with exact sums are usually
// so. This is checked on the values themselves, block by block.

#ifndef NPUREF_OPS_GEMM_WHOLE_NUMBERS_H_
#define NPUREF_OPS_GEMM_WHOLE_NUMBERS_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "npuref/kernels/gemm.h"

namespace npuref {

// Whether each is a whole number. No -0 is, since an integer would lose its
// sign.
bool AreWholeNumbers(std::span<const float> values);

// Replaces `count` int32 by the float32 that equal them.
void IntegersToFloats(std::byte* values, int64_t count);

// Watches the blocks of one tile's sums.
class WholeNumberBudget {
 public:
  // The sums have `depth` products each, and begin at the whole numbers in
  // `start`.
  WholeNumberBudget(const Unit& unit, int64_t depth,
                    std::span<const float> start);

  // Whether a block that WholeNumberKernel has prepared is within its share.
  bool Admits(const GemmBlock& block) const;

 private:
  double largest_product_;
};

}  // namespace npuref

#endif  // NPUREF_OPS_GEMM_WHOLE_NUMBERS_H_
