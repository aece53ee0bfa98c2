#include "npuref/golden/values/formula_tensor.h"

#include <algorithm>
#include <cstddef>

#include "npuref/base/data_type.h"
#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/kernels/cast.h"

namespace npuref {

uint32_t ElementWords::At(const Shape& coordinate) {
  const int64_t index = Ravel(coordinate, shape_);
  if (const int64_t first = index - index % kRandomGroup; first != first_) {
    RandomWords(key_, first, kRandomGroup, words_);
    first_ = first;
  }
  return words_[index - first_];
}

absl::StatusOr<Tensor> FormulaTensor(const Layout& layout,
                                     const ValueFormula& formula, uint64_t key,
                                     const Shape& whole, const Shape& offset,
                                     ThreadPool* pool) {
  const Shape& shape = layout.shape();
  // A 4-bit type is held in a wider one until it is laid out.
  const DataType held =
      Bits(layout.type()) == 4 ? DataType::kFloat16 : layout.type();
  NPUREF_ASSIGN_OR_RETURN(const Layout plain_layout, Layout::Make(held, shape));
  NPUREF_ASSIGN_OR_RETURN(Tensor plain, Tensor::Allocate(plain_layout));
  constexpr int64_t kTask = 4096;
  const int64_t count = ElementCount(shape);
  ParallelFor(pool, CeilDiv(count, kTask), [&](int64_t task, int /*worker*/) {
    const DefaultFloatMode float_mode;
    const int64_t first = task * kTask;
    const int64_t size = std::min(kTask, count - first);
    ElementWords words(key, whole);
    Shape at = Unravel(first, shape);
    for (int axis = 0; axis < at.size(); ++axis) at[axis] += offset[axis];
    double values[kTask];
    for (int64_t i = 0; i < size; ++i) {
      values[i] = formula(at, words);
      for (int axis = at.size() - 1; axis >= 0; --axis) {
        if (++at[axis] < offset[axis] + shape[axis]) break;
        at[axis] = offset[axis];
      }
    }
    CastElements({DataType::kFloat64, held},
                 reinterpret_cast<std::byte*>(values), size,
                 plain.bytes().data() + ByteSize(held, first));
  });
  if (held == layout.type() && layout.storage() == plain_layout.storage())
    return plain;
  return Tensor::Copy(plain.ref(), layout, {}, pool);
}

}  // namespace npuref
