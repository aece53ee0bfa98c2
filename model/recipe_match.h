// Hands a checkpoint's tensors to the rules of a recipe, and collects the parts
// that make one result.

#ifndef NPUREF_MODEL_RECIPE_MATCH_H_
#define NPUREF_MODEL_RECIPE_MATCH_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/model/name_pattern.h"
#include "npuref/model/recipe.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

struct RuleMatch {
  // Null if no rule takes the tensor.
  const RecipeRule* rule = nullptr;
  // Which of the rule's parts it is.
  size_t part = 0;
  Captures captures;
};

// The first of the rules that takes a tensor.
absl::StatusOr<RuleMatch> FirstMatch(std::span<const RecipeRule> rules,
                                     const ArrayInfo& tensor);

// The tensors that become one.
struct SourceGroup {
  // Null for a tensor that no rule takes.
  const RecipeRule* rule = nullptr;
  // Without the one that is stacked.
  Captures captures;
  // Their numbers: the rule's parts, for each entry of the stack in turn.
  std::vector<size_t> sources;
  // The number of those entries.
  std::optional<int64_t> stacked;
};

// In the order of their first tensors. A dropped tensor is in none. Fails if a
// rule refuses a tensor, or lacks one.
absl::StatusOr<std::vector<SourceGroup>> GroupSources(
    std::span<const RecipeRule> rules, std::span<const ArrayInfo> tensors);

}  // namespace npuref

#endif  // NPUREF_MODEL_RECIPE_MATCH_H_
