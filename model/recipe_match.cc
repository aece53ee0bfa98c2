#include "npuref/model/recipe_match.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/job.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/serialization/file_kind.h"

namespace npuref {
namespace {

bool FitsShape(const Shape& shape, const Shape& stated) {
  return std::ranges::equal(shape, stated, [](int64_t extent, int64_t wanted) {
    return wanted < 0 || extent == wanted;
  });
}

// A group whose tensors are still being found.
struct OpenGroup {
  SourceGroup group;
  // By entry of the stack and part of the rule.
  std::map<std::pair<int64_t, size_t>, size_t> found;
};

// Takes the stacked capture out of the match, and returns its number.
absl::StatusOr<int64_t> TakeEntry(RuleMatch& match) {
  if (!match.rule->stack) return 0;
  const std::string text = match.captures.extract(*match.rule->stack).mapped();
  int32_t entry = 0;
  if (absl::SimpleAtoi(text, &entry) && entry >= 0 &&
      absl::StrCat(entry) == text)
    return entry;
  return Invalid("the recipe stacks it by ", Quoted(text),
                 ", which is not a count from 0");
}

absl::Status MissingPart(const OpenGroup& open, int64_t entry, size_t part,
                         std::span<const ArrayInfo> tensors) {
  const RecipeRule& rule = *open.group.rule;
  Captures captures = open.group.captures;
  if (rule.stack) captures[*rule.stack] = absl::StrCat(entry);
  const std::string name = rule.from[part].name.Fill(captures);
  const bool exists = std::ranges::count(tensors, name, &ArrayInfo::name) > 0;
  return InTensor(
      name, Invalid(exists ? "another rule takes it, or its type is another"
                           : "the checkpoint lacks it",
                    ", but the recipe needs it together with ",
                    Quoted(tensors[open.found.begin()->second].name)));
}

absl::StatusOr<SourceGroup> Close(OpenGroup open,
                                  std::span<const ArrayInfo> tensors) {
  SourceGroup& group = open.group;
  if (group.rule == nullptr) return std::move(group);
  const RecipeRule& rule = *group.rule;
  const auto& [last_place, last] = *open.found.rbegin();
  const int64_t entries = rule.count > 0 ? rule.count : last_place.first + 1;
  if (last_place.first >= entries)
    return InTensor(tensors[last].name,
                    Invalid("the recipe's count is ", entries,
                            ", so its stack ends before this one"));
  for (int64_t entry = 0; entry < entries; ++entry) {
    for (size_t part = 0; part < rule.from.size(); ++part) {
      const auto source = open.found.find({entry, part});
      if (source == open.found.end())
        return MissingPart(open, entry, part, tensors);
      group.sources.push_back(source->second);
    }
  }
  if (rule.stack) group.stacked = entries;
  return std::move(group);
}

}  // namespace

absl::StatusOr<RuleMatch> FirstMatch(std::span<const RecipeRule> rules,
                                     const ArrayInfo& tensor) {
  LeaveIfStopped();
  for (const RecipeRule& rule : rules) {
    const bool has_type =
        rule.types.empty() || std::ranges::count(rule.types, tensor.type) > 0;
    if (!rule.is_active || !has_type) continue;
    for (size_t part = 0; part < rule.from.size(); ++part) {
      std::optional<Captures> captures =
          rule.from[part].name.Match(tensor.name);
      if (!captures) continue;
      NPUREF_RETURN_IF_ERROR(InTensor(tensor.name, rule.fault));
      if (rule.unless_shape && FitsShape(tensor.shape, *rule.unless_shape))
        break;
      return RuleMatch{
          .rule = &rule, .part = part, .captures = *std::move(captures)};
    }
  }
  return RuleMatch();
}

absl::StatusOr<std::vector<SourceGroup>> GroupSources(
    std::span<const RecipeRule> rules, std::span<const ArrayInfo> tensors) {
  std::vector<OpenGroup> open;
  std::map<std::pair<const RecipeRule*, Captures>, size_t> places;
  for (size_t source = 0; source < tensors.size(); ++source) {
    const std::string& name = tensors[source].name;
    NPUREF_ASSIGN_OR_RETURN(RuleMatch match,
                            FirstMatch(rules, tensors[source]));
    if (match.rule == nullptr) {
      open.push_back({.group = {.sources = {source}}});
      continue;
    }
    if (match.rule->refuse)
      return InTensor(name,
                      Invalid("the recipe refuses it: ", *match.rule->refuse));
    if (match.rule->drop) continue;
    const absl::StatusOr<int64_t> entry = TakeEntry(match);
    NPUREF_RETURN_IF_ERROR(InTensor(name, entry.status()));
    const auto [place, is_new] =
        places.try_emplace({match.rule, match.captures}, open.size());
    if (is_new)
      open.push_back({.group = {.rule = match.rule,
                                .captures = std::move(match.captures)}});
    open[place->second].found[{*entry, match.part}] = source;
  }
  std::vector<SourceGroup> groups;
  for (OpenGroup& group : open) {
    NPUREF_ASSIGN_OR_RETURN(groups.emplace_back(),
                            Close(std::move(group), tensors));
  }
  return groups;
}

}  // namespace npuref
