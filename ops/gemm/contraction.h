// A contraction is one box of an output, described as sums of products:
//
//   y = cast(epilogue(start + the sum over k of a[k] * b[k]))
//
// MatMul, Conv2D, their gradients and their ranks' partial sums all become one.
// The kernel runs it, the verdict derives its limits from it, and the diagnosis
// reads its terms, so none of the three knows an operator's name.

#ifndef NPUREF_OPS_GEMM_CONTRACTION_H_
#define NPUREF_OPS_GEMM_CONTRACTION_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/kernels/gemm.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/sharding.h"
#include "npuref/ops/gemm/blockwise_values.h"
#include "npuref/ops/gemm/epilogue.h"
#include "npuref/ops/gemm/factors.h"

namespace npuref {

// The places where K is cut.
struct CutsOfK {
  // Each rank sums its part in this many pieces, added in rising order.
  int64_t split_k = 1;
  // The k that share the operands' block scales, or 0 without any.
  int64_t scale_block = 0;
  // Equal parts of K, each summed by another rank. RunProduct sums straight
  // through them: a caller that wants the ranks' own bits runs each Partial.
  int64_t ranks = 1;
  // How many times each rank's partial sum enters the reduction.
  int64_t repeats = 1;
  // The type in which partial sums are reduced, if it is not their own.
  std::optional<DataType> reduction_type;
};

// How a convolution's output is seen as matrices: a row for each pixel, and a
// matrix for each group of channels.
struct PixelRows {
  // The output's axes, with the channels last.
  Shape axes;
  // Its extents along them.
  Shape extents;
};

// It refers to its operands' memory.
struct Contraction {
  int64_t depth() const { return k_end - k_begin; }
  // The same without the k that only fill up a block of channels.
  int64_t ProductCount() const;
  bool SumsFloats() const { return IsFloat(sum_type); }
  // Whether correct devices may differ in the output's bits.
  bool MayRound() const { return SumsFloats() || epilogue.NeedsFloat32(); }

  // The same sums for a part of the matrices.
  Contraction Restricted(const Slice& part) const;
  // One rank's sums over its part of K, before the epilogue and the cast. The
  // first part has the start.
  Contraction Partial(int64_t rank) const;

  // That of the output tensor, which for a convolution is not the box's.
  Shape OutputShape() const;

  // Two views of the same dense memory: as the matrices of `box`, and as the
  // output tensor. They differ only for a convolution.
  absl::StatusOr<Layout> MatricesLayout(DataType type) const;
  absl::StatusOr<Layout> OutputLayout(DataType type) const;

  // Where an element of the output tensor lies among the matrices, and back.
  Shape PlaceOf(const Shape& coordinate) const;
  Shape CoordinateOf(const Shape& place) const;

  Factors a;  // [batch..., M, K]
  Factors b;  // [batch..., K, N]
  // The part of [batch..., M, N] that is computed. Batch axes broadcast.
  Slice box;
  // The k that are summed.
  int64_t k_begin = 0;
  int64_t k_end = 0;
  Arithmetic arithmetic;
  // Of partial sums: int32 or float32.
  DataType sum_type = DataType::kFloat32;
  // A bias that the sum starts from, of `sum_type`.
  std::optional<BlockwiseValues> start;
  CutsOfK cuts;
  Epilogue epilogue;
  DataType out_type = DataType::kFloat32;
  CastOptions out_cast;
  std::optional<PixelRows> pixels;
};

}  // namespace npuref

#endif  // NPUREF_OPS_GEMM_CONTRACTION_H_
