// The kernels that run in other processes: a program, and a forked function.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/output_file.h"
#include "npuref/serialization/json/json.h"
#include "npuref/testing/check_kernel.h"
#include "npuref/testing/child_process.h"
#include "npuref/testing/kernel_trial.h"
#include "npuref/testing/scratch_folder.h"

namespace npuref {
namespace {

absl::Status CheckSeconds(double seconds) {
  return seconds > 0
             ? absl::OkStatus()
             : Invalid("the timeout is ", seconds, "; it must be above 0");
}

bool IsProgram(const std::string& path) {
  return IsFile(path) && access(path.c_str(), X_OK) == 0;
}

std::string AbsolutePath(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::absolute(path, ignored);
}

absl::StatusOr<std::string> FindProgram(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    if (IsProgram(name)) return AbsolutePath(name);
    return absl::NotFoundError(absl::StrCat(
        Quoted(name), IsFile(name) ? " is not executable" : " is not there"));
  }
  const char* const folders = std::getenv("PATH");
  for (const std::string_view folder :
       absl::StrSplit(folders == nullptr ? "/usr/bin:/bin" : folders, ':')) {
    const std::string path =
        absl::StrCat(folder.empty() ? "." : folder, "/", name);
    if (IsProgram(path)) return AbsolutePath(path);
  }
  return absl::NotFoundError(
      absl::StrCat("no program ", Quoted(name), " is on the PATH"));
}

// The program runs in another folder, so a word such as "kernel.py" must still
// lead to the caller's file.
bool NamesCallersFile(const std::string& word) {
  const std::string path = std::filesystem::path(word).lexically_normal();
  const bool is_of_the_run = path.starts_with("input/") ||
                             path.starts_with("output/") ||
                             path == "case.json" || path == "manifest.json";
  return !is_of_the_run && IsFile(word);
}

absl::Status WriteRunFolder(const KernelCall& call, ScratchFolder& folder) {
  NPUREF_RETURN_IF_ERROR(folder.Make());
  for (const char* name : {"run", "run/input", "run/output"})
    NPUREF_RETURN_IF_ERROR(folder.MakeSubfolder(name));
  const auto write = [&](const std::string& name, Bytes bytes) {
    return WriteFile(folder.PathOf("run/" + name), bytes);
  };
  for (size_t i = 0; i < call.inputs.size(); ++i)
    NPUREF_RETURN_IF_ERROR(
        write("input/" + call.input_names[i] + ".bin", call.inputs[i].bytes));
  for (size_t i = 0; i < call.outputs.size(); ++i)
    NPUREF_RETURN_IF_ERROR(
        write("input/" + call.output_names[i] + ".prefill.bin",
              call.outputs[i].bytes()));
  NPUREF_ASSIGN_OR_RETURN(const JsonField manifest,
                          JsonField::Parse(call.manifest));
  NPUREF_RETURN_IF_ERROR(
      write("case.json", AsBytes(JsonText(manifest["case"].value()))));
  return write("manifest.json", AsBytes(call.manifest));
}

// The end of what a program has printed.
std::string LastLines(const std::string& log) {
  constexpr size_t kMostBytes = 600;
  const absl::StatusOr<SharedBytes> file = MapFile(log);
  const std::string_view text =
      file.ok() ? absl::StripAsciiWhitespace(AsText(file->bytes)) : "";
  return text.empty()
             ? ""
             : absl::StrCat(", and printed:\n",
                            text.substr(text.size() -
                                        std::min(text.size(), kMostBytes)));
}

absl::Status ReadOutputs(const ScratchFolder& folder, KernelCall& call) {
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const std::string name = "output/" + call.output_names[i] + ".bin";
    Tensor& output = call.outputs[i];
    const absl::StatusOr<SharedBytes> file =
        MapFile(folder.PathOf("run/" + name));
    if (!file.ok()) return absl::NotFoundError("it did not write " + name);
    if (file->bytes.size() != output.bytes().size())
      return Invalid(name, " has ", file->bytes.size(), " bytes, but ",
                     output.layout().ToString(), " takes ",
                     output.bytes().size());
    std::ranges::copy(file->bytes, output.bytes().begin());
  }
  return absl::OkStatus();
}

