// Compares tensors that describe themselves: two files, or two runs' dumps.

#ifndef NPUREF_GOLDEN_DUMP_FOLDERS_H_
#define NPUREF_GOLDEN_DUMP_FOLDERS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"
#include "npuref/golden/compare.h"
#include "npuref/layout/tensor.h"
#include "npuref/verdict/comparison.h"

namespace npuref {

// Compares the tensors of two runs, each a folder of dumps or .npy files, in
// the order in which the first ran its operators. Formats and types may differ.
// Two files of several tensors are compared by name.
absl::StatusOr<std::vector<Comparison>> CompareDumpFolders(
    const std::string& golden, const std::string& actual,
    const CompareOptions& options, ThreadPool* pool);

// Compares two tensors that their files describe. If those differ in format or
// type, the golden is first stored as the other is.
absl::StatusOr<Comparison> CompareDescribed(const TensorRef& golden,
                                            const TensorRef& actual,
                                            const CompareOptions& options,
                                            ThreadPool* pool);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_DUMP_FOLDERS_H_
