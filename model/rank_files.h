// Finds the files of a model's ranks.

#ifndef NPUREF_MODEL_RANK_FILES_H_
#define NPUREF_MODEL_RANK_FILES_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

inline constexpr char kStrategyFile[] = "strategy.json";
// A pack by recipe has these in its place, the second if it drops any tensor.
inline constexpr char kPackRecordFile[] = "packing.json";
inline constexpr char kDroppedFile[] = "dropped.npr";
inline constexpr std::string_view kPackKinds[] = {"npr", "ckpt", "safetensors"};

// Such as "rank_3/model.npr".
std::string RankFileName(int64_t rank, std::string_view kind);

// R, if the last part of the path is rank_R with any extension.
std::optional<int64_t> RankInName(const std::string& path);

struct RankFiles {
  // Each input is a file, a rank_R folder, or a folder of either. One file
  // alone is a whole model, unless it knows better.
  static absl::StatusOr<RankFiles> Open(const std::vector<std::string>& inputs);

  // Fails, and lists them, if any of so many ranks is missing.
  absl::Status CheckComplete(int64_t ranks) const;

  std::map<int64_t, TensorFile> by_rank;
  // False for one file that was taken as a whole model.
  bool are_named_as_ranks = false;
  // Beside the ranks' folders, where there is one.
  std::string strategy_path;
  std::string record_path;
  // The inputs, for messages.
  std::string place;
};

// Fails unless two .npr files of ranks come from one source and the same
// options.
absl::Status CheckSameRun(const TensorFile& one, const TensorFile& other);

}  // namespace npuref

#endif  // NPUREF_MODEL_RANK_FILES_H_
