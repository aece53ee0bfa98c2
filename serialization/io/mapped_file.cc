#include "npuref/serialization/io/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <system_error>
#include "absl/cleanup/cleanup.h"
#include "npuref/base/out_of_memory.h"
#include "npuref/base/status.h"

namespace npuref {

absl::StatusOr<SharedBytes> MapFile(const std::string& path) {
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
  if (size == 0) return SharedBytes();
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (data == MAP_FAILED) return failure();
  return SharedBytes{
      {static_cast<const std::byte*>(data), size},
      std::shared_ptr<void>(data, [=](void* start) { munmap(start, size); })};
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
  madvise(const_cast<std::byte*>(bytes.data() - skew), bytes.size() + skew,
          kPopulateRead);
}

}  // namespace npuref
