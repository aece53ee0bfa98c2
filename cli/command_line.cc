#include "npuref/cli/command_line.h"

#include <algorithm>
#include <sstream>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/str_split.h"
#include "nlohmann/json.hpp"
#include "npuref/base/job.h"
#include "npuref/base/text.h"
#include "npuref/base/version.h"
#include "npuref/layout/simd.h"

namespace npuref {
namespace {

Flags CommonFlags() {
  return {{"--json", "", "Print one JSON object"},
          {"--threads", "N", "Threads to use; by default one for each core"},
          {"--target", "NAME", "Force a SIMD target that `npuref info` lists"}};
}

// The headings of `npuref --help`, each with its commands in their order.
struct Task {
  std::string_view heading;
  std::string_view commands;
};

constexpr Task kTasks[] = {
    {.heading = "Test a kernel", .commands = "test golden compare check ops"},
    {.heading = "Convert and read tensors",
     .commands = "convert inspect show locate shape formats"},
    {.heading = "Match a device's arithmetic bit for bit",
     .commands = "matmul units probe calibrate"},
    {.heading = "Cut a model or an operator over ranks",
     .commands = "pack reshard unpack verify recipes merge plan"},
    {.heading = "Set up a machine",
     .commands = "info selftest bench freeze completion"}};

void DeclareTasks(CLI::App& root) {
  for (const Task& task : kTasks) {
    for (const std::string_view name : absl::StrSplit(task.commands, ' '))
      root.add_subcommand(std::string(name))->group(std::string(task.heading));
  }
  // It only holds other commands, and so has no summary of its own.
  root.get_subcommand("plan")->description(
      "Show how work is spread over ranks and dies");
}

CLI::App* Declare(const Command& command, CLI::App& root) {
  CLI::App* app = &root;
  for (const std::string_view word : absl::StrSplit(command.name, ' ')) {
    const std::string name(word);
    CLI::App* existing = app->get_subcommand_no_throw(name);
    app = existing != nullptr ? existing : app->add_subcommand(name);
  }
  app->description(command.summary)
      ->footer("Example: npuref " + command.name + " " + command.example);
  return app;
}

void DeclareFlags(const Command& command, CLI::App* app) {
  for (const Flag& flag : command.flags) {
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
}

// Such a command's last argument is a program's words. They follow "--", and
// are not parsed.
bool TakesProgram(const Command& command) {
  return std::ranges::count(command.flags, "PROGRAM", &Flag::name) > 0;
}

absl::StatusOr<Outcome> Run(const Command& command, const CLI::App& app,
                            std::span<const char* const> program) {
  std::map<std::string, std::vector<std::string>> values;
  for (const Flag& flag : command.flags) {
    const CLI::Option* option = app.get_option(flag.name);
    if (option->count() > 0) values[flag.name] = option->results();
  }
  if (!program.empty()) {
    if (values["PROGRAM"].size() != 1)
      return Invalid("only the case and flags may come before --; see --help");
    values["PROGRAM"].assign(program.begin(), program.end());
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
  NPUREF_ASSIGN_OR_RETURN(Report report, Job::RunFor<Report>([&] {
                            return command.run(arguments);
                          }));
  return Outcome{std::move(report), arguments.Has("--json"),
                 arguments.warnings};
}

// CLI11 wants the words last first, and would give "--shape=" the next word.
absl::StatusOr<std::vector<std::string>> Reversed(
    std::span<const char* const> given) {
  std::vector<std::string> words;
  for (const char* text : given) {
    if (text == nullptr) return Invalid("a word of the command is null");
    std::string word = text;
    const bool no_value =
        word.starts_with("--") && word.find('=') == word.size() - 1;
    if (no_value) word.pop_back();
    words.push_back(word);
    if (no_value) words.emplace_back();
  }
  std::ranges::reverse(words);
  return words;
}

}  // namespace

std::vector<Command> AllCommands() {
  std::vector<Command> commands;
  for (const auto list : {FileCommands, LayoutCommands, MatMulCommands,
                          PlanCommands, ModelCommands, GoldenCommands,
                          CompareCommands, TestCommands, HostCommands}) {
    for (Command& command : list()) {
      command.flags = command.flags + CommonFlags();
      commands.push_back(std::move(command));
    }
  }
  return commands;
}

absl::StatusOr<Outcome> RunCommandLine(std::span<const char* const> words) {
  CLI::App root(
      "Works out the bytes that an NPU should hold, and finds out why it holds "
      "others.",
      "npuref");
  // An example stays on one line, so that it can be pasted.
  root.get_formatter()->enable_footer_formatting(false);
  root.get_formatter()->right_column_width(70);
  DeclareTasks(root);
  root.footer(
      "`npuref COMMAND --help` lists a command's flags, with an example.\n"
      "The exit status is 0, or 1 if a check fails, or 2 on an error.");
  root.set_version_flag("--version", std::string(kVersion));
  std::vector<std::pair<Command, CLI::App*>> commands;
  NPUREF_ASSIGN_OR_RETURN(std::vector<std::string> reversed, Reversed(words));
  std::span<const char* const> program;
  for (Command& command : AllCommands()) {
    const auto dashes = std::ranges::find(words, std::string_view("--"));
    if (TakesProgram(command) && words.end() - dashes > 1 &&
        command.name == words[0]) {
      // The parser would take words such as "[a,b]" apart, so it sees one in
      // place of them all.
      program = {dashes + 1, words.end()};
      NPUREF_ASSIGN_OR_RETURN(reversed, Reversed({words.begin(), dashes}));
      reversed.insert(reversed.begin(), "PROGRAM");
    }
    CLI::App* app = Declare(command, root);
    // Declaring every command's flags would take a fifth of the start-up.
    const auto names_it = [&](const std::string& word) {
      return word.ends_with(app->get_name());
    };
    if (std::ranges::any_of(reversed, names_it)) DeclareFlags(command, app);
    commands.emplace_back(std::move(command), app);
  }
  if (!words.empty() && words[0][0] != '-' &&
      root.get_subcommand_no_throw(words[0]) == nullptr)
    return Invalid("there is no command ", Quoted(words[0]), "; see --help");
  try {
    root.parse(reversed);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0)
      return Invalid(error.what(), "; see --help");
    std::ostringstream help;
    root.exit(error, help, help);
    return Outcome{Report({{"text", help.str()}}, help.str())};
  }
  for (const auto& [command, app] : commands) {
    if (app->parsed()) return Run(command, *app, program);
  }
  return Invalid("a command is needed; see --help");
}

}  // namespace npuref
