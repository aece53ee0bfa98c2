#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>

#include "npuref/base/buffer.h"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/capi/boundary.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/tensor_writer.h"
#include "npuref/serialization/viewed_tensor.h"

namespace npuref::capi {
namespace {

absl::StatusOr<Layout> MakeLayout(const char* dtype, const int64_t* shape,
                                  size_t rank, const char* format,
                                  const char* text) {
  NPUREF_ASSIGN_OR_RETURN(const DataType type, ParseDataType(dtype));
  NPUREF_ASSIGN_OR_RETURN(const Shape extents, ShapeOf(shape, rank));
  NPUREF_ASSIGN_OR_RETURN(const JsonField options,
                          ParseOptions(text, FormatOptionKeys()));
  Storage storage = ReadStorage(options);
  NPUREF_RETURN_IF_ERROR(options.status());
  storage.format = format;
  return Layout::Make(type, extents, storage);
}

absl::StatusOr<SharedTensor> Read(const char* path, const char* text) {
  NPUREF_ASSIGN_OR_RETURN(
      const JsonField options,
      ParseOptions(text, FormatOptionKeys(
                             {"dtype", "shape", "format", "copy", "view"})));
  ArrayHints hints;
  if (const JsonField type = options["dtype"]) hints.type = type.Type();
  if (const JsonField shape = options["shape"]) hints.shape = shape.List();
  const Storage storage = ReadStorage(options);
  bool copy = false;
  options["copy"].Read(copy);
  std::optional<DataType> view;
  if (const JsonField type = options["view"]) view = type.Type();
  NPUREF_RETURN_IF_ERROR(options.status());
  const auto make_layout = [&](DataType type, const Shape& shape) {
    return Layout::Make(type, shape, storage);
  };
  NPUREF_ASSIGN_OR_RETURN(
      SharedTensor tensor,
      view ? ReadViewedTensor(path, hints, *view, make_layout)
           : ReadTensor(path, hints, storage));
  if (!copy) return tensor;
  const Bytes bytes = tensor.ref.bytes;
  NPUREF_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(std::ssize(bytes)));
  constexpr size_t kPiece = 32 << 20;
  for (size_t done = 0; done < bytes.size(); done += kPiece) {
    LeaveIfStopped();
    std::copy_n(&bytes[done], std::min(kPiece, bytes.size() - done),
                buffer.data() + done);
  }
  const auto owner = std::make_shared<const Buffer>(std::move(buffer));
  return SharedTensor{
      .ref = {.layout = tensor.ref.layout, .bytes = owner->bytes()},
      .owner = owner};
}

absl::Status Write(const char* path,
                   std::span<const npuref_named_tensor> tensors) {
  NPUREF_RETURN_IF_ERROR(ByName(tensors.data(), tensors.size()).status());
  if (tensors.size() == 1)
    return WriteTensor(path, tensors[0].tensor->shared.ref, tensors[0].name);
  std::vector<ArrayInfo> arrays;
  for (const auto& [name, tensor] : tensors) {
    const Layout& layout = tensor->shared.ref.layout;
    arrays.push_back({name, layout.type(), layout.storage_shape()});
  }
  TensorWriter writer;
  NPUREF_RETURN_IF_ERROR(writer.Open(path, std::move(arrays)));
  for (const npuref_named_tensor& named : tensors) {
    const TensorRef& ref = named.tensor->shared.ref;
    NPUREF_RETURN_IF_ERROR(
        writer.Add(ref.stored(), TensorNotes::Of(ref.layout)));
  }
  return writer.Commit();
}

}  // namespace
}  // namespace npuref::capi

namespace capi = npuref::capi;

npuref_status npuref_tensor_wrap(const char* dtype, const int64_t* shape,
                                 size_t rank, const char* format,
                                 const char* options, const void* data,
                                 size_t bytes, npuref_tensor** tensor) {
  return capi::Guarded(
      {{"dtype", dtype}, {"format", format}, {"tensor", tensor}},
      [&]() -> absl::Status {
        NPUREF_ASSIGN_OR_RETURN(
            const npuref::Layout layout,
            capi::MakeLayout(dtype, shape, rank, format, options));
        NPUREF_ASSIGN_OR_RETURN(const npuref::Bytes stored,
                                capi::BytesAt(data, bytes));
        const npuref::TensorRef ref = {layout, stored};
        NPUREF_RETURN_IF_ERROR(ref.Check());
        *tensor = capi::NewTensor({ref});
        return absl::OkStatus();
      });
}

npuref_status npuref_tensor_read(const char* path, const char* options,
                                 npuref_tensor** tensor) {
  return capi::Guarded({{"path", path}, {"tensor", tensor}}, [&] {
    const auto read = capi::Read(path, options);
    if (read.ok()) *tensor = capi::NewTensor(*read);
    return read.status();
  });
}

npuref_status npuref_tensor_write(const char* path,
                                  const npuref_named_tensor* tensors,
                                  size_t count) {
  return capi::Guarded({{"path", path}, {"tensors", tensors}},
                       [&] { return capi::Write(path, {tensors, count}); });
}

const void* npuref_tensor_data(const npuref_tensor* tensor) {
  return tensor == nullptr ? nullptr : tensor->shared.ref.bytes.data();
}

size_t npuref_tensor_bytes(const npuref_tensor* tensor) {
  return tensor == nullptr ? 0 : tensor->shared.ref.bytes.size();
}

const char* npuref_tensor_describe(const npuref_tensor* tensor) {
  if (tensor == nullptr) return nullptr;
  const npuref_status status = capi::Guarded({}, [&] {
    std::call_once(tensor->described, [&] {
      tensor->description = npuref::JsonText(ToJson(tensor->shared.ref.layout));
    });
    return absl::OkStatus();
  });
  return status == NPUREF_OK ? tensor->description.c_str() : nullptr;
}

void npuref_tensor_destroy(npuref_tensor* tensor) { delete tensor; }
