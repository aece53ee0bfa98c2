// The journal makes a change to several files of a folder all or nothing.
//
// It is written before the first file moves, and deleting it completes the
// change. Until then every old file is kept under another name. Whoever finds a
// journal whose writer has died puts the old files back first, as SQLite does
// with a hot journal. docs/files.md has its format.

#ifndef NPUREF_SERIALIZATION_IO_JOURNAL_H_
#define NPUREF_SERIALIZATION_IO_JOURNAL_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace npuref {

// Each stage, where new files wait, is a folder whose name starts so.
inline constexpr char kStagePrefix[] = ".npuref-partial";

// Both paths are relative to the folder, and on one disk.
struct FileChange {
  std::string name;
  // Where the new file waits. The old one is kept beside it.
  std::string staged;
  bool has_new_file;
};

// Makes all the changes, or fails and makes none. All old files leave before
// the first new one arrives, so not even another program sees some of each. The
// caller holds the folder's lock, and removes the stages afterwards unless
// HasJournal.
absl::Status ApplyChanges(const std::filesystem::path& folder,
                          const std::filesystem::path& stage,
                          const std::vector<FileChange>& changes);

bool HasJournal(const std::filesystem::path& folder);

// Undoes what the folder's journal lists, if it has one. The caller holds the
// lock.
absl::Status UndoUnfinishedChanges(const std::filesystem::path& folder);

// The same for a reader, in `path` and in the folders around it. It waits for a
// writer that is still alive.
absl::Status SettleFolder(const std::string& path);

// Takes the lock of an open folder, which lasts until that is closed.
void WaitForLock(int folder);

// Whether `name` is a relative path that stays within its folder.
bool StaysInFolder(const std::string& name);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_IO_JOURNAL_H_
