// Prints docs/case.schema.json: the keys that every case may have, which are in
// the file that is its argument, with the catalog's operators and options
// added.

#include <algorithm>
#include <cstdio>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "nlohmann/json.hpp"
#include "npuref/catalog/catalog.h"
#include "npuref/serialization/json/json.h"

namespace npuref {
namespace {

Json Reference(const std::string& name) {
  return {{"$ref", "#/$defs/" + name}};
}

// A sweep may put a variable in the place of any value.
Json OneOf(const std::vector<std::string_view>& choices) {
  return {{"anyOf", Json::array({{{"enum", choices}}, Reference("variable")})}};
}

Json SchemaOfValue(const Option& option) {
  switch (option.kind) {
    case Option::kSwitch:
      return Reference("boolean");
    case Option::kInteger:
      return Reference("integer");
    case Option::kNumber:
      return Reference("number");
    case Option::kList:
      return Reference("list");
    case Option::kType:
      return {{"type", Json::array({"string", "integer"})}};
    case Option::kCuts:
      return {{"type", Json::array({"array", "string"})}};
    case Option::kSharding:
      return Reference("sharding");
    case Option::kText:
      break;
  }
  if (option.choices.empty()) return {{"type", "string"}};
  return OneOf(absl::StrSplit(option.choices, ' '));
}

// Operators may give one key different kinds of value, and different meanings.
Json SchemaOfKey(const std::vector<const Option*>& options) {
  std::vector<Json> kinds;
  std::set<std::string> meanings;
  for (const Option* option : options) {
    if (Json kind = SchemaOfValue(*option);
        std::ranges::count(kinds, kind) == 0)
      kinds.push_back(std::move(kind));
    meanings.insert(HelpOf(*option) + ".");
  }
  Json key = kinds.size() == 1 ? kinds[0] : Json{{"anyOf", kinds}};
  key["description"] = meanings.size() == 1
                           ? *meanings.begin()
                           : "It depends on the operator: see `npuref ops OP`.";
  return key;
}

void AddCatalog(Json& schema) {
  Json& keys = schema["$defs"]["case"]["properties"];
  std::vector<std::string_view> roles;
  std::map<std::string_view, std::vector<const Option*>> options;
  for (const Operator* op : Catalog()) {
    if (!op->can_be_case) continue;
    keys["op"]["examples"].push_back(op->name);
    for (const Port& port : op->inputs) {
      if (std::ranges::count(roles, port.name) == 0) roles.push_back(port.name);
    }
    for (const Option& option : op->options)
      options[option.name].push_back(&option);
  }
  for (const auto& [name, uses] : options) keys[name] = SchemaOfKey(uses);
  schema["$defs"]["tensor"]["properties"]["role"].update(OneOf(roles));
}

}  // namespace
}  // namespace npuref

int main(int argc, char** argv) {
  const auto common = npuref::JsonField::Load(argc == 2 ? argv[1] : "");
  if (!common.ok()) {
    std::fputs("usage: write_schema tools/common_case_keys.json\n", stderr);
    return 2;
  }
  npuref::Json schema = common->value();
  npuref::AddCatalog(schema);
  std::fputs(npuref::JsonText(schema).c_str(), stdout);
}
