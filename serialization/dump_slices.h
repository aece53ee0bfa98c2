// FFTS+ cuts an operator into slices, and dumps each thread's to its own file.
// The header still has the whole shapes, and an attribute says which part of
// each tensor each thread has.

#ifndef NPUREF_SERIALIZATION_DUMP_SLICES_H_
#define NPUREF_SERIALIZATION_DUMP_SLICES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "npuref/base/shape.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

class ThreadSlices {
 public:
  // Of any dump. In one that is no slice, every tensor is whole.
  static absl::StatusOr<ThreadSlices> Of(const std::string& path,
                                         const Metadata& metadata);

  // The stored shape in this file of a tensor of `side`, which is "input" or
  // "output".
  absl::StatusOr<Shape> ShapeOf(std::string_view side, size_t index,
                                const Shape& whole) const;

 private:
  std::optional<JsonField> info_;
  uint64_t thread_ = 0;
};

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_DUMP_SLICES_H_
