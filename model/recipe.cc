#include "npuref/model/recipe.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"

namespace npuref {
namespace {

constexpr int64_t kMostFields = 1024;
constexpr int64_t kMostParts = 1024;

class RuleReader {
 public:
  RuleReader(const JsonField& field, RecipeVariables& variables)
      : field_(field), variables_(variables) {}

  RecipeRule ReadRule() && {
    field_.AllowOnly({"note",         "from",    "to",     "when",   "dtype",
                      "unless_shape", "drop",    "refuse", "view",   "pad",
                      "cut",          "fields",  "units",  "repeat", "multiple",
                      "packs",        "join",    "stack",  "count",  "deal",
                      "transpose",    "squeeze", "cast",   "format", "alias"});
    ReadParts();
    ReadConditions();
    ReadCuts();
    ReadLastSteps();
    if (!rule_.from.empty()) ReadNames();
    return std::move(rule_);
  }

  RecipeRule ReadLaterRule() && {
    field_.AllowOnly({"note", "from", "when", "dtype", "transpose", "squeeze",
                      "cast", "format"});
    rule_.from.push_back({.name = PatternToMatch(field_["from"])});
    ReadConditions();
    ReadLastSteps();
    return std::move(rule_);
  }

 private:
  // Calls use() with the value, or with that of the variable that it names.
  void With(const JsonField& field,
            absl::FunctionRef<void(const JsonField&)> use) {
    if (!field) return;
    if (!RecipeVariables::IsReference(field.value())) return use(field);
    const std::string key = field.Text().substr(1);
    const std::string label = "the recipe's variable " + Quoted(key);
    const JsonField value = JsonField::Of(variables_.Find(key), label);
    if (!value) {
      return rule_.fault.Update(Invalid(
          label, " has no value: config.json lacks it, so give it with --set"));
    }
    use(value);
    rule_.fault.Update(value.status());
  }

  // `out` is a number, or an optional one.
  template <typename Number>
  void ReadNumber(const JsonField& field, int64_t least, int64_t most,
                  Number& out) {
    With(field, [&](const JsonField& value) {
      const int64_t number = value.Integer();
      if (number < least || number > most)
        value.Fail(
            absl::StrCat("expected ", least, " to ", most, ", not ", number));
      out = std::clamp(number, least, most);
    });
  }

  void ReadSwitch(const JsonField& field, bool& out) {
    With(field, [&](const JsonField& value) { out = value.Bool(); });
  }

  void ReadType(const JsonField& field, std::optional<DataType>& out) {
    With(field, [&](const JsonField& value) { out = value.Type(); });
  }

  static NamePattern PatternToMatch(const JsonField& field) {
    NamePattern pattern = field.Take(NamePattern::Parse(field.Text()));
    if (pattern.RepeatsACapture())
      field.Fail("two of its captures have one name");
    return pattern;
  }

  void ReadUnits(const JsonField& field, RecipePart& part) {
    ReadNumber(field["units"], 1, kMaxElements, part.units);
    if (const JsonField units = field["units"])
      part.units_variable = units.IsText() ? units.Text() : "";
    ReadSwitch(field["repeat"], part.repeat);
  }

  void ReadParts() {
    RecipePart common;
    ReadUnits(field_, common);
    const JsonField from = field_["from"];
    const std::vector<JsonField> items =
        from.IsList() ? from.Items() : std::vector{from};
    if (items.empty() || std::ssize(items) > kMostParts)
      return from.Fail(absl::StrCat("expected 1 to ", kMostParts, " parts"));
    for (const JsonField& item : items) {
      RecipePart& part = rule_.from.emplace_back(common);
      if (item.IsObject()) {
        item.AllowOnly({"name", "units", "repeat"});
        ReadUnits(item, part);
      }
      part.name = PatternToMatch(item.IsObject() ? item["name"] : item);
      if (part.name.CaptureNames() != rule_.from[0].name.CaptureNames())
        item.Fail("each part must have the same captures");
    }
  }

  void ReadConditions() {
    if (const JsonField when = field_["when"]) {
      for (const auto& [key, wanted] : when.Members()) {
        const Json& value = wanted.value();
        const Json resolved = RecipeVariables::IsReference(value)
                                  ? variables_.Find(wanted.Text().substr(1))
                                  : value;
        if (variables_.Find(key) != resolved) rule_.is_active = false;
      }
    }
    With(field_["dtype"], [&](const JsonField& types) {
      for (const JsonField& type :
           types.IsList() ? types.Items() : std::vector{types})
        rule_.types.push_back(type.Type());
    });
    if (const JsonField extents = field_["unless_shape"]) {
      Shape& shape = rule_.unless_shape.emplace();
      for (const JsonField& extent : extents.Items()) {
        if (shape.full()) return extents.Fail("it has too many axes");
        shape.push_back(-1);
        ReadNumber(extent, 0, kMaxElements, shape.back());
      }
    }
  }

