// A command is data: its flags, and a function from their values to a report.
// Only command_line.cc knows the library that parses them.

#ifndef NPUREF_CLI_COMMAND_H_
#define NPUREF_CLI_COMMAND_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <algorithm>
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/progress.h"
#include "npuref/base/status.h"
#include "npuref/base/thread_pool.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

struct Flag {
  enum Need : uint8_t { kOptional, kRequired, kOneOrMore, kRepeated };

  // "--name", or for a positional argument, "NAME".
  std::string name;
  // What its value is called in the help. Empty for a switch.
  std::string value;
  std::string help;
  Need need = kOptional;
};

using Flags = std::vector<Flag>;

inline Flags operator+(Flags a, const Flags& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

// The values given. As with JsonField, a value that does not parse reads as
// absent, and status() keeps the first such error.
class Arguments {
 public:
  explicit Arguments(std::map<std::string, std::vector<std::string>> values)
      : values_(std::move(values)) {}

  bool Has(const std::string& flag) const { return values_.contains(flag); }
  bool HasAny(const Flags& flags) const {
    return std::ranges::any_of(
        flags, [&](const Flag& flag) { return Has(flag.name); });
  }
  std::vector<std::string> All(const std::string& flag) const {
    return Has(flag) ? values_.at(flag) : std::vector<std::string>();
  }
  std::string Text(const std::string& flag,
                   const std::string& fallback = "") const {
    return Has(flag) ? All(flag).back() : fallback;
  }

  template <typename T>
  std::optional<T> Get(const std::string& flag,
                       absl::StatusOr<T> (*parse)(std::string_view)) {
    if (!Has(flag)) return std::nullopt;
    absl::StatusOr<T> value = parse(Text(flag));
    if (value.ok()) return *std::move(value);
    status_.Update(Within(flag, value.status()));
    return std::nullopt;
  }

  const absl::Status& status() const { return status_; }

  ThreadPool* pool = nullptr;
  // Printed if the command succeeds.
  Warnings warnings;

 private:
  std::map<std::string, std::vector<std::string>> values_;
  absl::Status status_;
};

struct Report {
  Report(const Json& json_form, std::string text_form, bool has_passed = true)
      : json(JsonText(json_form)),
        text(std::move(text_form)),
        passed(has_passed) {}

  std::string json;
  std::string text;
  // False makes the exit status 1.
  bool passed;
};

struct Command {
  // Such as "convert", or "plan matmul". Its first word also stands under a
  // heading of the help, in command_line.cc.
  std::string name;
  std::string summary;
  std::string example;
  Flags flags;
  absl::StatusOr<Report> (*run)(Arguments& arguments);
};

Command BenchCommand();
std::vector<Command> HostCommands();
Command InspectCommand();
std::vector<Command> FileCommands();
std::vector<Command> LayoutCommands();
std::vector<Command> MatMulCommands();
std::vector<Command> ModelCommands();
std::vector<Command> PlanCommands();
std::vector<Command> GoldenCommands();
std::vector<Command> CompareCommands();
std::vector<Command> TestCommands();

}  // namespace npuref

#endif  // NPUREF_CLI_COMMAND_H_
