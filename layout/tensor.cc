#include "npuref/layout/tensor.h"

#include "npuref/base/status.h"
#include "npuref/layout/program.h"

namespace npuref {

absl::StatusOr<TensorRef> TensorRef::Of(const TensorView& array) {
  NPUREF_ASSIGN_OR_RETURN(Layout layout, Layout::Make(array.type, array.shape));
  return TensorRef{std::move(layout), array.bytes()};
}

absl::Status TensorRef::Check() const {
  if (std::ssize(bytes) == layout.byte_size()) return absl::OkStatus();
  return Invalid("size is ", bytes.size(), " bytes, but ", layout.ToString(),
                 " takes ", layout.byte_size());
}

absl::StatusOr<Tensor> Tensor::Allocate(const Layout& layout) {
  NPUREF_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(layout.byte_size()));
  Program::Padding(layout).Run({}, buffer.data());
  return Tensor(layout, std::move(buffer));
}

absl::StatusOr<Tensor> Tensor::Copy(const TensorRef& src, const Layout& layout,
                                    CastOptions options, ThreadPool* pool) {
  NPUREF_RETURN_IF_ERROR(src.Check());
  NPUREF_ASSIGN_OR_RETURN(const Program program,
                          Program::Make(src.layout, layout, options));
  NPUREF_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(layout.byte_size()));
  program.Run(src.bytes, buffer.data(), pool);
  return Tensor(layout, std::move(buffer));
}

absl::Status Tensor::Paste(const TensorRef& part, const Shape& offset,
                           CastOptions options, ThreadPool* pool) {
  NPUREF_RETURN_IF_ERROR(part.Check());
  NPUREF_ASSIGN_OR_RETURN(const Layout window,
                          layout_.Slice(offset, part.layout.shape()));
  NPUREF_ASSIGN_OR_RETURN(const Program program,
                          Program::Make(part.layout, window, options));
  program.Run(part.bytes, buffer_.data(), pool);
  return absl::OkStatus();
}

std::vector<TensorRef> Refs(const std::vector<Tensor>& tensors) {
  std::vector<TensorRef> refs;
  refs.reserve(tensors.size());
  for (const Tensor& tensor : tensors) refs.push_back(tensor.ref());
  return refs;
}

absl::StatusOr<Tensor> ToPlain(const TensorRef& src, DataType type,
                               ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(const Layout plain,
                          Layout::Make(type, src.layout.shape()));
  return Tensor::Copy(src, plain, {}, pool);
}

}  // namespace npuref
