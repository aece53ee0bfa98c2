// Compares one part of a packed tensor with what a server has saved, which may
// be of another type or stored otherwise.

#ifndef NPUREF_MODEL_PART_COMPARISON_H_
#define NPUREF_MODEL_PART_COMPARISON_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/tensor.h"

namespace npuref {

// How to read a saved array as the packed tensor: it has the logical shape, or
// the one that the packed format stores. None if it cannot be that tensor.
std::optional<Layout> SavedLayout(const Layout& saved, const Layout& packed);

// The saved type if that is a float, since a server casts to it. A cast to an
// integer could hide any error, so otherwise one that holds both sides' values.
DataType TypeToCompareIn(DataType packed, DataType saved);

// The values of a box, rounded to `type`, as a plain tensor of whole bytes.
absl::StatusOr<Tensor> ValuesAt(const TensorRef& tensor, const Slice& place,
                                DataType type, ThreadPool* pool);

// For two results of ValuesAt, whose box starts at `corner`. Empty if they have
// the same bits, but for NaNs.
std::string DescribeDifference(const Tensor& wanted, const Tensor& found,
                               const Shape& corner);

}  // namespace npuref

#endif  // NPUREF_MODEL_PART_COMPARISON_H_
