// Values for padding and for output buffers that make a kernel's misuse of them
// show.

#ifndef NPUREF_GOLDEN_VALUES_POISON_H_
#define NPUREF_GOLDEN_VALUES_POISON_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/tensor.h"

namespace npuref {

// Values that make a kernel fail if it reads padding or skips a tile.
struct Poison {
  // Takes "nan", which is a pattern for the types without one, or a byte such
  // as "0x5B".
  static absl::StatusOr<Poison> Parse(std::string_view text);

  // A copy with its padding filled. None if it has no padding, or if the
  // format's zeros take part in the sums, as those of a grouped filter do.
  absl::StatusOr<std::optional<Tensor>> InPadding(const TensorRef& input) const;

  // What to fill an output's buffer with before the kernel runs.
  static absl::StatusOr<Tensor> Prefill(const Layout& output);

  std::optional<uint8_t> byte;
};

}  // namespace npuref

#endif  // NPUREF_GOLDEN_VALUES_POISON_H_
