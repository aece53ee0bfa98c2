#include "npuref/model/saved_ranks.h"

#include <filesystem>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "npuref/base/status.h"
#include "npuref/model/rank_files.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/io/mapped_file.h"

namespace npuref {
namespace {

using FilesByRank = std::map<int64_t, std::vector<TensorFile>>;

// R, if the file is named model-rank-R-part-P.safetensors.
std::optional<int64_t> RankOfPart(const std::string& path) {
  const std::string name = std::filesystem::path(path).filename();
  std::string_view rest = name;
  if (!absl::ConsumePrefix(&rest, "model-rank-") ||
      !rest.ends_with(".safetensors"))
    return std::nullopt;
  int64_t rank = 0;
  if (!absl::SimpleAtoi(rest.substr(0, rest.find("-part-")), &rank) || rank < 0)
    return std::nullopt;
  return rank;
}

absl::StatusOr<FilesByRank> FindSavedFiles(const std::string& folder) {
  NPUREF_ASSIGN_OR_RETURN(const std::vector<std::string> paths,
                          ListFolder(folder));
  FilesByRank files;
  bool has_rank_folders = false;
  for (const std::string& path : paths) {
    has_rank_folders |= RankInName(path).has_value();
    const std::optional<int64_t> rank = RankOfPart(path);
    if (!rank) continue;
    NPUREF_ASSIGN_OR_RETURN(TensorFile file, TensorFile::Open(path));
    files[*rank].push_back(std::move(file));
  }
  if (!has_rank_folders) return files;
  if (!files.empty())
    return Invalid(folder,
                   ": it has both model-rank-R-part-P files and rank_R "
                   "folders, and either could be the server's");
  NPUREF_ASSIGN_OR_RETURN(const RankFiles ranks, RankFiles::Open({folder}));
  for (const auto& [rank, file] : ranks.by_rank) files[rank] = {file};
  return files;
}

}  // namespace

absl::StatusOr<std::vector<SavedRank>> OpenSavedRanks(const std::string& folder,
                                                      int64_t ranks) {
  NPUREF_ASSIGN_OR_RETURN(const FilesByRank files, FindSavedFiles(folder));
  if (!files.empty() && files.rbegin()->first >= ranks) {
    return Invalid(folder, ": it has rank ", files.rbegin()->first,
                   ", but the model was packed for only ", ranks);
  }
  std::vector<SavedRank> saved(ranks);
  for (int64_t rank = 0; rank < ranks; ++rank) {
    if (!files.contains(rank)) {
      return absl::NotFoundError(
          absl::StrCat(folder, ": rank ", rank, " of ", ranks,
                       " is missing: there is no model-rank-", rank,
                       "-part-P.safetensors, and no rank_", rank, " folder"));
    }
    for (const TensorFile& file : files.at(rank)) {
      for (const ArrayInfo& info : file.arrays()) {
        const auto [other, is_new] = saved[rank].emplace(info.name, file);
        if (!is_new)
          return Within(file.path(),
                        InTensor(info.name, Invalid("it is also in ",
                                                    other->second.path())));
      }
    }
  }
  return saved;
}

}  // namespace npuref
