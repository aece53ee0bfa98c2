// One operand of a sum of products: a batch of stored matrices, or the patches
// of a convolution. The kernel, the verdict and the diagnosis all read it
// through a FactorReader, so they agree on every value and on the order of k.

#ifndef NPUREF_OPS_GEMM_FACTORS_H_
#define NPUREF_OPS_GEMM_FACTORS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/gemm/block_mover.h"
#include "npuref/ops/gemm/blockwise_values.h"
#include "npuref/ops/gemm/conv_geometry.h"
#include "npuref/ops/gemm/operand_steps.h"

namespace npuref {

struct Factors {
  // Takes over a tensor whose bytes are matrices of this shape and storage.
  static absl::StatusOr<Factors> Owning(Tensor tensor, const Shape& shape,
                                        const Storage& storage = {});

  // As they are stored.
  DataType type() const;
  // Whether the matrices are stored with their last two axes exchanged.
  bool IsTransposed() const;
  // Whether this k only fills up a convolution's last block of channels.
  bool IsPadding(int64_t k) const;

  // Only A can be patches.
  std::variant<TensorRef, Patches> source;
  OperandSteps steps;
  // The sum over each block of K is multiplied by the product of both operands'
  // block scales before it is added. A FactorReader does not apply it.
  std::optional<BlockwiseValues> block_scale;
  // Keeps matrices alive that are not the caller's own tensor.
  std::shared_ptr<const Tensor> owner;
};

// Reads rectangles of factors, with their steps applied. It is for one thread,
// which holds a DefaultFloatMode. The factors must outlive it.
class FactorReader {
 public:
  // `type` is float32, or int8 for integers without steps. The blocks are dense
  // rows, or with `panel`, panels of so many columns.
  FactorReader(const Factors& factors, DataType type, int64_t panel = 0);

  // `batch` may be an index into axes that the factors' own broadcast to.
  absl::Status Read(const Shape& batch, const Rect& rect, std::byte* block);

 private:
  void ReadPatches(const Patches& patches, const Shape& batch, const Rect& rect,
                   std::byte* block);

  const Factors& factors_;
  const DataType type_;
  const int64_t panel_;
  std::optional<BlockMover> mover_;
  // Scratch for one row of a step's values, and for patches before a cast.
  std::vector<float> row_;
  std::vector<std::byte> packed_;
};

}  // namespace npuref

#endif  // NPUREF_OPS_GEMM_FACTORS_H_
