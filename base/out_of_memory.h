// Tells want of memory from want of disk space, which has the same error code.

#ifndef NPUREF_BASE_OUT_OF_MEMORY_H_
#define NPUREF_BASE_OUT_OF_MEMORY_H_

#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/cord.h"

namespace npuref {

inline constexpr std::string_view kOutOfMemoryPayload = "npuref/out-of-memory";

inline absl::Status OutOfMemory(std::string_view message) {
  absl::Status status = absl::ResourceExhaustedError(message);
  status.SetPayload(kOutOfMemoryPayload, absl::Cord());
  return status;
}

inline bool IsOutOfMemory(const absl::Status& status) {
  return status.GetPayload(kOutOfMemoryPayload).has_value();
}

}  // namespace npuref

#endif  // NPUREF_BASE_OUT_OF_MEMORY_H_