std::vector<char*> PointersTo(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

absl::Status RunProgram(std::vector<std::string> words, double seconds,
                        KernelCall& call) {
  constexpr int kCannotRun = 127;
  ScratchFolder folder;
  // Our own trouble is no fault of the kernel's.
  if (const absl::Status written = WriteRunFolder(call, folder); !written.ok())
    return absl::CancelledError(written.message());
  const std::string log = folder.PathOf("log");
  const std::string place = folder.PathOf("run");
  std::vector<std::string> variables = {"PWD=" + place};
  for (const auto& [name, size] : call.sizes)
    variables.push_back(
        absl::StrCat("NPUREF_", absl::AsciiStrToUpper(name), "=", size));
  const size_t ours = variables.size();
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string text = *variable;
    const auto replaces_it = [&](const std::string& own) {
      return text.starts_with(own.substr(0, own.find('=') + 1));
    };
    if (std::ranges::none_of(std::span(variables).first(ours), replaces_it))
      variables.push_back(text);
  }
  const std::vector<char*> arguments = PointersTo(words);
  const std::vector<char*> environment = PointersTo(variables);
  const auto start = [&] {
    std::signal(SIGPIPE, SIG_DFL);
    std::signal(SIGXFSZ, SIG_DFL);
    const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    const int printed =
        open(log.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (dup2(nothing, STDIN_FILENO) < 0 || dup2(printed, STDOUT_FILENO) < 0 ||
        dup2(printed, STDERR_FILENO) < 0 || chdir(place.c_str()) != 0)
      return kCannotRun;
    execve(arguments[0], arguments.data(), environment.data());
    constexpr std::string_view kAdvice =
        "it cannot be started; a script needs a first line such as #!/bin/sh";
    static_cast<void>(write(STDERR_FILENO, kAdvice.data(), kAdvice.size()));
    return kCannotRun;
  };
  absl::Status ended = RunInChild(start, seconds);
  if (ended.ok()) ended = ReadOutputs(folder, call);
  return ended.ok() ? ended
                    : absl::Status(ended.code(), absl::StrCat(ended.message(),
                                                              LastLines(log)));
}

// The start of the memory that a forked kernel shares with its caller. The
// outputs follow it.
struct ForkedAnswer {
  bool has_returned;
  absl::StatusCode code;
  char message[1024];
};

absl::Status RunForked(const KernelFunction& kernel, double seconds,
                       KernelCall& call) {
  if (const absl::Status checked = CheckSeconds(seconds); !checked.ok())
    return absl::CancelledError(checked.message());
  size_t size = sizeof(ForkedAnswer);
  for (const Tensor& output : call.outputs) size += output.bytes().size();
  void* const shared = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED)
    return absl::CancelledError(
        absl::StrCat("cannot share the outputs: ", std::strerror(errno)));
  const absl::Cleanup unmap = [&] { munmap(shared, size); };
  auto& answer = *static_cast<ForkedAnswer*>(shared);
  std::byte* next = static_cast<std::byte*>(shared) + sizeof(ForkedAnswer);
  const auto run = [&] {
    const absl::Status status = CallKernel(kernel, call);
    answer.code = status.code();
    status.message().copy(answer.message, sizeof(answer.message) - 1);
    answer.has_returned = true;
    if (!status.ok()) return 0;
    for (const Tensor& output : call.outputs)
      next = std::ranges::copy(output.bytes(), next).out;
    return 0;
  };
  NPUREF_RETURN_IF_ERROR(RunInChild(run, seconds));
  if (!answer.has_returned) return absl::AbortedError("it ended its process");
  for (Tensor& output : call.outputs) {
    std::copy_n(next, output.bytes().size(), output.bytes().begin());
    next += output.bytes().size();
  }
  return {answer.code, answer.message};
}

}  // namespace

KernelFunction InOwnProcess(KernelFunction kernel, double seconds) {
  return [kernel = std::move(kernel), seconds](KernelCall& call) {
    return RunForked(kernel, seconds, call);
  };
}

absl::StatusOr<KernelFunction> ProgramKernel(std::vector<std::string> words,
                                             double seconds) {
  NPUREF_RETURN_IF_ERROR(CheckSeconds(seconds));
  if (words.empty()) return Invalid("a program is needed");
  NPUREF_ASSIGN_OR_RETURN(words[0], FindProgram(words[0]));
  for (std::string& word : words) {
    if (NamesCallersFile(word)) word = AbsolutePath(word);
  }
  return [words = std::move(words), seconds](KernelCall& call) {
    return RunProgram(words, seconds, call);
  };
}

}  // namespace npuref
