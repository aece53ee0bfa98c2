#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <exception>
#include <new>
#include <string>

#include "absl/strings/ascii.h"
#include "npuref/cli/command_line.h"

namespace npuref {
namespace {

constexpr int kFailed = 1;
constexpr int kError = 2;

void Say(std::string message) {
  std::ranges::replace_if(message, absl::ascii_iscntrl, ' ');
  std::fprintf(stderr, "npuref: %s\n", message.c_str());
}

int Fail(std::string message) {
  Say(std::move(message));
  return kError;
}

int Main(int argc, char** argv) {
  const absl::StatusOr<Outcome> outcome =
      RunCommandLine({argv + std::min(argc, 1), argv + argc});
  if (!outcome.ok()) return Fail(std::string(outcome.status().message()));
  for (const std::string& warning : outcome->warnings)
    Say("warning: " + warning);
  const Report& report = outcome->report;
  const std::string& text = outcome->wants_json ? report.json : report.text;
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() ||
      std::fflush(stdout) != 0) {
    return Fail(std::string(
        absl::ErrnoToStatus(errno, "cannot write to standard output")
            .message()));
  }
  return report.passed ? 0 : kFailed;
}

// A JSON value allocates when it is destroyed, so want of memory can end here.
[[noreturn]] void OnTerminate() {
  std::string_view message = "npuref: internal error\n";
  try {
    if (std::current_exception()) throw;
  } catch (const std::bad_alloc&) {
    message = "npuref: out of memory\n";
  } catch (...) {
    // The first message holds.
  }
  static_cast<void>(write(STDERR_FILENO, message.data(), message.size()));
  _exit(kError);
}

}  // namespace
}  // namespace npuref

int main(int argc, char** argv) {
  // A file size limit or a closed pipe then fails the write, which says so.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::set_terminate(npuref::OnTerminate);
  try {
    return npuref::Main(argc, argv);
  } catch (const std::bad_alloc&) {
    return npuref::Fail("out of memory");
  } catch (const std::exception& error) {
    return npuref::Fail(error.what());
  }
}
