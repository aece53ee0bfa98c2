// An operator and its inputs, as a caller states them to a comparison.

#ifndef NPUREF_VERDICT_COMPUTATION_H_
#define NPUREF_VERDICT_COMPUTATION_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/conv2d.h"
#include "npuref/ops/matmul.h"

namespace npuref {

// How a golden comes from its inputs. Knowing that lets a comparison derive its
// tolerance, and test causes that lie in the arithmetic. It refers to the
// inputs' memory.
struct Computation {
  enum Kind : uint8_t {
    kMatMul,
    kConv2D,
    kAdd,
    // A cast or a change of format.
    kCopy,
    // Over the first axis of its one operand, as in an AllReduce.
    kSum
  };

  static Computation OfMatMul(const TensorRef& a, const TensorRef& b,
                              const MatMulOptions& options = {});
  static Computation OfConv2D(const TensorRef& x, const TensorRef& filter,
                              const Conv2DOptions& options = {});

  bool IsProduct() const { return kind == kMatMul || kind == kConv2D; }
  // Whether the result depends on how products are summed.
  bool SumsFloats() const {
    return IsProduct() && IsFloat(operands[0].layout.type());
  }

  // Fails if the operands and options do not fit together.
  absl::StatusOr<Shape> ResultShape() const;

  // The result as a row-major array. Not for kSum.
  absl::StatusOr<Tensor> Run(DataType type, ThreadPool* pool = nullptr) const;

  Kind kind;
  std::vector<TensorRef> operands;
  // Each kind has its `out_cast`, and a Conv2D its bias, unit and precision.
  MatMulOptions options;
  // A Conv2D's strides, dilations, pads and groups.
  Conv2DOptions window;
  // Of a LeakyReLU that follows a product, before the cast.
  std::optional<float> slope;
};

}  // namespace npuref

#endif  // NPUREF_VERDICT_COMPUTATION_H_
