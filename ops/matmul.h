// MatMul and BatchMatMul as a stated arithmetic. docs/matmul.md has the units,
// and the order of the steps in each quantised form.

#ifndef NPUREF_OPS_MATMUL_H_
#define NPUREF_OPS_MATMUL_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "npuref/layout/storage.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/matmul_plan.h"
#include "npuref/ops/reduction.h"

namespace npuref {

// Each has one value, one for each row or column, or one for each group of
// them.
struct Scales {
  // For the result's columns. `scale` may be packed into uint64 with its
  // offset.
  std::optional<TensorRef> scale;
  std::optional<TensorRef> offset;
  // For the result's rows.
  std::optional<TensorRef> token_scale;
  // For the operands, and transposed when they are: of integer weights against
  // 16-bit activations, or of 8- and 4-bit floats (MX if float8_e8m0, else per
  // block).
  std::optional<TensorRef> a_scale;
  std::optional<TensorRef> b_scale;
  std::optional<TensorRef> b_offset;
  // By default 32 for MX and 128 per block. Weights in groups must state it.
  std::optional<int64_t> group_size;
};

// The scales by name, for flags and files.
struct ScaleField {
  std::string_view name;
  std::optional<TensorRef> Scales::* tensor;
};
inline constexpr ScaleField kScaleFields[] = {
    {"scale", &Scales::scale},
    {"offset", &Scales::offset},
    {"token_scale", &Scales::token_scale},
    {"a_scale", &Scales::a_scale},
    {"b_scale", &Scales::b_scale},
    {"b_offset", &Scales::b_offset}};

struct MatMulOptions {
  std::optional<TensorRef> bias;
  bool transpose_a = false;
  bool transpose_b = false;

  // "fp32", "int32", "exact", "h100" or
  // "block=16,align=25,result=23,round=trunc". By default fp32, or int32 for
  // integers.
  std::string unit;
  // "tf32" or "hf32" rounds float32 operands first, by `precision_rounding`.
  std::string precision;
  Rounding precision_rounding = Rounding::kRint;
  // Sums K in this many parts of ceil(K / split_k), added in rising order.
  int64_t split_k = 1;

  Scales scales;
  bool relu = false;

  // By default float32, or int32 for unscaled integers.
  std::optional<DataType> out_type;
  CastOptions out_cast;
  Storage out_storage;

  // Computes as the ranks of a strategy would, and puts their results together.
  std::optional<Distribution> distribution;
  // How the partials of a K cut are summed.
  Reduction reduction;
};

// A [batch..., M, K] times B [batch..., K, N], each in any format.
// Batch axes broadcast. Fails with InvalidArgument, naming the operand and the
// value, if the shapes, types or options do not fit together.
absl::StatusOr<Tensor> MatMul(const TensorRef& a, const TensorRef& b,
                              const MatMulOptions& options = {},
                              ThreadPool* pool = nullptr);

}  // namespace npuref

#endif  // NPUREF_OPS_MATMUL_H_
