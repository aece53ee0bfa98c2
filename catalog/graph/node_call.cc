#include "npuref/catalog/graph/node_call.h"

#include <cmath>
#include <cstdint>
#include <utility>
#include <variant>

#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/catalog/catalog.h"

namespace npuref {
namespace {

// A graph keeps every number as a float64.
Json JsonOfAttribute(const Attribute& attribute) {
  if (const auto* list = std::get_if<Shape>(&attribute)) return ToJson(*list);
  if (const auto* text = std::get_if<std::string>(&attribute)) return *text;
  if (const auto* flag = std::get_if<bool>(&attribute)) return *flag;
  const double number = std::get<double>(attribute);
  const bool is_whole =
      number == std::floor(number) && std::fabs(number) < 0x1p53;
  return is_whole ? Json(static_cast<int64_t>(number)) : Json(number);
}

}  // namespace

absl::StatusOr<const Operator*> OperatorOf(const Node& node) {
  return FindOperator(node.op,
                      [](const Operator& op) { return op.can_be_node; });
}

OutputWish WishOf(const Node& node) {
  return {.type = node.type, .storage = node.storage, .shape = node.shape};
}

absl::StatusOr<std::unique_ptr<Problem>> BindNode(
    const Node& node, std::span<const Layout> inputs,
    std::vector<OutputWish> outputs) {
  NPUREF_ASSIGN_OR_RETURN(const Operator* op, OperatorOf(node));
  const size_t ports = inputs.empty() ? 0 : node.PortOf(inputs.size() - 1) + 1;
  if (inputs.size() < op->RequiredInputs() || ports > op->inputs.size()) {
    const bool has_optional = op->inputs.size() > op->RequiredInputs();
    return Invalid(op->name, " takes ", op->RequiredInputs(),
                   has_optional ? absl::StrCat(" to ", op->inputs.size()) : "",
                   " inputs, not ", ports);
  }
  Json attributes = Json::object();
  for (const auto& [key, value] : node.attributes)
    attributes[key] = JsonOfAttribute(value);
  const JsonField options = JsonField::Of(std::move(attributes), "");
  NPUREF_RETURN_IF_ERROR(op->CheckOptions(options, {}));
  return op->Bind({.options = options,
                   .inputs = ByPort(*op, node, inputs),
                   .outputs = std::move(outputs),
                   .inherits_format = true});
}

}  // namespace npuref
