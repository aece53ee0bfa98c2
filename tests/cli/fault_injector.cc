// A library for LD_PRELOAD that stops a program at its Nth change to the file
// system. FAULT_AT is N, and FAULT_KIND is "kill", "error" for that call alone,
// or "errors" for all from there on. It says on standard error when it strikes.

// The checked variants would define open themselves.
#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

bool Strikes() {
  static std::atomic<long> changes = 0;
  static const long first = std::atol(std::getenv("FAULT_AT"));
  static const std::string_view kind = std::getenv("FAULT_KIND");
  const long change = ++changes;
  if (change < first || (change > first && kind != "errors")) return false;
  constexpr std::string_view kMark = "[fault]";
  syscall(SYS_write, STDERR_FILENO, kMark.data(), kMark.size());
  if (kind == "kill") raise(SIGKILL);
  errno = EIO;
  return true;
}

template <typename Result, typename... Parameters>
Result Real(const char* name, Parameters... parameters) {
  return reinterpret_cast<Result (*)(Parameters...)>(dlsym(RTLD_NEXT, name))(
      parameters...);
}

template <typename... Parameters>
int Change(const char* name, Parameters... parameters) {
  return Strikes() ? -1 : Real<int>(name, parameters...);
}

}  // namespace

extern "C" {

int open(const char* path, int flags, ...) {
  const bool creates =
      (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  if (creates && Strikes()) return -1;
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = creates ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return openat(AT_FDCWD, path, flags, mode);
}

ssize_t write(int file, const void* data, size_t size) {
  if (file > STDERR_FILENO && Strikes()) return -1;
  return syscall(SYS_write, file, data, size);
}

int mkdir(const char* path, mode_t mode) noexcept {
  return Change("mkdir", path, mode);
}
int rmdir(const char* path) noexcept { return Change("rmdir", path); }
int unlink(const char* path) noexcept { return Change("unlink", path); }
int remove(const char* path) noexcept { return Change("remove", path); }
int fchmod(int file, mode_t mode) noexcept {
  return Change("fchmod", file, mode);
}
int rename(const char* from, const char* to) noexcept {
  return Change("rename", from, to);
}
int unlinkat(int folder, const char* path, int flags) noexcept {
  return Change("unlinkat", folder, path, flags);
}
int linkat(int from_folder, const char* from, int to_folder, const char* to,
           int flags) noexcept {
  return Change("linkat", from_folder, from, to_folder, to, flags);
}

}  // extern "C"
