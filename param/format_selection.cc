#include "npuref/param/format_selection.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>
#include <utility>
#include <variant>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/format.h"
#include "npuref/layout/storage.h"
#include "npuref/param/graph_walk.h"

namespace npuref {
namespace {

std::vector<FormatWish> UpstreamTable() {
  std::vector<FormatWish> table = {{"Conv2D", 0, "NC1HWC0", 4},
                                   {"Conv2D", 1, "FRACTAL_Z", 4},
                                   {"ApplyMomentum", 1, ""}};
  for (const int input : {3, 4, 5, 6})
    table.push_back({"BNTrainingUpdate", input, "NC1HWC0", {}, 4});
  return table;
}

bool IsSpecial(std::string_view format) {
  return IsOneOf(format,
                 "NC1HWC0 NC1HWC0_C04 NDC1HWC0 C1HWNCoC0 FRACTAL_Z "
                 "FRACTAL_Z_C04 FRACTAL_Z_3D "
                 "FRACTAL_NZ FRACTAL_ZN_LSTM FRACTAL_ZN_RNN NC1KHKWHWC0");
}

absl::StatusOr<std::string> FormatName(std::string_view text) {
  // MindSpore can choose this one, though we cannot store it.
  if (IsOneOf(text, "NC1KHKWHWC0")) return "NC1KHKWHWC0";
  NPUREF_ASSIGN_OR_RETURN(const Format format, Format::Parse(text));
  return std::string(format.name());
}

std::string DefaultFormat(const Node& node) {
  return node.shape && node.shape->size() == 4 ? "NCHW" : "ND";
}

absl::StatusOr<int64_t> GroupsOf(const Node& user) {
  const auto found = user.attributes.find("groups");
  if (found == user.attributes.end()) return 0;
  const double* groups = std::get_if<double>(&found->second);
  if (groups == nullptr || *groups != std::floor(*groups) || *groups < 1 ||
      *groups > 65535)
    return Invalid("groups of ", Quoted(user.name), " must be from 1 to 65535");
  return static_cast<int64_t>(*groups);
}

class Chooser {
 public:
  Chooser(const Graph& graph, std::vector<FormatWish> table, Warnings& warnings)
      : graph_(graph), table_(std::move(table)), warnings_(warnings) {
    std::map<std::tuple<std::string, int64_t, int>, int> numbers;
    for (const Node& user : graph.nodes) {
      const absl::StatusOr<int64_t> groups = GroupsOf(user);
      const std::optional<Shape>& first_input =
          user.sources.empty() ? user.shape
                               : graph.nodes[user.sources[0]].shape;
      const auto kind =
          numbers
              .try_emplace({user.op, groups.value_or(-1),
                            first_input ? first_input->size() : -1},
                           numbers.size())
              .first;
      kinds_.push_back(kind->second);
    }
  }

  absl::StatusOr<std::vector<FormatChoice>> ChooseAll() {
    // An accumulator follows its weight, so accumulators go last.
    for (const bool accumulators : {false, true}) {
      for (int i = 0; i < std::ssize(graph_.nodes); ++i) {
        const Node& node = graph_.nodes[i];
        if (node.kind != Node::kParameter ||
            walk_.WeightOf(i).has_value() != accumulators)
          continue;
        NPUREF_ASSIGN_OR_RETURN(
            FormatChoice choice,
            Within("parameter " + Quoted(node.name), Choose(i)));
        choices_[i] = std::move(choice);
      }
    }
    std::vector<FormatChoice> choices;
    for (auto& [place, choice] : choices_) choices.push_back(std::move(choice));
    return choices;
  }

 private:
  absl::StatusOr<FormatChoice> Choose(int parameter) {
    const Node& node = graph_.nodes[parameter];
    FormatChoice choice = {node.name, FormatChoice::kOff, DefaultFormat(node)};
    if (!node.current_format.empty()) {
      NPUREF_ASSIGN_OR_RETURN(choice.format, FormatName(node.current_format));
    }
    if (!graph_.choose_formats) return choice;
    if (node.info && !node.info->storage_format.empty()) {
      choice.rule = FormatChoice::kExplicit;
      NPUREF_ASSIGN_OR_RETURN(choice.format,
                              FormatName(node.info->storage_format));
      choice.on_device = true;
    } else if (!node.current_format.empty()) {
      choice.rule = FormatChoice::kAlreadySet;
      choice.on_device = IsSpecial(choice.format);
    } else {
      return FromTable(parameter);
    }
    if (choice.on_device)
      choice.groups =
          node.storage.value_or(Storage()).options.groups.value_or(1);
    if (choice.groups < 0 || choice.groups > 65535)
      return Invalid("groups is ", choice.groups, "; the most is 65535");
    return choice;
  }

