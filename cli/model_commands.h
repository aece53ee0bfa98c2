// What the other commands need of those for whole models.

#ifndef NPUREF_CLI_MODEL_COMMANDS_H_
#define NPUREF_CLI_MODEL_COMMANDS_H_

#include "absl/status/statusor.h"
#include "npuref/cli/command.h"

namespace npuref {

// `compare`, where GOLDEN is a folder that `pack` wrote.
absl::StatusOr<Report> ComparePacked(Arguments& arguments);

}  // namespace npuref

#endif  // NPUREF_CLI_MODEL_COMMANDS_H_
