#ifndef NPUREF_GOLDEN_GOLDEN_H_
#define NPUREF_GOLDEN_GOLDEN_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"

namespace npuref {

struct GoldenOptions {
  // Writes this rank's folder alone, at the cost of its own group's work.
  std::optional<int64_t> rank;
};

// Writes the golden data of a case file into a folder, whole or not at all, and
// returns the files' names within it. An earlier golden there is replaced;
// other files stay. See docs/golden.md.
absl::StatusOr<std::vector<std::string>> WriteGolden(
    const std::string& case_path, const std::string& folder,
    const GoldenOptions& options = {}, ThreadPool* pool = nullptr);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_GOLDEN_H_
