// Products summed in plain float64, with a bound on what that rounds off. It
// settles most sums of the exact unit where their operands have too many bits
// for that unit's own kernel to be quick.

#ifndef NPUREF_KERNELS_GEMM_FLOAT64_H_
#define NPUREF_KERNELS_GEMM_FLOAT64_H_

#include "npuref/kernels/gemm.h"

namespace npuref {

// A row of its sums is float64. The first half has the sums, and the second
// gains at least the sum of the products' sizes.
GemmKernel Float64Kernel();

}  // namespace npuref

#endif  // NPUREF_KERNELS_GEMM_FLOAT64_H_
