#include "npuref/model/recipe_variables.h"

#include <algorithm>
#include <cstddef>

#include "absl/strings/numbers.h"

namespace npuref {
namespace {

// The value at a dotted path, whose keys may have dots of their own.
const Json* ValueAt(const Json& json, std::string_view path) {
  const auto within = [&](const Json& member, size_t key_size) {
    return key_size == path.size() ? &member
                                   : ValueAt(member, path.substr(key_size + 1));
  };
  if (json.is_array()) {
    const std::string_view digits = path.substr(0, path.find('.'));
    size_t index = 0;
    if (!absl::SimpleAtoi(digits, &index) || index >= json.size())
      return nullptr;
    return within(json[index], digits.size());
  }
  if (!json.is_object()) return nullptr;
  const Json* found = nullptr;
  size_t longest = 0;
  for (auto member = json.begin(); member != json.end(); ++member) {
    const std::string& key = member.key();
    const bool leads = path.starts_with(key) &&
                       (key.size() == path.size() || path[key.size()] == '.');
    if (!leads || key.size() < longest) continue;
    if (const Json* value = within(*member, key.size())) {
      found = value;
      longest = key.size();
    }
  }
  return found;
}

}  // namespace

bool RecipeVariables::IsReference(const Json& value) {
  return value.is_string() &&
         value.get_ref<const std::string&>().starts_with('$');
}

Json RecipeVariables::Find(std::string_view key) {
  // Defaults that refer to each other in a circle have no value.
  constexpr int kMostReferences = 32;
  for (int step = 0; step < kMostReferences; ++step) {
    asked_.emplace(key);
    if (const Json* value = ValueAt(set_, key)) return *value;
    // Hugging Face writes null for a setting that was left to its default.
    if (const Json* value = ValueAt(config_, key);
        value != nullptr && !value->is_null())
      return *value;
    const Json* value = ValueAt(defaults_, key);
    if (value == nullptr) break;
    if (!IsReference(*value)) return *value;
    key = value->get_ref<const std::string&>();
    key.remove_prefix(1);
  }
  return nullptr;
}

bool RecipeVariables::WasAskedFor(std::string_view key) const {
  return std::ranges::any_of(asked_, [&](const std::string& asked) {
    return asked == key || (asked.starts_with(key) && asked[key.size()] == '.');
  });
}

}  // namespace npuref
