// Seeded tensors whose values are a formula of their coordinates and of random
// words, as the inputs of exact sums are.

#ifndef NPUREF_GOLDEN_VALUES_FORMULA_TENSOR_H_
#define NPUREF_GOLDEN_VALUES_FORMULA_TENSOR_H_

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "npuref/base/shape.h"
#include "npuref/base/thread_pool.h"
#include "npuref/kernels/random.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/tensor.h"

namespace npuref {

// One random word for each element of a tensor. Neighbours are cheap to read.
class ElementWords {
 public:
  ElementWords(uint64_t key, const Shape& shape) : key_(key), shape_(shape) {}

  uint32_t At(const Shape& coordinate);

 private:
  const uint64_t key_;
  const Shape shape_;
  int64_t first_ = -1;
  uint32_t words_[kRandomGroup] = {};
};

// Gives a value that the tensor's type holds exactly.
using ValueFormula = std::function<double(Shape coordinate, ElementWords&)>;

// The part at `offset` of a whole tensor of shape `whole`.
absl::StatusOr<Tensor> FormulaTensor(const Layout& layout,
                                     const ValueFormula& formula, uint64_t key,
                                     const Shape& whole, const Shape& offset,
                                     ThreadPool* pool);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_VALUES_FORMULA_TENSOR_H_
