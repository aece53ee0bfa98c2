#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <exception>
#include <new>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "npuref/base/text.h"
#include "npuref/base/version.h"
#include "npuref/cli/command.h"
#include "npuref/layout/simd.h"

namespace npuref {
namespace {

constexpr int kFailed = 1;
constexpr int kError = 2;

const Flags& CommonFlags() {
  static const Flags flags = {
      {"--json", "", "Print one JSON object"},
      {"--threads", "N", "Threads to use; by default one for each core"},
      {"--target", "NAME", "Force a SIMD target that `npuref info` lists"}};
  return flags;
}

void Say(std::string message) {
  std::ranges::replace_if(message, absl::ascii_iscntrl, ' ');
  std::fprintf(stderr, "npuref: %s\n", message.c_str());
}

int Fail(std::string message) {
  Say(std::move(message));
  return kError;
}

CLI::App* Declare(const Command& command, CLI::App& root) {
  CLI::App* app = &root;
  for (const std::string_view word : absl::StrSplit(command.name, ' ')) {
    const std::string name(word);
    CLI::App* existing = app->get_subcommand_no_throw(name);
    app = existing != nullptr
              ? existing
              : app->add_subcommand(
                    name, "Show how work is spread over ranks and dies");
  }
  app->description(command.summary)
      ->footer("Example: npuref " + command.name + " " + command.example);
  for (const Flag& flag : command.flags + CommonFlags()) {
    const bool is_switch = flag.name.starts_with("--") && flag.value.empty();
    CLI::Option* option =
        is_switch ? app->add_flag(flag.name)->disable_flag_override()
                  : app->add_option(flag.name)->type_name(flag.value);
    option->description(flag.help)->required(flag.need == Flag::kRequired ||
                                             flag.need == Flag::kOneOrMore);
    if (flag.need == Flag::kRepeated) option->take_all();
    if (flag.need == Flag::kOneOrMore)
      option->expected(1, -1)->allow_extra_args();
  }
  return app;
}

absl::StatusOr<Report> Run(const Command& command, const CLI::App& app) {
  std::map<std::string, std::vector<std::string>> values;
  for (const Flag& flag : command.flags + CommonFlags()) {
    const CLI::Option* option = app.get_option(flag.name);
    if (option->count() > 0) values[flag.name] = option->results();
  }
  Arguments arguments(std::move(values));
  const std::optional<int64_t> threads =
      arguments.Get("--threads", ParseInteger);
  NPUREF_RETURN_IF_ERROR(arguments.status());
  if (threads && *threads < 1)
    return Invalid("--threads is ", *threads, "; it must be at least 1");
  if (arguments.Has("--target"))
    NPUREF_RETURN_IF_ERROR(UseSimdTarget(arguments.Text("--target")));
  ThreadPool pool(static_cast<int>(
      std::min<int64_t>(threads.value_or(0), ThreadPool::kMaxThreads)));
  arguments.pool = &pool;
  absl::StatusOr<Report> report = command.run(arguments);
  if (!report.ok()) return report;
  for (const std::string& warning : arguments.warnings)
    Say("warning: " + warning);
  return report;
}

// CLI11 wants the words last first, and would give "--shape=" the next word.
std::vector<std::string> Words(int argc, char** argv) {
  std::vector<std::string> words;
  for (int i = argc - 1; i > 0; --i) {
    std::string word = argv[i];
    if (word.starts_with("--") && word.find('=') == word.size() - 1) {
      word.pop_back();
      words.emplace_back();
    }
    words.push_back(word);
  }
  return words;
}

int Main(int argc, char** argv) {
  CLI::App root("Tells which bytes an NPU should hold.", "npuref");
  root.set_version_flag("--version", std::string(kVersion));
  std::vector<std::pair<Command, CLI::App*>> commands;
  for (const auto list : {FileCommands, LayoutCommands, MatMulCommands,
                          PlanCommands, ModelCommands, GoldenCommands}) {
    for (const Command& command : list())
      commands.emplace_back(command, Declare(command, root));
  }
  try {
    root.parse(Words(argc, argv));
  } catch (const CLI::ParseError& error) {
    return error.get_exit_code() == 0
               ? root.exit(error)
               : Fail(absl::StrCat(error.what(), "; see --help"));
  }
  for (const auto& [command, app] : commands) {
    if (!app->parsed()) continue;
    const absl::StatusOr<Report> report = Run(command, *app);
    if (!report.ok()) return Fail(std::string(report.status().message()));
    const std::string& text =
        app->count("--json") > 0 ? report->json : report->text;
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() ||
        std::fflush(stdout) != 0) {
      return Fail(std::string(
          absl::ErrnoToStatus(errno, "cannot write to standard output")
              .message()));
    }
    return report->passed ? 0 : kFailed;
  }
  return Fail("a command is needed; see --help");
}

// Reading a mapped file past its new end raises SIGBUS.
void OnShrunkInput(int /*signal*/) {
  constexpr std::string_view kMessage =
      "npuref: an input file shrank or failed while it was being read\n";
  static_cast<void>(write(STDERR_FILENO, kMessage.data(), kMessage.size()));
  _exit(kError);
}

}  // namespace
}  // namespace npuref

int main(int argc, char** argv) {
  // A file size limit then fails the write, which cleans up.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGBUS, npuref::OnShrunkInput);
  try {
    return npuref::Main(argc, argv);
  } catch (const std::bad_alloc&) {
    return npuref::Fail("out of memory");
  } catch (const std::exception& error) {
    return npuref::Fail(error.what());
  }
}
