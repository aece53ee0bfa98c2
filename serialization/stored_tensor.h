// Files hold plain arrays. These functions attach a storage format to one, and
// describe such a tensor in JSON.

#ifndef NPUREF_SERIALIZATION_STORED_TENSOR_H_
#define NPUREF_SERIALIZATION_STORED_TENSOR_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "npuref/layout/tensor.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

// A tensor, and a share in the mapping or the memory that holds it.
struct SharedTensor {
  static SharedTensor Of(Tensor tensor);

  TensorRef ref;
  std::shared_ptr<const void> owner;
};

std::vector<TensorRef> Refs(const std::vector<SharedTensor>& tensors);

// Reads "FILE" or "FILE:NAME" as the storage of the layout that `make_layout`
// gives for a type and a logical shape. Here the hinted shape is the logical
// one. A blocked format needs it, because the file knows only the stored shape.
absl::StatusOr<SharedTensor> ReadTensor(
    std::string_view path, const ArrayHints& hints,
    absl::FunctionRef<absl::StatusOr<Layout>(DataType, const Shape&)>
        make_layout);

// Without a storage or a shape, the tensor is as the file describes it.
absl::StatusOr<SharedTensor> ReadTensor(std::string_view path,
                                        const ArrayHints& hints = {},
                                        const Storage& storage = {});

// An array as its file describes it: in ND, unless the file knows better.
absl::StatusOr<Layout> LayoutOf(const TensorFile& file, std::string_view name);
absl::StatusOr<SharedTensor> ReadTensor(const TensorFile& file,
                                        std::string_view name);

// Writes "FILE" or "FILE:NAME". A .npr keeps the layout too.
absl::Status WriteTensor(std::string_view path, const TensorRef& tensor,
                         std::string_view default_name = "tensor");

// The keys "format", "origin_format" and the format options.
const std::vector<std::string_view>& StorageKeys();
Storage ReadStorage(const JsonField& field);

// The keys "round" and "saturate".
CastOptions ReadCastOptions(const JsonField& field);

// The storage keys, "name", "dtype", "shape" and `more`.
std::vector<std::string_view> TensorKeys(std::vector<std::string_view> more);

// The storage keys, with "dtype", "shape", "storage_shape" and "bytes".
Json ToJson(const Layout& layout);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_STORED_TENSOR_H_
