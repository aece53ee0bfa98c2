#include "npuref/serialization/io/output_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ranges>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/sources.h"

namespace npuref {
namespace {

namespace fs = std::filesystem;

bool HaveSameBytes(const std::string& one, const std::string& other) {
  const ReadingOldOutput no_sources;
  const absl::StatusOr<SharedBytes> first = MapFile(one);
  const absl::StatusOr<SharedBytes> second = MapFile(other);
  return first.ok() && second.ok() &&
         AsText(first->bytes) == AsText(second->bytes);
}

int OpenFolder(const fs::path& path) {
  return open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

}  // namespace

OutputFolder::~OutputFolder() {
  for (const auto& [disk, stage] : stages_) {
    std::error_code ignored;
    if (!has_unfinished_changes_) fs::remove_all(root_ / stage, ignored);
  }
  for (const fs::path& folder : std::views::reverse(created_))
    rmdir(folder.c_str());
  for (const int lock : {stage_lock_, lock_}) {
    if (lock >= 0) close(lock);
  }
}

absl::Status OutputFolder::MakeFolders(const fs::path& path) {
  if (path.empty() || IsFolder(path)) return absl::OkStatus();
  NPUREF_RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  if (mkdir(path.c_str(), 0777) == 0) {
    created_.push_back(path);
    return absl::OkStatus();
  }
  const int error = errno == EEXIST ? ENOTDIR : errno;
  return IsFolder(path) ? absl::OkStatus() : CannotWrite(path, error);
}

// Holding the lock, we know that what is in it was left by a killed run.
absl::Status OutputFolder::MakeEmptyStage(const fs::path& stage) {
  const fs::path path = root_ / stage;
  std::error_code error;
  fs::create_directory(path, error);
  if (!error && fs::is_symlink(path, error)) return CannotWrite(path, ENOTDIR);
  const std::optional<FileId> id = IdOfFile(path);
  if (error || !id)
    return CannotWrite(path.parent_path(), error ? error.value() : errno);
  stages_[id->device] = stage;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    if (unlink(entry->path().c_str()) != 0) return CannotWrite(path, errno);
  }
  return error ? CannotWrite(path, error.value()) : absl::OkStatus();
}

absl::Status OutputFolder::Open(const std::string& path,
                                const std::optional<Share>& share) {
  root_ = path;
  stage_name_ =
      share ? absl::StrCat(kStagePrefix, "-", share->index) : kStagePrefix;
  NPUREF_RETURN_IF_ERROR(SettleFolder(path));
  NPUREF_RETURN_IF_ERROR(MakeFolders(root_));
  lock_ = OpenFolder(root_);
  if (lock_ < 0) return CannotWrite(path, errno);
  if (share) {
    if (mkdir((root_ / stage_name_).c_str(), 0777) != 0 && errno != EEXIST)
      return CannotWrite(path, errno);
    stage_lock_ = OpenFolder(root_ / stage_name_);
    if (stage_lock_ < 0) return CannotWrite(path, errno);
  }
  if (flock(share ? stage_lock_ : lock_, LOCK_EX | LOCK_NB) != 0 &&
      errno == EWOULDBLOCK)
    return absl::UnavailableError(path +
                                  ": another run is writing to this folder");
  // The stage's last owner may have died just now.
  NPUREF_RETURN_IF_ERROR(share ? SettleFolder(path)
                               : UndoUnfinishedChanges(root_));
  return MakeEmptyStage(stage_name_);
}

absl::StatusOr<std::string> OutputFolder::StageFor(const std::string& name) {
  fs::path home = fs::path(name).parent_path();
  while (!home.empty() && !IsFolder(root_ / home)) home = home.parent_path();
  const std::optional<FileId> id = IdOfFile(root_ / home);
  if (!id) return CannotWrite(PathOf(name), errno);
  if (!stages_.contains(id->device))
    NPUREF_RETURN_IF_ERROR(MakeEmptyStage(home / stage_name_));
  return stages_[id->device] / std::to_string(changes_.size());
}

absl::Status OutputFolder::Start(const std::string& name, OutputFile& file) {
  if (!StaysInFolder(name))
    return Invalid(Quoted(name), " is not a name within a folder");
  std::unique_lock lock(mutex_);
  NPUREF_ASSIGN_OR_RETURN(const std::string staged, StageFor(name));
  if (!staged_by_name_.emplace(name, staged).second)
    return Invalid(PathOf(name), ": two tensors would have this file");
  changes_.push_back({.name = name, .staged = staged, .has_new_file = true});
  lock.unlock();
  return file.OpenStaged(PathOf(name), PathOf(staged));
}

absl::Status OutputFolder::Write(const std::string& name, Bytes bytes) {
  OutputFile file;
  NPUREF_RETURN_IF_ERROR(Start(name, file));
  NPUREF_RETURN_IF_ERROR(file.Write(bytes));
  return file.Commit();
}

absl::Status OutputFolder::Copy(const std::string& from,
                                const std::string& to) {
  std::unique_lock lock(mutex_);
  const auto staged = staged_by_name_.find(from);
  const std::string path =
      PathOf(staged == staged_by_name_.end() ? from : staged->second);
  lock.unlock();
  const ReadingOldOutput no_source;
  NPUREF_ASSIGN_OR_RETURN(const SharedBytes file, MapFile(path));
  return Write(to, file.bytes);
}

void OutputFolder::MayReplace(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  replaceable_.insert(name);
}

void OutputFolder::Retire(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  if (StaysInFolder(name)) retired_.insert(name);
}

void OutputFolder::WhenLocked(std::function<absl::Status()> step) {
  const std::scoped_lock lock(mutex_);
  locked_steps_.push_back(std::move(step));
}

absl::Status OutputFolder::CheckMayWrite(const FileChange& change) const {
  const std::string target = PathOf(change.name);
  if (!IsFile(target)) return CheckReplaceable(target);
  const bool is_source = IsSource(target);
  const bool is_ours =
      replaceable_.contains(change.name) || retired_.contains(change.name);
  if ((is_ours && !is_source) || HaveSameBytes(target, PathOf(change.staged)))
    return absl::OkStatus();
  return Invalid(
      target,
      is_source ? ": it is an input of this job" : ": npuref did not write it",
      ", and it would be replaced: move it, or choose another folder");
}

absl::Status OutputFolder::Commit() {
  WaitForLock(lock_);
  NPUREF_RETURN_IF_ERROR(UndoUnfinishedChanges(root_));
  for (const std::function<absl::Status()>& step : locked_steps_)
    NPUREF_RETURN_IF_ERROR(step());
  for (const FileChange& change : changes_)
    NPUREF_RETURN_IF_ERROR(CheckMayWrite(change));
  const auto new_files = std::ssize(changes_);
  for (const std::string& name : retired_) {
    if (staged_by_name_.contains(name) || !IsFile(PathOf(name)) ||
        IsSource(PathOf(name)))
      continue;
    NPUREF_ASSIGN_OR_RETURN(std::string staged, StageFor(name));
    changes_.push_back(
        {.name = name, .staged = std::move(staged), .has_new_file = false});
  }
  // The last new file stays the last change.
  std::ranges::rotate(changes_, changes_.begin() + new_files);
  const absl::Cleanup note_journal = [&] {
    has_unfinished_changes_ = HasJournal(root_);
  };
  NPUREF_RETURN_IF_ERROR(ApplyChanges(root_, stage_name_, changes_));
  created_.clear();
  return absl::OkStatus();
}

}  // namespace npuref
