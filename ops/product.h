// Runs a MatMul, or a piece of one, over threads.
//
// The result is cut into tiles, each of which one thread finishes alone. For a
// tile, it packs a slab of A and then each cache-sized block of B, by layout
// plans, and hands them to the unit's kernel. A last plan casts the sums into
// the output's format.

#ifndef NPUREF_OPS_PRODUCT_H_
#define NPUREF_OPS_PRODUCT_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "npuref/layout/sharding.h"
#include "npuref/ops/matmul_problem.h"

namespace npuref {

// All threads' scratch together stays under this.
inline constexpr int64_t kMaxScratchBytes = 60 << 20;

// A box of the result.
struct Piece {
  Slice slice;
  // Only one of `k_parts` equal parts of K is summed. If there are several, the
  // bias enters the first, and the sums are written without epilogue or cast.
  int64_t k_part = 0;
  int64_t k_parts = 1;
  // If not null, the finished sums, which only need the epilogue and the cast.
  const TensorRef* sums = nullptr;
};

// `out` has the slice's shape, and may be a window. Its padding is left alone.
// `out_data` is aligned as a Buffer is.
absl::Status RunProduct(const MatMulProblem& problem, const Piece& piece,
                        const Layout& out, std::byte* out_data,
                        ThreadPool* pool);

}  // namespace npuref

#endif  // NPUREF_OPS_PRODUCT_H_
