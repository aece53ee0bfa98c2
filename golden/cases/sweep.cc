// A case with a "sweep" is one case for each combination of its variables.

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "nlohmann/json.hpp"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/golden/cases/case_file.h"
#include "npuref/serialization/json/json.h"

namespace npuref {
namespace {

using Bindings = std::map<std::string, const Json*>;

struct Variable {
  std::string name;
  Json values;
};

std::vector<Variable> ReadVariables(const JsonField& sweep) {
  std::vector<Variable> variables;
  if (!sweep) return variables;
  for (const auto& [name, field] : sweep.Members()) {
    if (field.IsText() && field.Text() == "tile_edges") {
      variables.push_back({name, {1, 15, 16, 17, 31, 32, 33}});
    } else if (field.Items().empty()) {
      field.Fail("a variable needs a value");
    } else {
      variables.push_back({name, field.value()});
    }
  }
  // The order of keys means nothing in JSON, so it does not order the cases.
  std::ranges::sort(variables, {}, &Variable::name);
  return variables;
}

// Puts each variable's value in place of the text "$NAME".
void Substitute(const Bindings& bindings, const JsonField& place, Json& json,
                std::set<std::string>& used) {
  if (json.is_structured()) {
    for (Json& member : json) Substitute(bindings, place, member, used);
  } else if (json.is_string() &&
             json.get_ref<const std::string&>().starts_with('$')) {
    const std::string name = json.get<std::string>().substr(1);
    const auto value = bindings.find(name);
    if (value == bindings.end())
      return place.Fail("its sweep has no variable " + Quoted(name));
    json = *value->second;
    used.insert(name);
  }
}

// A variable's part of a folder's name, such as "K16", "float16" or "shape2x3".
std::string Label(const std::string& name, const Json& value) {
  std::vector<std::string> parts;
  if (value.is_structured()) {
    for (auto member = value.begin(); member != value.end(); ++member)
      parts.push_back(Label(value.is_object() ? member.key() : "", *member));
    if (value.is_object()) std::ranges::sort(parts);
  } else {
    parts = {value.is_string() ? value.get<std::string>()
                               : std::string(absl::StripSuffix(
                                     CompactJsonText(value), ".0"))};
  }
  std::string text = (value.is_string() || value.is_object() ? "" : name) +
                     absl::StrJoin(parts, value.is_array() ? "x" : "_");
  std::ranges::replace_if(
      text,
      [](char c) { return !absl::ascii_isalnum(c) && c != '.' && c != '-'; },
      '_');
  return text;
}

}  // namespace

void ExpandSweep(const JsonField& field, const Json& defaults,
                 const std::string& name, std::vector<CaseText>& cases) {
  constexpr int64_t kMaxSuiteBytes = 200'000'000;
  if (field.Members().empty()) return field.Fail("a case needs an op");
  Json pattern = defaults;
  pattern.update(field.value());
  const JsonField own = JsonField::Of(pattern.value("sweep", Json()), "sweep");
  const std::vector<Variable> variables = ReadVariables(own);
  if (!field.Check(own.status()).ok()) return;
  pattern.erase("sweep");
  pattern.erase("comment");
  int64_t count = 1;
  for (const Variable& variable : variables)
    count = CappedProduct(count, std::ssize(variable.values));
  if (count > CaseFile::kMaxCases - std::ssize(cases) ||
      count * std::ssize(CompactJsonText(pattern)) > kMaxSuiteBytes)
    return field.Fail(absl::StrCat("a file may make ", CaseFile::kMaxCases,
                                   " cases, of ", kMaxSuiteBytes,
                                   " bytes in a sweep"));
  for (int64_t index = 0; index < count && field.status().ok(); ++index) {
    Bindings bindings;
    std::string label;
    int64_t stride = count;
    for (const Variable& variable : variables) {
      stride /= std::ssize(variable.values);
      const Json& value =
          variable.values[index / stride % std::ssize(variable.values)];
      bindings[variable.name] = &value;
      // An object sets several variables together.
      for (auto member = value.begin();
           value.is_object() && member != value.end(); ++member)
        bindings[member.key()] = &*member;
      absl::StrAppend(&label, "_", Label(variable.name, value));
    }
    Json json = pattern;
    std::set<std::string> used;
    Substitute(bindings, field, json, used);
    for (const Variable& variable : variables) {
      if (!used.contains(variable.name) &&
          !bindings[variable.name]->is_object())
        field["sweep"].Fail(
            absl::StrCat("nothing uses \"$", variable.name, "\""));
    }
    json["name"] = name + (name.size() + label.size() <= 120
                               ? label
                               : absl::StrCat("_", index + 1));
    cases.push_back({json["name"], CompactJsonText(json)});
  }
}

}  // namespace npuref