  void ReadCuts() {
    ReadSwitch(field_["drop"], rule_.drop);
    if (const JsonField text = field_["refuse"]) rule_.refuse = text.Text();
    ReadType(field_["view"], rule_.view);
    ReadNumber(field_["pad"], 1, kMaxElements, rule_.pad);
    ReadNumber(field_["cut"], -kMaxRank, kMaxRank - 1, rule_.cut);
    ReadNumber(field_["fields"], 1, kMostFields, rule_.fields);
    // Quantisers write -1 for a group that is the whole row.
    ReadNumber(field_["multiple"], -1, kMaxElements, rule_.multiple);
    rule_.multiple = std::max<int64_t>(rule_.multiple, 1);
    ReadNumber(field_["packs"], 1, 64, rule_.packs);
    ReadNumber(field_["join"], -kMaxRank, kMaxRank - 1, rule_.join);
    if (const JsonField capture = field_["stack"]) rule_.stack = capture.Text();
    ReadNumber(field_["count"], 0, kMaxElements, rule_.count);
    ReadSwitch(field_["deal"], rule_.deal);

    if (rule_.deal && rule_.cut) {
      rule_.fault.Update(
          Invalid("a rule cannot both \"cut\" and \"deal\": no rank would hold "
                  "the rest of what one is dealt"));
    }

    constexpr std::pair<std::string_view, std::string_view> kNeeds[] = {
        {"pad", "cut"},
        {"fields", "cut"},
        {"packs", "multiple"},
        {"count", "stack"},
        {"deal", "stack"}};
    for (const auto& [key, needed] : kNeeds) {
      const bool is_used = field_[key] && field_[key].value() != Json(false);
      if (is_used && !field_[needed])
        field_[key].Fail("it needs " + Quoted(needed));
    }
  }

  void ReadLastSteps() {
    ReadSwitch(field_["transpose"], rule_.transpose);
    ReadSwitch(field_["squeeze"], rule_.squeeze);
    ReadType(field_["cast"], rule_.cast);
    With(field_["format"], [&](const JsonField& format) {
      rule_.format = format.Take(FormatRequest::Parse(format.Text()));
    });
  }

  void ReadNames() {
    std::set<std::string> known = rule_.from[0].name.CaptureNames();
    if (rule_.stack && known.erase(*rule_.stack) == 0)
      field_["stack"].Fail("\"from\" has no capture " + Quoted(*rule_.stack));
    const auto read = [&](const JsonField& field) {
      NamePattern pattern = field.Take(NamePattern::Parse(field.Text()));
      for (const std::string& capture : pattern.CaptureNames()) {
        if (known.contains(capture)) continue;
        field.Fail(absl::StrCat("capture ", Quoted(capture),
                                capture == rule_.stack
                                    ? " is stacked, and so has no one text"
                                    : " is not in \"from\""));
      }
      return pattern;
    };
    const bool needs_new_name = rule_.stack && !rule_.drop && !rule_.refuse;
    rule_.to = field_["to"] || needs_new_name ? read(field_["to"])
                                              : rule_.from[0].name;
    if (field_["alias"]) rule_.alias = read(field_["alias"]);
  }

  const JsonField& field_;
  RecipeVariables& variables_;
  RecipeRule rule_;
};

}  // namespace

absl::StatusOr<Recipe> Recipe::Read(const JsonField& root,
                                    RecipeVariables& variables) {
  root.AllowOnly(
      {"note", "model_types", "include", "defaults", "rules", "then"});
  for (const JsonField& type : root["model_types"].ItemsIfAny()) type.Text();
  if (root["include"]) root["include"].Text();
  if (root["defaults"]) root["defaults"].Members();
  Recipe recipe;
  for (const JsonField& rule : root["rules"].ItemsIfAny())
    recipe.rules.push_back(RuleReader(rule, variables).ReadRule());
  for (const JsonField& rule : root["then"].ItemsIfAny())
    recipe.then.push_back(RuleReader(rule, variables).ReadLaterRule());
  NPUREF_RETURN_IF_ERROR(root.status());
  return recipe;
}

}  // namespace npuref
