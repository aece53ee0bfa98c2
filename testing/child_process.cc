#include "npuref/testing/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/job.h"

namespace npuref {
namespace {

// The keeper is forked from a process with threads, so it only makes system
// calls.

// Kills the keeper's children, among which are the orphans of all its
// descendants. Returns whether it could list any.
bool KillChildren() {
  char text[4096];
  const int list = open("/proc/thread-self/children", O_RDONLY | O_CLOEXEC);
  if (list < 0) return false;
  const ssize_t size = read(list, text, sizeof(text));
  close(list);
  pid_t child = 0;
  for (ssize_t i = 0; i < size; ++i) {
    if (text[i] == ' ' && child > 0) kill(child, SIGKILL);
    child = text[i] == ' ' ? 0 : 10 * child + (text[i] - '0');
  }
  return size > 0;
}

// `channel` is read to its end when the caller is gone, and gets the worker's
// wait status.
[[noreturn]] void Keep(absl::FunctionRef<int()> body, int channel) noexcept {
  constexpr int kLongestPauseMs = 20;
  // A terminal's Ctrl-C then reaches the caller alone.
  setpgid(0, 0);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t worker = fork();
  if (worker < 0) _exit(1);
  if (worker == 0) {
    close(channel);
    setpgid(0, 0);
    _exit(body());
  }
  setpgid(worker, worker);
  // The worker is not reaped yet, so that its number cannot pass to another
  // process before its group is killed.
  for (int polls = 0;; ++polls) {
    siginfo_t ended = {};
    if (waitid(P_PID, worker, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 ||
        ended.si_pid != 0)
      break;
    pollfd caller = {.fd = channel, .events = POLLIN};
    if (poll(&caller, 1, std::min(1 + polls / 16, kLongestPauseMs)) > 0) break;
  }
  kill(-worker, SIGKILL);
  kill(worker, SIGKILL);
  int status = 0;
  while (waitpid(worker, &status, 0) < 0 && errno == EINTR) {
  }
  while (waitpid(-worker, nullptr, 0) > 0) {
  }
  while (KillChildren()) waitpid(-1, nullptr, 0);
  send(channel, &status, sizeof(status), MSG_NOSIGNAL);
  _exit(0);
}

absl::Status CannotStart() {
  return absl::CancelledError(
      absl::StrCat("cannot start a process: ", std::strerror(errno)));
}

}  // namespace

absl::Status RunInChild(absl::FunctionRef<int()> body, double seconds) {
  constexpr int kPauseMs = 20;
  int channel[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) != 0)
    return CannotStart();
  const pid_t keeper = fork();
  if (keeper == 0) {
    close(channel[0]);
    Keep(body, channel[1]);
  }
  absl::Status started = keeper < 0 ? CannotStart() : absl::OkStatus();
  close(channel[1]);
  const absl::Cleanup end = [&] {
    shutdown(channel[0], SHUT_WR);
    while (keeper > 0 && waitpid(keeper, nullptr, 0) < 0 && errno == EINTR) {
    }
    close(channel[0]);
  };
  if (!started.ok()) return started;
  const auto start = std::chrono::steady_clock::now();
  for (pollfd answer = {.fd = channel[0], .events = POLLIN};
       poll(&answer, 1, kPauseMs) <= 0;) {
    LeaveIfStopped();
    if (std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
            .count() > seconds)
      return absl::DeadlineExceededError(
          absl::StrCat("it did not end within ", seconds, " s"));
  }
  int status = 0;
  if (recv(channel[0], &status, sizeof(status), MSG_WAITALL) != sizeof(status))
    return absl::CancelledError("cannot start a process");
  if (WIFSIGNALED(status))
    return absl::AbortedError(absl::StrCat("it was killed by signal ",
                                           WTERMSIG(status), " (",
                                           strsignal(WTERMSIG(status)), ")"));
  return WEXITSTATUS(status) == 0
             ? absl::OkStatus()
             : absl::AbortedError(
                   absl::StrCat("it exited with status ", WEXITSTATUS(status)));
}

}  // namespace npuref
