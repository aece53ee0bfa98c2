#include "npuref/model/rank_files.h"

#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "npuref/base/status.h"
#include "npuref/layout/sharding.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_kinds.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/journal.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/strategy/strategy_file.h"

namespace npuref {
namespace {

namespace fs = std::filesystem;

bool HoldsWeights(const std::string& path) {
  const FileKind* kind = KindOfExtension(path);
  return kind != nullptr && kind->holds_several && !IsStrategyFile(path);
}

absl::StatusOr<std::string> OnlyWeights(const std::string& folder) {
  NPUREF_ASSIGN_OR_RETURN(const std::vector<std::string> members,
                          ListFolder(folder));
  std::vector<std::string> files;
  for (const std::string& member : members) {
    if (member.ends_with(".index.json") || IsUnifiedIndex(member) ||
        member.ends_with("/model.npr"))
      return member;
    if (HoldsWeights(member)) files.push_back(member);
  }
  if (files.size() == 1) return files[0];
  if (files.empty())
    return Invalid(folder, ": it has no rank_R folder, and no file of weights");
  return Invalid(folder, ": it has several files of weights, such as ",
                 files[0], " and ", files[1], "; name the ones meant");
}

// The files of weights that one input stands for.
absl::StatusOr<std::vector<std::string>> Expand(const std::string& input) {
  NPUREF_RETURN_IF_ERROR(SettleFolder(input));
  if (!IsFolder(input)) return std::vector{input};
  NPUREF_ASSIGN_OR_RETURN(std::vector<std::string> paths, ListFolder(input));
  std::erase_if(paths, [](const std::string& path) {
    if (!RankInName(path)) return true;
    if (!IsFolder(path)) return !HoldsWeights(path);
    // One that is a link stays behind when a model goes to fewer ranks.
    const absl::StatusOr<std::vector<std::string>> members = ListFolder(path);
    return members.ok() && members->empty();
  });
  if (paths.empty()) paths = {input};
  for (std::string& path : paths) {
    if (!IsFolder(path)) continue;
    NPUREF_ASSIGN_OR_RETURN(path, OnlyWeights(path));
  }
  return paths;
}

// `folder` holds the ranks' own folders or files.
void FindFilesBeside(const fs::path& folder, RankFiles& files) {
  if (files.strategy_path.empty() && IsStrategyFile(folder / kStrategyFile))
    files.strategy_path = folder / kStrategyFile;
  if (files.record_path.empty() && IsFile(folder / kPackRecordFile))
    files.record_path = folder / kPackRecordFile;
}

}  // namespace

std::string RankFileName(int64_t rank, std::string_view kind) {
  return absl::StrCat("rank_", rank, "/model.", kind);
}

std::optional<int64_t> RankInName(const std::string& path) {
  const std::string stem = Stem(path);
  std::string_view digits = stem;
  int64_t rank = 0;
  if (!absl::ConsumePrefix(&digits, "rank_") ||
      !absl::SimpleAtoi(digits, &rank) || rank < 0 || rank >= kMaxDevices)
    return std::nullopt;
  return rank;
}

absl::StatusOr<RankFiles> RankFiles::Open(
    const std::vector<std::string>& inputs) {
  RankFiles files = {.place = absl::StrJoin(inputs, ", ")};
  if (inputs.empty()) return Invalid("no model was given");
  const bool alone = inputs.size() == 1 && !IsFolder(inputs[0]);
  for (const std::string& input : inputs) {
    NPUREF_ASSIGN_OR_RETURN(const std::vector<std::string> paths,
                            Expand(input));
    for (const std::string& path : paths) {
      NPUREF_ASSIGN_OR_RETURN(const TensorFile file, TensorFile::Open(path));
      const fs::path parent = fs::path(path).parent_path();
      std::optional<int64_t> rank =
          RankInName(path) ? RankInName(path) : RankInName(parent);
      if (rank && (!alone || file.notes().rank))
        FindFilesBeside(RankInName(path) ? parent : parent.parent_path(),
                        files);
      files.are_named_as_ranks |= rank && !alone;
      if (alone || (!rank && inputs.size() == 1)) rank = 0;
      if (file.notes().rank) rank = file.notes().rank->rank;
      if (!rank)
        return Invalid(path,
                       ": neither it nor its folder is named rank_R, so its "
                       "rank is unknown");
      const auto [entry, added] = files.by_rank.emplace(*rank, file);
      if (!added)
        return Invalid(path, ": it is rank ", *rank, ", and so is ",
                       entry->second.path());
    }
  }
  return files;
}

absl::Status RankFiles::CheckComplete(int64_t ranks) const {
  if (const auto& [last, file] = *by_rank.rbegin(); last >= ranks)
    return Invalid(file.path(), ": it is rank ", last,
                   ", but the model was cut for ", ranks);
  std::vector<std::string> gaps;
  int64_t next = 0;
  const auto gap_before = [&](int64_t rank) {
    if (rank == next + 1) gaps.push_back(absl::StrCat(next));
    if (rank > next + 1)
      gaps.push_back(
          absl::StrCat(next, rank == next + 2 ? ", " : " to ", rank - 1));
    next = rank + 1;
  };
  for (const auto& [rank, file] : by_rank) gap_before(rank);
  gap_before(ranks);
  if (gaps.empty()) return absl::OkStatus();
  return absl::NotFoundError(
      absl::StrCat(place, ": of ", ranks,
                   " ranks, these are missing: ", absl::StrJoin(gaps, ", ")));
}

absl::Status CheckSameRun(const TensorFile& one, const TensorFile& other) {
  if (one.notes().rank->run == other.notes().rank->run) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat(one.path(), " and ", other.path(),
                   " are of different runs: they were packed from other "
                   "sources, or with other options"));
}

}  // namespace npuref
