// A recipe says how a server cuts, joins and renames a checkpoint's tensors.
// This is one as typed rules, with its variables filled in. docs/recipes.md has
// the language.

#ifndef NPUREF_MODEL_RECIPE_H_
#define NPUREF_MODEL_RECIPE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/model/name_flags.h"
#include "npuref/model/name_pattern.h"
#include "npuref/model/recipe_variables.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

// One of the tensors that a rule takes together.
struct RecipePart {
  NamePattern name;
  // How many things that must stay whole, such as heads, lie along the cut.
  std::optional<int64_t> units;
  // The variable that gave that number, for messages.
  std::string units_variable;
  // Whether several ranks may share a unit.
  bool repeat = false;
};

struct RecipeRule {
  // Which tensors it takes.
  std::vector<RecipePart> from;
  bool is_active = true;
  // Empty for any.
  std::vector<DataType> types;
  // An extent of -1 fits any.
  std::optional<Shape> unless_shape;

  // What is wrong with the values of its variables. That is an error only once
  // the rule meets a tensor.
  absl::Status fault;

  // Its steps, in their order. A negative axis counts from the end.
  bool drop = false;
  std::optional<std::string> refuse;
  std::optional<DataType> view;
  int64_t pad = 1;
  std::optional<int64_t> cut;
  int64_t fields = 1;
  int64_t multiple = 1;
  int64_t packs = 1;
  std::optional<int64_t> join;
  std::optional<std::string> stack;
  // How many tensors the stack must have, or 0 for any number.
  int64_t count = 0;
  bool deal = false;
  bool transpose = false;
  bool squeeze = false;
  std::optional<DataType> cast;
  std::optional<FormatRequest> format;
  NamePattern to;
  std::optional<NamePattern> alias;
};

struct Recipe {
  // Reads "rules" and "then", and checks the other keys. It does not follow
  // "include": see model/recipe_files.h.
  static absl::StatusOr<Recipe> Read(const JsonField& root,
                                     RecipeVariables& variables);

  std::vector<RecipeRule> rules;
  // For the results of `rules`.
  std::vector<RecipeRule> then;
};

}  // namespace npuref

#endif  // NPUREF_MODEL_RECIPE_H_
