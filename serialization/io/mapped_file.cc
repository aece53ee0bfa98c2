#include "npuref/serialization/io/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <utility>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <system_error>
#include "absl/cleanup/cleanup.h"
#include "npuref/base/buffer.h"
#include "npuref/base/job.h"
#include "npuref/base/out_of_memory.h"
#include "npuref/base/status.h"
#include "npuref/serialization/io/sources.h"
#include "npuref/serialization/io/watched_mapping.h"

namespace npuref {

namespace {

// Up to this size a file is read, which is faster. A process may have only some
// 65,000 mappings.
constexpr size_t kLargestUnmapped = 16 << 10;

absl::StatusOr<SharedBytes> ReadWhole(int file, size_t size,
                                      const std::string& path) {
  NPUREF_ASSIGN_OR_RETURN(Buffer buffer,
                          Buffer::Allocate(static_cast<int64_t>(size)));
  const ssize_t count = read(file, buffer.data(), size);
  if (count < 0) return absl::ErrnoToStatus(errno, path + ": cannot read");
  const auto owner = std::make_shared<const Buffer>(std::move(buffer));
  return SharedBytes{.bytes = owner->bytes().first(count), .owner = owner};
}

}  // namespace

absl::StatusOr<SharedBytes> MapFile(const std::string& path) {
  LeaveIfStopped();
  const auto failure = [&] {
    if (errno == ENOMEM)
      return OutOfMemory(path + ": cannot read, for want of memory");
    return absl::ErrnoToStatus(errno, path + ": cannot read");
  };
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return failure();
  const absl::Cleanup closer = [=] { close(file); };
  struct stat info = {};
  if (fstat(file, &info) != 0) return failure();
  if (!S_ISREG(info.st_mode)) {
    return Invalid(path, S_ISDIR(info.st_mode) ? ": is a folder, not a file"
                                               : ": is not a regular file");
  }
  const size_t size = info.st_size;
  NoteSource({.device = info.st_dev, .inode = info.st_ino});
  if (size == 0) return SharedBytes();
  if (size <= kLargestUnmapped) return ReadWhole(file, size, path);
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (data == MAP_FAILED) return failure();
  return SharedBytes{.bytes = {static_cast<const std::byte*>(data), size},
                     .owner = WatchMapping(data, size)};
}

bool IsFile(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

bool IsFolder(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

absl::StatusOr<std::vector<std::string>> ListFolder(const std::string& path) {
  std::vector<std::string> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path, error), end;
       !error && entry != end; entry.increment(error)) {
    if (!entry->path().filename().string().starts_with('.'))
      paths.push_back(entry->path());
  }
  if (error) return absl::ErrnoToStatus(error.value(), path + ": cannot read");
  std::ranges::sort(paths);
  return paths;
}

void Prefault(Bytes bytes) {
  // MADV_POPULATE_READ. Kernels before 5.14 refuse it, which does no harm.
  constexpr int kPopulateRead = 22;
  if (bytes.size() < 1 << 20) return;
  const size_t skew =
      reinterpret_cast<uintptr_t>(bytes.data()) % sysconf(_SC_PAGESIZE);
  constexpr size_t kPiece = 32 << 20;
  for (size_t done = 0; done < bytes.size() + skew; done += kPiece) {
    LeaveIfStopped();
    madvise(const_cast<std::byte*>(bytes.data() - skew + done),
            std::min(kPiece, bytes.size() + skew - done), kPopulateRead);
  }
}

}  // namespace npuref
