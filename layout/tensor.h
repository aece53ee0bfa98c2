// Stored tensors: a layout with its bytes, owned or borrowed.

#ifndef NPUREF_LAYOUT_TENSOR_H_
#define NPUREF_LAYOUT_TENSOR_H_

#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/buffer.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/layout.h"

namespace npuref {

// A stored tensor, or a window of one, in memory that someone else owns.
struct TensorRef {
  // An array as a tensor in format ND.
  static absl::StatusOr<TensorRef> Of(const TensorView& array);

  // Fails with InvalidArgument unless `bytes` has the layout's byte_size().
  absl::Status Check() const;

  // The whole storage as a dense array.
  TensorView stored() const {
    return {layout.type(), layout.storage_shape(), bytes.data()};
  }

  Layout layout;
  Bytes bytes;
};

// A stored tensor that owns its memory.
class Tensor {
 public:
  // Its padding is zero, and its elements are for the caller to write.
  static absl::StatusOr<Tensor> Allocate(const Layout& layout);

  // The elements of `src` in another layout or type. Fails as Plan::Make does.
  static absl::StatusOr<Tensor> Copy(const TensorRef& src, const Layout& layout,
                                     CastOptions options = {},
                                     ThreadPool* pool = nullptr);

  // Overwrites the box that starts at `offset` with the elements of `part`.
  absl::Status Paste(const TensorRef& part, const Shape& offset,
                     CastOptions options = {}, ThreadPool* pool = nullptr);

  const Layout& layout() const { return layout_; }
  Bytes bytes() const { return buffer_.bytes(); }
  MutableBytes bytes() { return buffer_.bytes(); }
  TensorRef ref() const { return {layout_, bytes()}; }

 private:
  Tensor(Layout layout, Buffer buffer)
      : layout_(std::move(layout)), buffer_(std::move(buffer)) {}

  Layout layout_;
  Buffer buffer_;
};

std::vector<TensorRef> Refs(const std::vector<Tensor>& tensors);

// The elements of `src` as a row-major array of `type`.
absl::StatusOr<Tensor> ToPlain(const TensorRef& src, DataType type,
                               ThreadPool* pool = nullptr);

}  // namespace npuref

#endif  // NPUREF_LAYOUT_TENSOR_H_
