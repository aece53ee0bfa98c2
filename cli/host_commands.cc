// selftest, freeze and completion: for putting npuref on a machine.

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/text.h"
#include "npuref/cli/command_line.h"
#include "npuref/cli/common_flags.h"
#include "npuref/embedded/freeze.h"
#include "npuref/layout/simd.h"
#include "npuref/selftest/selftest.h"
#include "npuref/serialization/io/output_file.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

absl::StatusOr<Report> TestKernels(Arguments& arguments) {
  const SelfTestReport report = SelfTest(
      arguments.Has("--target") ? std::vector{SimdTarget()} : SimdTargets());
  Json checks;
  for (const SelfTestReport::Result& result : report.results) {
    checks.push_back(
        {{"target", result.target},
         {"kernel", result.kernel},
         {"cases", result.cases},
         {"failure", result.failure.empty() ? Json() : Json(result.failure)}});
  }
  const bool passed = report.Failures() == 0;
  return Report({{"passed", passed}, {"checks", checks}}, report.ToString(),
                passed);
}

absl::StatusOr<Report> FreezeConversion(Arguments& arguments) {
  const CastOptions options =
      ReadCastOptions(arguments, arguments.Get("--cast", ParseDataType));
  NPUREF_ASSIGN_OR_RETURN(const Conversion::Layouts layouts,
                          ReadLayouts(arguments));
  NPUREF_ASSIGN_OR_RETURN(const std::string text,
                          FrozenPlanHeader(arguments.Text("--name", "kPlan"),
                                           layouts.src, layouts.dst, options));
  NPUREF_RETURN_IF_ERROR(
      WriteFile(arguments.Text("OUT"), std::as_bytes(std::span(text))));
  return Report({{"src", ToJson(layouts.src)}, {"dst", ToJson(layouts.dst)}},
                "");
}

// Where no word fits, bash completes file names.
constexpr std::string_view kCompletionHead = R"sh(_npuref() {
  local words= word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[*]:1:COMP_CWORD-1}
  case ${before:+$before } in
)sh";
constexpr std::string_view kCompletionTail = R"sh(  esac
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}
complete -o default -F _npuref npuref
)sh";

absl::StatusOr<Report> Completion(Arguments& /*arguments*/) {
  Json flags;
  std::map<std::string, std::vector<std::string>> next_words;
  std::string text(kCompletionHead);
  for (const Command& command : AllCommands()) {
    std::vector<std::string> names;
    std::vector<std::string> options = {"--help"};
    for (const Flag& flag : command.flags) {
      names.push_back(flag.name);
      if (flag.name.starts_with("--")) options.push_back(flag.name);
    }
    flags[command.name] = names;
    absl::StrAppend(&text, "    '", command.name,
                    " '*) [[ $word == -* ]] && words='",
                    absl::StrJoin(options, " "), "' ;;\n");
    const size_t space = command.name.find(' ');
    next_words[""].push_back(command.name.substr(0, space));
    if (space != std::string::npos)
      next_words[command.name.substr(0, space + 1)].push_back(
          command.name.substr(space + 1));
  }
  for (auto& [before, words] : next_words) {
    words.erase(std::unique(words.begin(), words.end()), words.end());
    absl::StrAppend(&text, "    '", before, "') words='",
                    absl::StrJoin(words, " "), "' ;;\n");
  }
  return Report({{"commands", flags}}, absl::StrCat(text, kCompletionTail));
}

}  // namespace

std::vector<Command> HostCommands() {
  return {
      {"selftest",
       "Check each kernel on each SIMD target of this CPU",
       "--json",
       {},
       TestKernels},
      {"freeze",
       "Write a conversion's plan as a header for the embedded library",
       "plan.h --from NCHW --to NC1HWC0 --shape 1,3,224,224 --dtype float16",
       Flags{{"OUT", "", "The header to write", Flag::kRequired},
             {"--name", "NAME", "Of the array in it; by default kPlan"}} +
           HintFlags(Flag::kRequired) + ConversionFlags() + CastFlags(),
       FreezeConversion},
      {"completion",
       "Print the script that completes commands and flags in bash",
       "> ~/.local/share/bash-completion/completions/npuref",
       {},
       Completion}};
}

}  // namespace npuref
