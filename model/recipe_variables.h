// The values that a recipe's "$key" and "when" refer to.

#ifndef NPUREF_MODEL_RECIPE_VARIABLES_H_
#define NPUREF_MODEL_RECIPE_VARIABLES_H_

#include <set>
#include <string>
#include <string_view>

#include "nlohmann/json.hpp"
#include "npuref/serialization/json/json.h"

namespace npuref {

class RecipeVariables {
 public:
  // Each is an object, or null. They must outlive this.
  RecipeVariables(const Json& set, const Json& config, const Json& defaults)
      : set_(set), config_(config), defaults_(defaults) {}

  // Whether it is a text such as "$key".
  static bool IsReference(const Json& value);

  // The value that was set, else the one in the model's config, else the
  // default, which may refer to another variable. "a.b.0" goes into objects and
  // lists. Null if there is none.
  Json Find(std::string_view key);

  // Whether Find has been asked for this key, or for something within it.
  bool WasAskedFor(std::string_view key) const;

 private:
  const Json& set_;
  const Json& config_;
  const Json& defaults_;
  std::set<std::string> asked_;
};

}  // namespace npuref

#endif  // NPUREF_MODEL_RECIPE_VARIABLES_H_
