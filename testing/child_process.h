// Runs a kernel in a process of its own, and leaves none behind.
//
// A keeper process stands between the caller and the kernel. When the kernel
// ends, or the caller gives up or dies, the keeper ends every process that the
// kernel has started.

#ifndef NPUREF_TESTING_CHILD_PROCESS_H_
#define NPUREF_TESTING_CHILD_PROCESS_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace npuref {

// Calls `body` in a forked process, whose exit status is what that returns.
// Fails, saying how it ended, unless that is 0: with DeadlineExceeded after
// `seconds`, and otherwise with Aborted. Cancelled means that no process could
// be started.
absl::Status RunInChild(absl::FunctionRef<int()> body, double seconds);

}  // namespace npuref

#endif  // NPUREF_TESTING_CHILD_PROCESS_H_
