// What a MatMul's options say about its bias and about the steps after the sum:
// the result's scales, the ReLU, the offset and the output type.

#ifndef NPUREF_OPS_MATMUL_EPILOGUE_H_
#define NPUREF_OPS_MATMUL_EPILOGUE_H_

#include "absl/status/status.h"
#include "npuref/ops/gemm/contraction.h"
#include "npuref/ops/matmul.h"
#include "npuref/ops/matmul_problem.h"

namespace npuref {

// Fills in the start, the epilogue and the output of a contraction whose box
// and sum type are set.
absl::Status SetStartAndEpilogue(const MatMulOptions& options,
                                 const ProductDetails& details,
                                 Contraction& contraction);

// Where the options name none. It reads no tensor's data.
DataType DefaultOutputType(DataType a_type, const MatMulOptions& options);

}  // namespace npuref

#endif  // NPUREF_OPS_MATMUL_EPILOGUE_H_
