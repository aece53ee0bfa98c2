// The parts of .npy that .npz shares.

#ifndef NPUREF_SERIALIZATION_NPY_H_
#define NPUREF_SERIALIZATION_NPY_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/buffer.h"
#include "npuref/base/tensor_view.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

struct NpyData {
  size_t offset;
  // As in a Payload.
  std::function<absl::StatusOr<Buffer>(Bytes)> decode;
};

// Fills in the type and shape from `file`, the start of a .npy of `size` bytes.
absl::StatusOr<NpyData> ReadNpyHeader(Bytes file, uint64_t size,
                                      const ArrayHints& hints, ArrayInfo& info);

std::string NpyHeader(const ArrayInfo& info);

// Calls write() with the pieces of what follows the header.
absl::Status WriteNpyData(const ArrayInfo& info, Bytes data,
                          absl::FunctionRef<absl::Status(Bytes)> write);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_NPY_H_
