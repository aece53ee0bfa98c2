// Parses a command line and runs its command, for main and for the C ABI.

#ifndef NPUREF_CLI_COMMAND_LINE_H_
#define NPUREF_CLI_COMMAND_LINE_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/cli/command.h"

namespace npuref {

// With the flags that all of them take.
std::vector<Command> AllCommands();

struct Outcome {
  Report report;
  bool wants_json = false;
  std::vector<std::string> warnings;
};

// Parses the words after the program's name, and runs their command. For
// --help and --version the report is that text.
absl::StatusOr<Outcome> RunCommandLine(std::span<const char* const> words);

}  // namespace npuref

#endif  // NPUREF_CLI_COMMAND_LINE_H_
