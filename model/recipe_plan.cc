#include "npuref/model/recipe_plan.h"

#include <utility>

#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/model/recipe_variables.h"
#include "npuref/param/strategy_checkpoint.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/strategy/strategy_json.h"
#include "npuref/serialization/viewed_tensor.h"

namespace npuref {
namespace {

void Rearrange(const RecipeRule& rule, Holding& holding) {
  if (rule.transpose) holding.Transpose();
  if (rule.squeeze) holding.Squeeze();
}

// Makes `type` the tensor's. Any that a cast has given it comes before.
void CastTo(DataType type, DataType source_type, PackedTensor& tensor) {
  if (type == tensor.type) return;
  if (tensor.type != source_type || !tensor.earlier_types.empty())
    tensor.earlier_types.push_back(tensor.type);
  tensor.type = type;
}

}  // namespace

absl::StatusOr<std::unique_ptr<RecipePlan>> RecipePlan::Make(
    PackRecord record) {
  std::unique_ptr<RecipePlan> plan(new RecipePlan);
  plan->record_ = std::move(record);
  const PackRecord& kept = plan->record_;
  plan->ranks = kept.ranks;
  plan->cast = kept.cast;

  NPUREF_RETURN_IF_ERROR(plan->ReadRecipe());
  NPUREF_ASSIGN_OR_RETURN(plan->flags_,
                          NameFlags::Parse(kept.formats, kept.casts));
  NPUREF_ASSIGN_OR_RETURN(const std::vector<SourceGroup> groups,
                          GroupSources(plan->recipe_.rules, kept.tensors));
  plan->uses_.resize(kept.tensors.size());
  for (const SourceGroup& group : groups)
    NPUREF_RETURN_IF_ERROR(plan->AddGroup(group));
  for (size_t source = 0; source < kept.tensors.size(); ++source) {
    if (!plan->uses_[source].result) plan->dropped.push_back(source);
  }
  return plan;
}

absl::Status RecipePlan::ReadRecipe() {
  const JsonField root = JsonField::Of(record_.recipe, "the recipe");
  const JsonField defaults = root["defaults"];
  RecipeVariables variables(record_.set, record_.config, defaults.value());
  NPUREF_ASSIGN_OR_RETURN(recipe_, Recipe::Read(root, variables));
  for (const auto& variable : record_.set.items()) {
    if (!variables.WasAskedFor(variable.key()))
      idle_variables_.push_back(variable.key());
  }
  return absl::OkStatus();
}

absl::StatusOr<RecipeCut> RecipePlan::CutOf(const SourceGroup& group,
                                            const RecipeRule& rule) {
  std::vector<ArrayInfo> parts;
  for (size_t position = 0; position < group.sources.size(); ++position) {
    const size_t source = group.sources[position];
    const ArrayInfo& info = record_.tensors[source];
    if (rule.view)
      NPUREF_RETURN_IF_ERROR(InTensor(
          info.name, ViewedShape(info.type, info.shape, *rule.view).status()));
    uses_[source] = {
        .result = tensors.size(), .position = position, .view = rule.view};
    const ArrayInfo viewed = ViewOf(source);
    if (position < rule.from.size()) parts.push_back(viewed);
    const ArrayInfo& first = parts[position % rule.from.size()];
    if (viewed.type != first.type || viewed.shape != first.shape) {
      return InTensor(
          info.name,
          Invalid("it is ", Name(viewed.type), " ", ToString(viewed.shape),
                  ", and so cannot be stacked on ", Quoted(first.name),
                  ", which is ", Name(first.type), " ", ToString(first.shape)));
    }
  }
  return RecipeCut::Make(rule, parts, group.stacked, record_.tp);
}

absl::Status RecipePlan::AddGroup(const SourceGroup& group) {
  static const auto* const kKeepWhole =
      new RecipeRule{.from = std::vector<RecipePart>(1)};
  const RecipeRule& rule = group.rule != nullptr ? *group.rule : *kKeepWhole;
  NPUREF_ASSIGN_OR_RETURN(const RecipeCut cut, CutOf(group, rule));
  const ArrayInfo first = ViewOf(group.sources[0]);
  PackedTensor tensor = {
      .name = group.rule != nullptr ? rule.to.Fill(group.captures) : first.name,
      .type = first.type,
      .sources = group.sources,
      .twins = rule.join ? 1 : rule.from.size()};
  const Result result = {.cut = cut, .rules = {&rule}};
  NPUREF_RETURN_IF_ERROR(AddResult(tensor, result));
  if (!rule.alias) return absl::OkStatus();
  tensor.name = rule.alias->Fill(group.captures);
  tensor.alias_of = tensors.size() - 1;
  return AddResult(std::move(tensor), result);
}

// Applies the last steps of the result's rule, those of "then", and the flags.
absl::Status RecipePlan::AddResult(PackedTensor tensor, Result result) {
  const auto [other, is_new] =
      index_of_name_.try_emplace(tensor.name, tensors.size());
  if (!is_new) {
    return Invalid(
        "the recipe gives the name ", Quoted(tensor.name), " to both ",
        Quoted(record_.tensors[tensors[other->second].sources[0]].name),
        " and ", Quoted(record_.tensors[tensor.sources[0]].name));
  }
  const DataType source_type = tensor.type;
  NPUREF_ASSIGN_OR_RETURN(
      const RuleMatch later,
      FirstMatch(recipe_.then,
                 {.name = tensor.name,
                  .type = result.rules[0]->cast.value_or(source_type)}));
  if (later.rule != nullptr) result.rules.push_back(later.rule);

  Holding holding = result.cut.EmptyHolding(0);
  FormatRequest format;
  for (const RecipeRule* rule : result.rules) {
    Rearrange(*rule, holding);
    if (rule->cast) CastTo(*rule->cast, source_type, tensor);
    if (rule->format) format = *rule->format;
  }
  NPUREF_ASSIGN_OR_RETURN(tensor.storage,
                          format.StorageFor(holding.shape.size()));
  DataType last_type = tensor.type;
  NPUREF_RETURN_IF_ERROR(flags_.Apply(tensor.name, holding.shape.size(),
                                      last_type, tensor.storage));
  CastTo(last_type, source_type, tensor);

  tensors.push_back(std::move(tensor));
  results_.push_back(std::move(result));
  return InTensor(tensors.back().name,
                  LayoutOf(tensors.size() - 1, 0).status());
}

Holding RecipePlan::HoldingOf(size_t index, int64_t rank, size_t begin,
                              size_t end) const {
  const Result& result = results_[index];
  Holding holding = result.cut.EmptyHolding(rank);
  for (size_t position = begin; position < end; ++position)
    result.cut.AddPieces(tensors[index].sources[position], position, rank,
                         holding);
  for (const RecipeRule* rule : result.rules) Rearrange(*rule, holding);
  return holding;
}

Holding RecipePlan::HoldingOf(size_t index, int64_t rank) const {
  return HoldingOf(index, rank, 0, tensors[index].sources.size());
}

Holding RecipePlan::HoldingOfSource(size_t source, size_t index,
                                    int64_t rank) const {
  const size_t position = uses_[source].position;
  return HoldingOf(index, rank, position, position + 1);
}

absl::StatusOr<Layout> RecipePlan::LayoutOf(size_t index, int64_t rank) const {
  return Layout::Make(tensors[index].type, HoldingOf(index, rank, 0, 0).shape,
                      tensors[index].storage);
}

RankNotes RecipePlan::NotesOfRank(int64_t rank) const {
  return {.rank = rank,
          .ranks = ranks,
          .strategy = CompactJsonText(ToJson(StrategyCheckpoint()))};
}

ArrayInfo RecipePlan::ViewOf(size_t source) const {
  ArrayInfo info = record_.tensors[source];
  if (const std::optional<DataType>& view = uses_[source].view) {
    info.shape = *ViewedShape(info.type, info.shape, *view);
    info.type = *view;
  }
  return info;
}

std::vector<size_t> RecipePlan::ResultsOf(size_t source) const {
  const std::optional<size_t>& result = uses_[source].result;
  if (!result) return {};
  const size_t next = *result + 1;
  if (next < tensors.size() && tensors[next].alias_of) return {*result, next};
  return {*result};
}

std::optional<size_t> RecipePlan::IndexOf(const std::string& name) const {
  const auto found = index_of_name_.find(name);
  return found == index_of_name_.end() ? std::nullopt
                                       : std::optional(found->second);
}

}  // namespace npuref