  // Users of one kind have the same wish, and the last wish wins. Direct uses
  // all count, since an accumulator follows the weight of its own user.
  std::vector<Use> LastUseOfEachKind(int parameter) const {
    LeaveIfStopped();
    const std::vector<Use> all = walk_.RealUses(parameter);
    const size_t direct = walk_.DirectUseCount(parameter);
    std::set<std::pair<int, int>> seen;
    std::vector<Use> kept;
    for (size_t i = all.size(); i-- > 0;) {
      if (seen.insert({kinds_[all[i].node], all[i].input}).second || i < direct)
        kept.push_back(all[i]);
    }
    std::ranges::reverse(kept);
    return kept;
  }

  absl::StatusOr<FormatChoice> FromTable(int parameter) {
    const Node& node = graph_.nodes[parameter];
    FormatChoice choice = {node.name, FormatChoice::kDefault,
                           DefaultFormat(node)};
    for (const Use& use : LastUseOfEachKind(parameter)) {
      NPUREF_ASSIGN_OR_RETURN(const std::optional<FormatChoice> wanted,
                              WishOf(parameter, use));
      if (!wanted) continue;
      if (choice.on_device && Shown(choice) != Shown(*wanted)) {
        warnings_.push_back(absl::StrCat(
            "parameter ", Quoted(node.name), ": ", Quoted(choice.user),
            " wants ", Shown(choice), ", but ", Quoted(wanted->user), " wants ",
            Shown(*wanted), " and comes later"));
      }
      choice = *wanted;
    }
    return choice;
  }

  absl::StatusOr<std::optional<FormatChoice>> WishOf(int parameter,
                                                     const Use& use) const {
    const Node& user = graph_.nodes[use.node];
    const auto wish = std::ranges::find_if(table_, [&](const FormatWish& w) {
      return w.input == use.input && absl::EqualsIgnoreCase(w.op, user.op);
    });
    if (wish == table_.end()) return std::nullopt;
    for (const auto& [node, rank] :
         {std::pair(parameter, wish->rank),
          std::pair(user.sources[0], wish->first_input_rank)}) {
      if (!rank) continue;
      const Node& value = graph_.nodes[node];
      if (!value.shape)
        return Invalid(Quoted(user.name), " needs the shape of ",
                       Quoted(value.name));
      if (value.shape->size() != *rank) return std::nullopt;
    }
    FormatChoice choice = {graph_.nodes[parameter].name,
                           FormatChoice::kTable,
                           "",
                           true,
                           0,
                           user.name};
    if (!wish->format.empty()) {
      NPUREF_ASSIGN_OR_RETURN(choice.format, FormatName(wish->format));
      NPUREF_ASSIGN_OR_RETURN(choice.groups, GroupsOf(user));
      return choice;
    }
    const auto weight = choices_.find(user.sources[0]);
    if (weight == choices_.end() || user.sources[use.input] != parameter ||
        !weight->second.on_device ||
        weight->second.format == DefaultFormat(graph_.nodes[parameter]))
      return std::nullopt;
    choice.format = weight->second.format;
    choice.groups = weight->second.groups;
    return choice;
  }

  static std::string Shown(const FormatChoice& choice) {
    return choice.groups > 1
               ? absl::StrCat(choice.format, " in ", choice.groups, " groups")
               : choice.format;
  }

  const Graph& graph_;
  const GraphWalk walk_{graph_};
  const std::vector<FormatWish> table_;
  Warnings& warnings_;
  // For each node, a number that stands for all that its wishes depend on: its
  // operator, its groups and the rank of its first input.
  std::vector<int> kinds_;
  std::map<int, FormatChoice> choices_;
};

}  // namespace

std::optional<int64_t> FormatChoice::Number() const {
  const absl::StatusOr<Format> parsed = Format::Parse(format);
  if (!parsed.ok() || parsed->entry().number < 0) return std::nullopt;
  return parsed->entry().number | groups << 8;
}

std::string_view Name(FormatChoice::Rule rule) {
  constexpr std::string_view kNames[] = {"off", "explicit", "already set",
                                         "table", "default"};
  return kNames[rule];
}

absl::StatusOr<std::vector<FormatChoice>> ChooseFormats(
    const Graph& graph, const std::vector<FormatWish>& more,
    Warnings& warnings) {
  std::vector<FormatWish> table(more.rbegin(), more.rend());
  for (const FormatWish& wish : UpstreamTable()) table.push_back(wish);
  return Chooser(graph, std::move(table), warnings).ChooseAll();
}

}  // namespace npuref
