#include "npuref/model/earlier_pack.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "npuref/base/status.h"
#include "npuref/model/pack_record.h"
#include "npuref/model/rank_files.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/sources.h"

namespace npuref {
namespace {

// By kind, the ranks that have a file of it under the name that we give.
using RanksByKind = std::map<std::string_view, std::vector<int64_t>>;

absl::StatusOr<RanksByKind> FindRankFiles(const OutputFolder& folder) {
  NPUREF_ASSIGN_OR_RETURN(const std::vector<std::string> members,
                          ListFolder(folder.PathOf("")));
  RanksByKind found;
  for (const std::string& member : members) {
    const std::optional<int64_t> rank = RankInName(member);
    for (const std::string_view kind : kPackKinds) {
      if (rank && IsFile(folder.PathOf(RankFileName(*rank, kind))))
        found[kind].push_back(*rank);
    }
  }
  return found;
}

// Whether the file of that name is ours, and not a user's own.
bool HasPackRecord(const OutputFolder& folder) {
  const ReadingOldOutput no_source;
  const absl::StatusOr<SharedBytes> text =
      MapFile(folder.PathOf(kPackRecordFile));
  return text.ok() && AsText(text->bytes).starts_with(kPackRecordOpening);
}

// A pack has files of one kind, beside its strategy or its record. Only a .npr
// can say that it is ours, so another kind counts only if there is no doubt.
std::string_view KindOfEarlierPack(const RanksByKind& found,
                                   const NewPack& pack,
                                   const OutputFolder& folder) {
  if (!IsFile(folder.PathOf(kStrategyFile)) && !HasPackRecord(folder))
    return "";
  if (found.contains("npr")) return "npr";
  if (found.size() == 1) return found.begin()->first;
  return found.contains(pack.kind) ? pack.kind : "";
}

// A damaged one is taken to be.
bool IsRankOfAPack(const std::string& path) {
  if (!path.ends_with(".npr")) return true;
  const ReadingOldOutput no_source;
  const absl::StatusOr<TensorFile> file = TensorFile::Open(path);
  return !file.ok() || file->notes().rank.has_value();
}

// The kind of which the folder's files are just those of the source, if any.
std::string_view KindOfSource(const RanksByKind& found, const Model& source,
                              const OutputFolder& folder) {
  std::set<std::optional<FileId>> read;
  for (const TensorFile& file : source.files)
    read.insert(IdOfFile(file.path()));
  for (const auto& [kind, ranks] : found) {
    std::set<std::optional<FileId>> there;
    for (const int64_t rank : ranks)
      there.insert(IdOfFile(folder.PathOf(RankFileName(rank, kind))));
    if (there == read) return kind;
  }
  return "";
}

// Takes over what the earlier pack left beside its ranks.
void RetireFilesBeside(bool is_in_place, OutputFolder& folder) {
  if (!HasPackRecord(folder)) {
    AllowReplacing(folder.PathOf(kStrategyFile));
    return folder.Retire(kStrategyFile);
  }
  for (const char* name : {kPackRecordFile, kDroppedFile}) {
    if (is_in_place) AllowReplacing(folder.PathOf(name));
    folder.Retire(name);
  }
}

}  // namespace

absl::Status TakeOverEarlierPack(const NewPack& pack, OutputFolder& folder) {
  NPUREF_ASSIGN_OR_RETURN(RanksByKind found, FindRankFiles(folder));
  const std::string_view source_kind = KindOfSource(found, pack.source, folder);
  const std::string_view kind = source_kind == pack.kind
                                    ? source_kind
                                    : KindOfEarlierPack(found, pack, folder);
  if (kind.empty()) return absl::OkStatus();
  const bool is_in_place = source_kind == kind;
  if (is_in_place && pack.written.size() != pack.ranks) {
    return Invalid(folder.PathOf(""),
                   ": writing only some ranks in place would destroy the "
                   "model: write them to another folder");
  }
  RetireFilesBeside(is_in_place, folder);
  for (const int64_t rank : found[kind]) {
    const std::string name = RankFileName(rank, kind);
    const std::string path = folder.PathOf(name);
    const bool is_written =
        rank >= pack.written.begin && rank < pack.written.end;
    // Another process may have written the others, or be about to.
    if (!is_written && rank < pack.ranks) continue;
    if (is_in_place) AllowReplacing(path);
    if (IsSource(path))
      return Invalid(path,
                     ": it is an input of this job, and would be replaced: "
                     "choose another folder");
    if (is_in_place || IsRankOfAPack(path)) folder.Retire(name);
  }
  return absl::OkStatus();
}

}  // namespace npuref
