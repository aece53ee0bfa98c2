#include "npuref/catalog/catalog.h"

#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/text.h"

namespace npuref {

// Declares an entry that another file defines, and gives its address.
#define NPUREF_ENTRY(entry)      \
  [] {                           \
    extern const Operator entry; \
    return &(entry);             \
  }()

std::span<const Operator* const> Catalog() {
  static const Operator* const kEntries[] = {
      NPUREF_ENTRY(kMatMul),
      NPUREF_ENTRY(kConv2D),
      NPUREF_ENTRY(kTransData),
      NPUREF_ENTRY(kCast),
      NPUREF_ENTRY(kAdd),
      NPUREF_ENTRY(kRelu),
      NPUREF_ENTRY(kLeakyRelu),
      NPUREF_ENTRY(kHcomAllReduce),
      NPUREF_ENTRY(kAllReduce),
      NPUREF_ENTRY(kReduceScatter),
      NPUREF_ENTRY(kAllGather),
      NPUREF_ENTRY(kAllToAll),
      NPUREF_ENTRY(kBroadcast),
      NPUREF_ENTRY(kRedistribute),
      NPUREF_ENTRY(kAscendQuant),
      NPUREF_ENTRY(kAscendQuantV2),
      NPUREF_ENTRY(kQuantize),
      NPUREF_ENTRY(kGroupQuant),
      NPUREF_ENTRY(kAscendAntiQuant),
      NPUREF_ENTRY(kAscendAntiQuantV2),
      NPUREF_ENTRY(kDequantBias),
      NPUREF_ENTRY(kTransQuantParamV2),
      NPUREF_ENTRY(kDynamicQuant),
      NPUREF_ENTRY(kDynamicQuantV2),
      NPUREF_ENTRY(kDynamicBlockQuant),
      NPUREF_ENTRY(kDynamicMxQuant),
      NPUREF_ENTRY(kAntiMxQuant),
      NPUREF_ENTRY(kMatMulV3),
      NPUREF_ENTRY(kBatchMatMulV3),
      NPUREF_ENTRY(kFusedMatMul),
      NPUREF_ENTRY(kGemmV3),
      NPUREF_ENTRY(kQuantBatchMatmulV3),
      NPUREF_ENTRY(kWeightQuantBatchMatmulV2),
      NPUREF_ENTRY(kGroupedMatmul),
      NPUREF_ENTRY(kConv2DV2),
      NPUREF_ENTRY(kConv3DV2),
      NPUREF_ENTRY(kQuantConv2D),
      NPUREF_ENTRY(kQuantConv3D),
      NPUREF_ENTRY(kMatmulAllReduce),
      NPUREF_ENTRY(kMatmulReduceScatter),
      NPUREF_ENTRY(kAllGatherMatmul),

  };
  return kEntries;
}

#undef NPUREF_ENTRY

namespace {

std::vector<std::string_view> AliasesOf(const Operator& op) {
  return absl::StrSplit(op.aliases, ' ', absl::SkipEmpty());
}

// An entry of that name comes before one that has it as an alias.
const Operator* FindFit(std::string_view name,
                        absl::FunctionRef<bool(const Operator&)> is_fit) {
  for (const Operator* op : Catalog()) {
    if (absl::EqualsIgnoreCase(name, op->name) && is_fit(*op)) return op;
  }
  for (const Operator* op : Catalog()) {
    if (!SpellingOf(*op, name).empty() && is_fit(*op)) return op;
  }
  return nullptr;
}

Json PortsJson(std::span<const Port> ports) {
  Json json = Json::array();
  for (const Port& port : ports) {
    json.push_back({{"name", port.name},
                    {"help", port.help},
                    {"optional", port.optional}});
  }
  return json;
}

}  // namespace

const Operator* FindOperator(std::string_view name) {
  return FindFit(name, [](const Operator&) { return true; });
}

absl::StatusOr<const Operator*> FindOperator(
    std::string_view name, absl::FunctionRef<bool(const Operator&)> is_fit) {
  if (const Operator* op = FindFit(name, is_fit)) return op;
  std::vector<std::string_view> names;
  for (const Operator* op : Catalog()) {
    if (is_fit(*op)) names.push_back(op->name);
  }
  return Invalid("operator ", Quoted(name), " is not one of ",
                 absl::StrJoin(names, ", "));
}

std::string_view SpellingOf(const Operator& op, std::string_view name) {
  if (absl::EqualsIgnoreCase(name, op.name)) return op.name;
  for (const std::string_view alias :
       absl::StrSplit(op.aliases, ' ', absl::SkipEmpty())) {
    if (absl::EqualsIgnoreCase(name, alias)) return alias;
  }
  return "";
}

std::string HelpOf(const Option& option) {
  if (option.by_default.empty()) return std::string(option.help);
  return absl::StrCat(option.help, "; by default ", option.by_default);
}

Json ToJson(const Operator& op) {
  Json options = Json::array();
  for (const Option& option : op.options)
    options.push_back({{"name", option.name}, {"help", HelpOf(option)}});
  return {{"name", op.name},
          {"summary", op.summary},
          {"aliases", AliasesOf(op)},
          {"inputs", PortsJson(op.inputs)},
          {"outputs", PortsJson(op.outputs)},
          {"options", std::move(options)},
          {"can_be_case", op.can_be_case},
          {"can_be_node", op.can_be_node},
          {"example", op.example},
          {"formula", op.formula},
          {"source", op.source},
          {"our_choice", op.our_choice}};
}

Json CatalogJson() {
  Json entries = Json::array();
  for (const Operator* op : Catalog()) entries.push_back(ToJson(*op));
  return entries;
}

}  // namespace npuref
