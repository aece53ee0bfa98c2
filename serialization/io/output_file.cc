#include "npuref/serialization/io/output_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <ranges>
#include <system_error>
#include <utility>

#include <cstddef>
#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/serialization/io/mapped_file.h"

namespace npuref {
namespace {

namespace fs = std::filesystem;

absl::Status CannotWrite(const std::string& path, int error) {
  if (error == EFAULT)
    return absl::DataLossError(
        "an input file shrank while it was being copied to " + path);
  return absl::ErrnoToStatus(error, path + ": cannot write");
}

// Returns 0, or the errno.
int WriteAll(int file, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) bytes = bytes.subspan(written);
  }
  return 0;
}

std::string FolderOf(const std::string& path) {
  const fs::path parent = fs::path(path).parent_path();
  return parent.empty() ? "." : parent.string();
}

std::string TemporaryBeside(const std::string& path) {
  static std::atomic<int> count = 0;
  return absl::StrCat(FolderOf(path), "/.npuref-", getpid(), "-", count++,
                      ".tmp");
}

std::string HandleOf(int file) { return absl::StrCat("/proc/self/fd/", file); }

// A file that replaces another keeps its permissions.
void TakeModeOf(const std::string& path, int file) {
  struct stat old = {};
  if (stat(path.c_str(), &old) == 0) fchmod(file, old.st_mode & 0777);
}

absl::Status CheckReplaceable(const std::string& path) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0 || S_ISREG(info.st_mode))
    return absl::OkStatus();
  return Invalid(path, ": cannot write: it exists and is not a regular file");
}

}  // namespace

