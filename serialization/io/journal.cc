#include "npuref/serialization/io/journal.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <climits>
#include <cstdio>
#include <optional>
#include <ranges>
#include <string_view>
#include <system_error>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/output_file.h"
#include "npuref/serialization/io/sources.h"

namespace npuref {
namespace {

namespace fs = std::filesystem;

constexpr char kJournalFile[] = ".npuref-journal";
constexpr std::string_view kJournalHeading = "npuref journal 1";
// Room for some ten million files.
constexpr size_t kMaxJournalBytes = size_t{1} << 30;

bool Exists(const fs::path& path) {
  struct stat info = {};
  return lstat(path.c_str(), &info) == 0;
}

fs::path OldFileOf(const fs::path& folder, const FileChange& change) {
  return folder / (change.staged + ".old");
}

// A file that is not there needs no moving.
absl::Status MoveIfThere(const fs::path& from, const fs::path& to) {
  if (rename(from.c_str(), to.c_str()) == 0 || errno == ENOENT)
    return absl::OkStatus();
  return CannotWrite(from, errno);
}

void RemoveEmptyParents(const fs::path& folder, const std::string& name) {
  fs::path parent = fs::path(name).parent_path();
  while (!parent.empty() && rmdir((folder / parent).c_str()) == 0)
    parent = parent.parent_path();
}

std::string JournalText(const std::vector<FileChange>& changes) {
  constexpr std::string_view kNull("\0", 1);
  std::string text(kJournalHeading);
  for (const FileChange& change : changes) {
    absl::StrAppend(&text, kNull, change.has_new_file ? "write" : "delete",
                    kNull, change.name, kNull, change.staged);
  }
  return text;
}

absl::Status CheckJournalSize(const fs::path& folder, size_t bytes) {
  if (bytes <= kMaxJournalBytes) return absl::OkStatus();
  return Invalid((folder / kJournalFile).string(), ": ", bytes,
                 " bytes of a journal exceed the limit of ", kMaxJournalBytes);
}

// Nothing unless all is sound. It stops at the first change that is not.
std::optional<std::vector<FileChange>> ParseJournal(std::string_view text) {
  if (!absl::ConsumePrefix(&text, kJournalHeading)) return std::nullopt;
  // A word that is missing or too long for a path is empty, which none may be.
  const auto take_word = [&] {
    if (!text.starts_with('\0')) return std::string();
    const std::string_view word = text.substr(1, text.find('\0', 1) - 1);
    text.remove_prefix(word.size() + 1);
    return std::string(word.size() < PATH_MAX ? word : "");
  };
  std::vector<FileChange> changes;
  while (!text.empty()) {
    FileChange& change = changes.emplace_back();
    change.has_new_file = take_word() == "write";
    change.name = take_word();
    change.staged = take_word();
    const std::string stage = fs::path(change.staged).parent_path().filename();
    if (!StaysInFolder(change.name) || !StaysInFolder(change.staged) ||
        !stage.starts_with(kStagePrefix))
      return std::nullopt;
  }
  return changes;
}

absl::StatusOr<std::vector<FileChange>> ReadJournal(const fs::path& path) {
  std::error_code error;
  if (const size_t bytes = fs::file_size(path, error); !error)
    NPUREF_RETURN_IF_ERROR(CheckJournalSize(path.parent_path(), bytes));
  const ReadingOldOutput no_source;
  NPUREF_ASSIGN_OR_RETURN(const SharedBytes file, MapFile(path));
  if (auto changes = ParseJournal(AsText(file.bytes)))
    return *std::move(changes);
  return absl::DataLossError(
      path.string() + ": it is not a journal that this npuref can follow");
}

absl::Status MoveFiles(const fs::path& folder,
                       const std::vector<FileChange>& changes) {
  // The file that was written last marks a whole folder, so it is the first to
  // go.
  for (const FileChange& change : std::views::reverse(changes))
    NPUREF_RETURN_IF_ERROR(
        MoveIfThere(folder / change.name, OldFileOf(folder, change)));
  for (const FileChange& change : changes) {
    if (!change.has_new_file) continue;
    const fs::path target = folder / change.name;
    const auto arrives = [&] {
      return rename((folder / change.staged).c_str(), target.c_str()) == 0;
    };
    if (arrives()) continue;
    if (errno != ENOENT) return CannotWrite(target, errno);
    std::error_code error;
    fs::create_directories(target.parent_path(), error);
    if (error || !arrives())
      return CannotWrite(target, error ? error.value() : errno);
  }
  return absl::OkStatus();
}

absl::Status RemoveJournal(const fs::path& folder) {
  if (unlink((folder / kJournalFile).c_str()) == 0) return absl::OkStatus();
  return CannotWrite(folder, errno);
}

// It can be cut short anywhere, and run again: a new file has arrived just if
// it has left its stage.
absl::Status Undo(const fs::path& folder,
                  const std::vector<FileChange>& changes) {
  for (const FileChange& change : std::views::reverse(changes)) {
    if (change.has_new_file && !Exists(folder / change.staged))
      NPUREF_RETURN_IF_ERROR(
          MoveIfThere(folder / change.name, folder / change.staged));
  }
  for (const FileChange& change : changes)
    NPUREF_RETURN_IF_ERROR(
        MoveIfThere(OldFileOf(folder, change), folder / change.name));
  for (const FileChange& change : changes)
    RemoveEmptyParents(folder, change.name);
  return RemoveJournal(folder);
}

// One that anybody could have put there, as into /tmp, must not move this
// user's files.
bool HasTrustedJournal(const fs::path& folder) {
  struct stat journal = {};
  struct stat owner = {};
  if (lstat((folder / kJournalFile).c_str(), &journal) != 0 ||
      stat(folder.c_str(), &owner) != 0)
    return false;
  return journal.st_uid == geteuid() || (owner.st_mode & S_ISVTX) == 0;
}

}  // namespace

absl::Status ApplyChanges(const fs::path& folder, const fs::path& stage,
                          const std::vector<FileChange>& changes) {
  const fs::path journal = folder / stage / "journal";
  const std::string text = JournalText(changes);
  NPUREF_RETURN_IF_ERROR(CheckJournalSize(folder, text.size()));
  NPUREF_RETURN_IF_ERROR(WriteFile(journal, AsBytes(text)));
  if (rename(journal.c_str(), (folder / kJournalFile).c_str()) != 0)
    return CannotWrite(folder, errno);
  // If this fails too, the journal stays for the next run.
  absl::Cleanup undo = [&] { Undo(folder, changes).IgnoreError(); };
  NPUREF_RETURN_IF_ERROR(MoveFiles(folder, changes));
  NPUREF_RETURN_IF_ERROR(RemoveJournal(folder));
  std::move(undo).Cancel();
  for (const FileChange& change : changes) {
    if (!change.has_new_file) RemoveEmptyParents(folder, change.name);
  }
  return absl::OkStatus();
}

bool HasJournal(const fs::path& folder) {
  return Exists(folder / kJournalFile);
}

absl::Status UndoUnfinishedChanges(const fs::path& folder) {
  if (!HasTrustedJournal(folder)) return absl::OkStatus();
  NPUREF_ASSIGN_OR_RETURN(const std::vector<FileChange> changes,
                          ReadJournal(folder / kJournalFile));
  return Within(folder.string() +
                    ": a run was killed here, and its changes cannot be undone",
                Undo(folder, changes));
}

absl::Status SettleFolder(const std::string& path) {
  // As deep as a suite's files lie, in CASE/rank_R/output.
  constexpr int kLevels = 5;
  std::error_code ignored;
  fs::path folder = fs::absolute(path, ignored).lexically_normal();
  for (int level = 0; level <= kLevels && folder.has_relative_path();
       ++level, folder = folder.parent_path()) {
    if (!HasTrustedJournal(folder)) continue;
    const int lock = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0) return CannotWrite(folder, errno);
    const absl::Cleanup closer = [=] { close(lock); };
    WaitForLock(lock);
    NPUREF_RETURN_IF_ERROR(UndoUnfinishedChanges(folder));
  }
  return absl::OkStatus();
}

void WaitForLock(int folder) {
  while (flock(folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    LeaveIfStopped();
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

bool StaysInFolder(const std::string& name) {
  const fs::path path = name;
  return !name.empty() && name.find('\0') == std::string::npos &&
         path.is_relative() &&
         std::find(path.begin(), path.end(), "..") == path.end();
}

}  // namespace npuref
