// Reads a tensor's bytes as another type. Checkpoints keep 4-bit weights in
// int32 words, and MX scales in uint8, for want of a type of their own.

#ifndef NPUREF_SERIALIZATION_VIEWED_TENSOR_H_
#define NPUREF_SERIALIZATION_VIEWED_TENSOR_H_

#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/layout/layout.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

// The shape of an array's bytes as type `view`: its last axis grows or shrinks
// to fit. Fails if a row is no whole number of such elements.
absl::StatusOr<Shape> ViewedShape(DataType type, Shape shape, DataType view);

// As ReadTensor, with the array's bytes taken as type `view`. With a hinted
// shape they are read as a .bin is, whatever the array's own shape.
absl::StatusOr<SharedTensor> ReadViewedTensor(
    std::string_view path, const ArrayHints& hints, DataType view,
    absl::FunctionRef<absl::StatusOr<Layout>(DataType, const Shape&)>
        make_layout);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_VIEWED_TENSOR_H_
