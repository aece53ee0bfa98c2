// The catalog's options as flags, and those flags' values as options again.

#ifndef NPUREF_CLI_OPTION_FLAGS_H_
#define NPUREF_CLI_OPTION_FLAGS_H_

#include <span>
#include <string_view>

#include "npuref/catalog/operator.h"
#include "npuref/cli/command.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

Flags FlagsOf(std::span<const Option> options);

// For the options of these names, separated by spaces. Each is as the first
// operator that has it describes it.
Flags OptionFlags(std::string_view names);

// An object with the options whose flags were given. A value that does not
// parse goes to the arguments' status.
JsonField ReadOptionFlags(Arguments& arguments,
                          std::span<const Option> options);

}  // namespace npuref

#endif  // NPUREF_CLI_OPTION_FLAGS_H_
