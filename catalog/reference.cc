#include "npuref/catalog/reference.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "nlohmann/json.hpp"
#include "npuref/base/table.h"
#include "npuref/catalog/catalog.h"

namespace npuref {
namespace {

// The kind, the name and the help of each port and option.
Rows PartsOf(const Operator& op) {
  Rows rows;
  for (const auto& [kind, ports] :
       {std::pair("input", op.inputs), std::pair("output", op.outputs)}) {
    for (const Port& port : ports)
      rows.push_back({absl::StrCat(port.optional ? "optional " : "", kind),
                      std::string(port.name), std::string(port.help)});
  }
  for (const Option& option : op.options)
    rows.push_back({"option", std::string(option.name), HelpOf(option)});
  return rows;
}

std::string NotesOn(const Operator& op) {
  std::string text;
  std::vector<std::string_view> aliases =
      absl::StrSplit(op.aliases, ' ', absl::SkipEmpty());
  std::erase_if(aliases, [&](std::string_view alias) {
    return FindOperator(alias) != &op;
  });
  if (!aliases.empty())
    absl::StrAppend(&text, "Other names: ", absl::StrJoin(aliases, ", "),
                    ".\n\n");
  if (op.IsVendors())
    absl::StrAppend(&text, op.formula, "\n\nFrom the vendor's ", op.source,
                    ".\n\n");
  if (!op.our_choice.empty())
    absl::StrAppend(&text, "Our choice: ", op.our_choice, "\n\n");
  return text;
}

std::string AsMarkdown(std::string_view text) {
  return absl::StrReplaceAll(text, {{"*", "\\*"}, {"|", "\\|"}});
}

}  // namespace

std::string OperatorListText() {
  Rows rows;
  for (const Operator* op : Catalog())
    rows.push_back({std::string(op->name), std::string(op->summary)});
  return Table(rows);
}

std::string OperatorText(const Operator& op) {
  Json example = {{"op", op.name}};
  example.update(JsonField::Parse(op.example)->value());
  return absl::StrCat(op.name, ": ", op.summary, ".\n\n", NotesOn(op),
                      Table(PartsOf(op)),
                      op.can_be_case ? "\nA case:\n" + JsonText(example) : "");
}

std::string OperatorsMarkdown() {
  std::string text;
  for (const Operator* op : Catalog()) {
    absl::StrAppend(&text, "\n## ", op->name, "\n\n", op->summary, ".\n\n",
                    AsMarkdown(NotesOn(*op)),
                    "| | name | meaning |\n|---|---|---|\n");
    for (const std::vector<std::string>& row : PartsOf(*op))
      absl::StrAppend(&text, "| ", row[0], " | `", row[1], "` | ",
                      AsMarkdown(row[2]), " |\n");
  }
  return text;
}

}  // namespace npuref