OutputFile::~OutputFile() {
  if (file_ >= 0) close(file_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status OutputFile::Failure() {
  has_failed_ = true;
  return CannotWrite(path_, errno);
}

absl::Status OutputFile::Open(const std::string& path) {
  path_ = path;
  NPUREF_RETURN_IF_ERROR(CheckReplaceable(path));
  std::error_code absent;
  target_ = fs::canonical(path, absent);
  if (absent) target_ = path;
  file_ =
      open(FolderOf(target_).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (file_ < 0 || access(HandleOf(file_).c_str(), F_OK) != 0) {
    if (file_ >= 0) close(file_);
    const std::string name = TemporaryBeside(target_);
    file_ = open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    if (file_ < 0) return Failure();
    temporary_ = name;
  }
  TakeModeOf(target_, file_);
  return absl::OkStatus();
}

absl::Status OutputFile::Write(Bytes bytes) {
  size_ += std::ssize(bytes);
  const int error = WriteAll(file_, bytes);
  return error == 0 ? absl::OkStatus() : CannotWrite(path_, error);
}

absl::Status OutputFile::Commit() {
  if (staged_)
    return close(std::exchange(file_, -1)) == 0 ? absl::OkStatus() : Failure();
  if (temporary_.empty()) {
    const std::string name = TemporaryBeside(target_);
    if (linkat(AT_FDCWD, HandleOf(file_).c_str(), AT_FDCWD, name.c_str(),
               AT_SYMLINK_FOLLOW) != 0) {
      return Failure();
    }
    temporary_ = name;
  }
  if (close(std::exchange(file_, -1)) != 0 ||
      rename(temporary_.c_str(), target_.c_str()) != 0) {
    return Failure();
  }
  temporary_.clear();
  return absl::OkStatus();
}

absl::Status WriteFile(const std::string& path, Bytes bytes) {
  OutputFile file;
  NPUREF_RETURN_IF_ERROR(file.Open(path));
  NPUREF_RETURN_IF_ERROR(file.Write(bytes));
  return file.Commit();
}

bool StaysInFolder(const std::string& name) {
  const fs::path path = name;
  return !name.empty() && name.find('\0') == std::string::npos &&
         path.is_relative() &&
         std::find(path.begin(), path.end(), "..") == path.end();
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  if (!stage_.empty()) fs::remove_all(stage_, ignored);
  for (const fs::path& folder : std::views::reverse(created_))
    rmdir(folder.c_str());
  for (const int lock : {stage_lock_, lock_}) {
    if (lock >= 0) close(lock);
  }
}

absl::Status OutputFolder::MakeFolders(const fs::path& path) {
  std::error_code ignored;
  if (path.empty() || fs::is_directory(path, ignored)) return absl::OkStatus();
  NPUREF_RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  if (mkdir(path.c_str(), 0777) == 0) {
    created_.push_back(path);
    return absl::OkStatus();
  }
  const int error = errno == EEXIST ? ENOTDIR : errno;
  return fs::is_directory(path, ignored) ? absl::OkStatus()
                                         : CannotWrite(path, error);
}

absl::Status OutputFolder::Open(const std::string& path,
                                const std::string& share) {
  root_ = path;
  NPUREF_RETURN_IF_ERROR(MakeFolders(root_));
  lock_ = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (lock_ < 0) return CannotWrite(path, errno);
  const fs::path stage = root_ / (".npuref-partial" + share);
  const bool fresh = mkdir(stage.c_str(), 0777) == 0;
  if (!fresh && errno != EEXIST) return CannotWrite(path, errno);
  if (!share.empty())
    stage_lock_ = open(stage.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (flock(share.empty() ? lock_ : stage_lock_, LOCK_EX | LOCK_NB) != 0 &&
      errno == EWOULDBLOCK) {
    return absl::UnavailableError(path +
                                  ": another run is writing to this folder");
  }
  stage_ = stage;
  if (fresh) return absl::OkStatus();
  // Holding the lock, we know that what is here was left by a killed run.
  NPUREF_ASSIGN_OR_RETURN(const std::vector<std::string> leftovers,
                          ListFolder(stage_));
  for (const std::string& leftover : leftovers) unlink(leftover.c_str());
  return absl::OkStatus();
}

void OutputFolder::Lock() const {
  while (flock(lock_, LOCK_EX) != 0 && errno == EINTR) {
  }
}

absl::Status OutputFolder::Start(const std::string& name, OutputFile& file) {
  if (!StaysInFolder(name))
    return Invalid(Quoted(name), " is not a name within a folder");
  const fs::path staged = stage_ / std::to_string(names_.size());
  file.path_ = PathOf(name);
  file.staged_ = true;
  file.file_ =
      open(staged.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
  if (file.file_ < 0) return file.Failure();
  TakeModeOf(file.path_, file.file_);
  names_.push_back(name);
  return absl::OkStatus();
}

absl::Status OutputFolder::Write(const std::string& name, Bytes bytes) {
  OutputFile file;
  NPUREF_RETURN_IF_ERROR(Start(name, file));
  NPUREF_RETURN_IF_ERROR(file.Write(bytes));
  return file.Commit();
}

absl::Status OutputFolder::Commit(const std::set<std::string>& stale) {
  Lock();
  // All that is likely to fail comes before the first old file is touched.
  for (const std::string& name : names_) {
    const fs::path target = root_ / name;
    NPUREF_RETURN_IF_ERROR(MakeFolders(target.parent_path()));
    NPUREF_RETURN_IF_ERROR(CheckReplaceable(target));
    if (access(target.parent_path().c_str(), W_OK) != 0)
      return CannotWrite(target, errno);
  }
  for (const std::string& name : std::views::reverse(names_))
    unlink((root_ / name).c_str());
  std::set<std::string> gone = stale;
  for (const std::string& name : names_) gone.erase(name);
  for (size_t i = 0; i < names_.size(); ++i) {
    const fs::path target = root_ / names_[i];
    if (rename((stage_ / std::to_string(i)).c_str(), target.c_str()) != 0)
      return CannotWrite(target, errno);
  }
  for (const std::string& name : gone) {
    if (!StaysInFolder(name) || unlink((root_ / name).c_str()) != 0) continue;
    fs::path folder = fs::path(name).parent_path();
    while (!folder.empty() && rmdir((root_ / folder).c_str()) == 0)
      folder = folder.parent_path();
  }
  created_.clear();
  return absl::OkStatus();
}

}  // namespace npuref
