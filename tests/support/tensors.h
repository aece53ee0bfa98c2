// Tensors as lists of real numbers, by way of the oracle's types.

#ifndef NPUREF_TESTS_SUPPORT_TENSORS_H_
#define NPUREF_TESTS_SUPPORT_TENSORS_H_

#include <functional>
#include <vector>

#include "npuref/layout/tensor.h"
#include "npuref/selftest/oracle/numbers.h"
#include "npuref/tests/support/support.h"

namespace npuref {

using Reals = std::vector<oracle::Real>;

// A plain tensor of these values, rounded to the type.
Tensor TensorOf(DataType type, const Shape& shape, const Reals& values);
Tensor TensorOf(DataType type, const Shape& shape,
                const std::function<oracle::Real()>& next);

// Of any bits for an integer type, and of sizes from 2^-reach to 2^reach for a
// float.
Tensor AnyTensor(Random& random, DataType type, const Shape& shape,
                 int reach = 3);

// The elements in logical order.
Reals RealsOf(const TensorRef& tensor);

Tensor Stored(const TensorRef& tensor, const Storage& storage);

}  // namespace npuref

#endif  // NPUREF_TESTS_SUPPORT_TENSORS_H_
