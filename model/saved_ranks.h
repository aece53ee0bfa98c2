// The weights that a server has saved, by rank and by name.

#ifndef NPUREF_MODEL_SAVED_RANKS_H_
#define NPUREF_MODEL_SAVED_RANKS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

// For each name, the file that has that tensor.
using SavedRank = std::map<std::string, TensorFile>;

// Takes a folder of vLLM's model-rank-R-part-P.safetensors, or one of rank_R
// folders. Fails, and names the rank, unless it has just so many ranks.
absl::StatusOr<std::vector<SavedRank>> OpenSavedRanks(const std::string& folder,
                                                      int64_t ranks);

}  // namespace npuref

#endif  // NPUREF_MODEL_SAVED_RANKS_H_
