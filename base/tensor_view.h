// Bytes and dense arrays in memory that someone else owns.

#ifndef NPUREF_BASE_TENSOR_VIEW_H_
#define NPUREF_BASE_TENSOR_VIEW_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"

namespace npuref {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

// A dense row-major array that someone else owns. The data need not be aligned.
struct TensorView {
  DataType type;
  Shape shape;
  const std::byte* data;

  int64_t byte_size() const { return ByteSize(type, ElementCount(shape)); }
  Bytes bytes() const { return {data, static_cast<size_t>(byte_size())}; }
};

}  // namespace npuref

#endif  // NPUREF_BASE_TENSOR_VIEW_H_
