// Looks for anything but zeros in a stored tensor's padding.

#ifndef NPUREF_VERDICT_PADDING_CHECK_H_
#define NPUREF_VERDICT_PADDING_CHECK_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/tensor.h"

namespace npuref {

struct PaddingCheck {
  static absl::StatusOr<PaddingCheck> Of(const TensorRef& tensor,
                                         ThreadPool* pool);

  int64_t nonzero_elements = 0;
  std::optional<int64_t> first_nonzero_byte;
};

}  // namespace npuref

#endif  // NPUREF_VERDICT_PADDING_CHECK_H_
