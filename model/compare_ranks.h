// Compares a packed model with the weights that a server has saved, and says
// which rank, tensor and part differ. See docs/recipes.md.

#ifndef NPUREF_MODEL_COMPARE_RANKS_H_
#define NPUREF_MODEL_COMPARE_RANKS_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/progress.h"
#include "npuref/base/thread_pool.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

struct RankDifference {
  // What one rank should have of one of the checkpoint's tensors.
  struct Part {
    int64_t rank;
    std::string source;
  };

  int64_t rank;
  std::string tensor;
  // The checkpoint's tensor. None if the rank lacks the whole tensor, or has it
  // in another shape.
  std::optional<std::string> source;
  // Another part of that tensor, which the server has in this one's place.
  std::optional<Part> holds;
  // Such as "3 of 4096 values differ, the first at [2, 7]".
  std::string detail;
};

struct RankComparison {
  bool passed() const { return differences.empty(); }
  Json ToJson() const;
  std::string Text() const;

  int64_t ranks = 0;
  // The names that were expected, without aliases.
  int64_t tensors = 0;
  // By rank, and then in the model's order.
  std::vector<RankDifference> differences;
  // Tensors that only the server has. They fail nothing.
  std::set<std::string> only_saved;
  Warnings warnings;
};

// Whether `pack` wrote it.
bool IsPackedFolder(const std::string& path);

// Values must be equal once those of `packed` are cast to the saved type. Any
// NaN matches any other.
absl::StatusOr<RankComparison> CompareRanks(const std::string& packed,
                                            const std::string& saved,
                                            const Progress& progress = {},
                                            ThreadPool* pool = nullptr);

}  // namespace npuref

#endif  // NPUREF_MODEL_COMPARE_RANKS_H_
