// Seeded uniform values, the same on every machine and in every format.

#ifndef NPUREF_GOLDEN_VALUES_RANDOM_TENSOR_H_
#define NPUREF_GOLDEN_VALUES_RANDOM_TENSOR_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "npuref/layout/tensor.h"

namespace npuref {

// Manifests name it. A change to any byte that it gives needs a new version,
// beside this one.
inline constexpr std::string_view kGenerator = "philox4x32-10/1";

struct Range {
  double low;
  double high;
};

// The key of the random words of one tensor.
uint64_t StreamKey(uint64_t seed, std::string_view name);

// Uniform values. Each depends only on the key, its logical index, the range
// and the type: docs/golden.md has the formula. Floats default to [-1, 1], and
// integers to all that both their type and 32 bits hold. With `whole`, the
// tensor is the part at `offset` of one of that shape.
absl::StatusOr<Tensor> RandomTensor(const Layout& layout, uint64_t key,
                                    std::optional<Range> range,
                                    ThreadPool* pool,
                                    const std::optional<Shape>& whole = {},
                                    const Shape& offset = {});

}  // namespace npuref

#endif  // NPUREF_GOLDEN_VALUES_RANDOM_TENSOR_H_
