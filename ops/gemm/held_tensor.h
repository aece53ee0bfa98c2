// Plain copies of operands, made only where they are needed.
//
// A TensorRef without bytes stands for a tensor of which only the layout is
// known. It passes through these functions, so the code that builds a
// contraction can also check a call before any data exists.

#ifndef NPUREF_OPS_GEMM_HELD_TENSOR_H_
#define NPUREF_OPS_GEMM_HELD_TENSOR_H_

#include <memory>

#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/tensor.h"

namespace npuref {

inline bool HasData(const TensorRef& tensor) {
  return !tensor.bytes.empty() || tensor.layout.byte_size() == 0;
}

// It refers to the memory of its source, unless it has an owner.
struct HeldTensor {
  // As a row-major array of `type`.
  static absl::StatusOr<HeldTensor> Plain(const TensorRef& source,
                                          DataType type,
                                          ThreadPool* pool = nullptr);
  // The same elements in the same order, as a row-major array of another shape.
  static absl::StatusOr<HeldTensor> Reshaped(const TensorRef& source,
                                             const Shape& shape);
  // The same, and never in the source's memory.
  static absl::StatusOr<HeldTensor> Copied(const TensorRef& source,
                                           DataType type, const Shape& shape);

  // Plain and Copied give memory that is aligned for this.
  template <typename T>
  const T* as() const {
    return reinterpret_cast<const T*>(ref.bytes.data());
  }

  TensorRef ref;
  std::shared_ptr<const Tensor> owner;
};

}  // namespace npuref

#endif  // NPUREF_OPS_GEMM_HELD_TENSOR_H_
