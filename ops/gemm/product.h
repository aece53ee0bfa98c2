// Runs a contraction over threads.
//
// The result is cut into tiles, each of which one thread finishes alone. For a
// tile, it packs a slab of A and then each cache-sized block of B, by layout
// plans, and hands them to the unit's kernel. A last plan casts the sums into
// the output's format.

#ifndef NPUREF_OPS_GEMM_PRODUCT_H_
#define NPUREF_OPS_GEMM_PRODUCT_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/gemm/contraction.h"

namespace npuref {

// All threads' scratch together stays under this.
inline constexpr int64_t kMaxScratchBytes = 60 << 20;

// `out` has the shape of the contraction's box, and may be a window. Its
// padding is left alone. `out_data` is aligned as a Buffer is.
absl::Status RunProduct(const Contraction& contraction, const Layout& out,
                        std::byte* out_data, ThreadPool* pool);

// The same into a new tensor, in the contraction's OutputLayout.
absl::StatusOr<Tensor> RunProduct(const Contraction& contraction,
                                  ThreadPool* pool);

// Applies only the epilogue and the cast, to `sums` that ranks have reduced.
absl::Status FinishSums(const Contraction& contraction, const TensorRef& sums,
                        const Layout& out, std::byte* out_data,
                        ThreadPool* pool);

}  // namespace npuref

#endif  // NPUREF_OPS_GEMM_PRODUCT_H_
