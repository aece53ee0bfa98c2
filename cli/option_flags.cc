#include "npuref/cli/option_flags.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_split.h"
#include "nlohmann/json.hpp"
#include "npuref/base/text.h"
#include "npuref/catalog/catalog.h"
#include "npuref/cli/common_flags.h"

namespace npuref {
namespace {

Json FlagValue(Arguments& arguments, const Option& option) {
  const std::string flag = FlagOf(option.name);
  switch (option.kind) {
    case Option::kSwitch:
      return true;
    case Option::kInteger:
      return arguments.Get(flag, ParseInteger).value_or(0);
    default:
      // Lists, types and cuts may be given as texts.
      return arguments.Text(flag);
  }
}

}  // namespace

Flags FlagsOf(std::span<const Option> options) {
  Flags flags;
  for (const Option& option : options) {
    flags.push_back({.name = FlagOf(option.name),
                     .value = std::string(option.value_name),
                     .help = HelpOf(option)});
  }
  return flags;
}

Flags OptionFlags(std::string_view names) {
  Flags flags;
  for (const std::string_view name : absl::StrSplit(names, ' ')) {
    const Operator* op = *std::ranges::find_if(
        Catalog(),
        [&](const Operator* entry) { return entry->HasOption(name); });
    flags = flags +
            FlagsOf({std::ranges::find(op->options, name, &Option::name), 1});
  }
  return flags;
}

JsonField ReadOptionFlags(Arguments& arguments,
                          std::span<const Option> options) {
  Json json = Json::object();
  for (const Option& option : options) {
    if (arguments.Has(FlagOf(option.name)))
      json[option.name] = FlagValue(arguments, option);
  }
  return JsonField::Of(std::move(json), "");
}

}  // namespace npuref
