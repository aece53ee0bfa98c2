#include "npuref/serialization/io/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include <cstddef>
#include "absl/strings/str_cat.h"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/serialization/io/sources.h"

namespace npuref {
namespace {

namespace fs = std::filesystem;

// Returns 0, or the errno.
int WriteAll(int file, Bytes bytes) {
  while (!bytes.empty()) {
    constexpr size_t kPiece = 32 << 20;
    LeaveIfStopped();
    const ssize_t written =
        write(file, bytes.data(), std::min(kPiece, bytes.size()));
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
bool TakeModeOf(const std::string& path, int file) {
  struct stat old = {};
  if (stat(path.c_str(), &old) != 0) return true;
  // Some file systems have no modes to set.
  return fchmod(file, old.st_mode & 0777) == 0 || errno == EPERM ||
         errno == EOPNOTSUPP;
}

}  // namespace

absl::Status CannotWrite(const std::string& path, int error) {
  if (error == EFAULT)
    return absl::DataLossError(
        "an input file shrank while it was being copied to " + path);
  return absl::ErrnoToStatus(error, path + ": cannot write");
}

absl::Status CheckReplaceable(const std::string& path) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0 || S_ISREG(info.st_mode))
    return absl::OkStatus();
  return Invalid(path, ": cannot write: it exists and is not a regular file");
}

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
  if (IsSource(path))
    return Invalid(
        path,
        ": it is an input of this job, and would be replaced: write elsewhere");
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
  return TakeModeOf(target_, file_) ? absl::OkStatus() : Failure();
}

absl::Status OutputFile::OpenStaged(const std::string& path,
                                    const std::string& stage) {
  path_ = path;
  staged_ = true;
  file_ = open(stage.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
  if (file_ < 0) return Failure();
  return TakeModeOf(path, file_) ? absl::OkStatus() : Failure();
}

absl::Status OutputFile::Write(Bytes bytes) {
  size_ += std::ssize(bytes);
  const int error = WriteAll(file_, bytes);
  return error == 0 ? absl::OkStatus() : CannotWrite(path_, error);
}

absl::Status OutputFile::Commit() {
  LeaveIfStopped();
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

}  // namespace npuref
