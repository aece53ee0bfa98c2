// A GEMM of float32 operands that hold small whole numbers, by the int32 unit,
// which is two to four times as fast as a float one. Its sums are int32.

#ifndef NPUREF_KERNELS_GEMM_WHOLE_NUMBERS_H_
#define NPUREF_KERNELS_GEMM_WHOLE_NUMBERS_H_

#include <cstdint>
#include <optional>

#include "npuref/kernels/gemm.h"

namespace npuref {

// Its prepare steps narrow the operands to int8. It must not multiply a block
// of which LargestProduct gives nothing.
GemmKernel WholeNumberKernel();

// The largest size that a product of a prepared block can have, or nothing if
// one of its factors is not a whole number from -127 to 127.
std::optional<int32_t> LargestProduct(const GemmBlock& block);

}  // namespace npuref

#endif  // NPUREF_KERNELS_GEMM_WHOLE_NUMBERS_H_
