// Seeded values other than the plain uniform ones: distributions, and sets of
// edge values. docs/golden.md defines each.

#ifndef NPUREF_GOLDEN_VALUES_DISTRIBUTIONS_H_
#define NPUREF_GOLDEN_VALUES_DISTRIBUTIONS_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "npuref/base/shape.h"
#include "npuref/base/thread_pool.h"
#include "npuref/golden/values/random_tensor.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/tensor.h"

namespace npuref {

enum class ValueKind : uint8_t {
  kUniform,
  kReal,
  kNormal,
  kLaplace,
  kBeta,
  kTriangular,
  kRelu,
  kSigmoid,
  kTanh,
  kSoftmax,
  kSubnormal,
  kSpecial,
  kPaired,
  kCancelling,
  kTileEdges,
  kTracerRows,
  kTracerColumns
};

absl::StatusOr<ValueKind> ParseValueKind(std::string_view text);

// A value depends on these, the type and its logical index alone.
struct Draw {
  ValueKind kind;
  uint64_t key;
  std::optional<Range> range;
  // Of the whole tensor.
  Shape shape;
};

// The part at `offset` of the whole tensor.
absl::StatusOr<Tensor> DrawnTensor(const Layout& layout, const Draw& draw,
                                   const Shape& offset, ThreadPool* pool);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_VALUES_DISTRIBUTIONS_H_
