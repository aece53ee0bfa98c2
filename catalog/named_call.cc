#include "npuref/catalog/named_call.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/catalog/call.h"
#include "npuref/catalog/catalog.h"
#include "npuref/catalog/input_values.h"

namespace npuref {
namespace {

// A value for the first output, or a list for all.
std::vector<JsonField> ForEachOutput(const JsonField& field) {
  return field.IsList() ? field.Items() : std::vector<JsonField>{field};
}

std::vector<OutputWish> ReadWishes(const JsonField& options) {
  const std::vector<JsonField> types = ForEachOutput(options["out_dtype"]);
  const std::vector<JsonField> formats = ForEachOutput(options["out_format"]);
  std::vector<OutputWish> wishes(std::max(types.size(), formats.size()));
  for (size_t port = 0; port < wishes.size(); ++port) {
    if (port < types.size() && types[port])
      wishes[port].type = types[port].Type();
    if (port < formats.size() && formats[port])
      wishes[port].storage = Storage{.format = formats[port].Text()};
  }
  return wishes;
}

}  // namespace

absl::StatusOr<NamedCall> NamedCall::Bind(
    const Operator& op, const std::map<std::string, TensorRef>& named,
    const JsonField& options, std::vector<OutputWish> outputs) {
  NamedCall bound = {
      .entry = &op,
      .inputs = std::vector<std::optional<TensorRef>>(op.inputs.size())};
  Call call = {.options = options, .outputs = std::move(outputs)};
  call.inputs.resize(op.inputs.size());
  for (const auto& [name, tensor] : named) {
    NPUREF_ASSIGN_OR_RETURN(const size_t port, op.FindInput(name));
    NPUREF_RETURN_IF_ERROR(Within(name, tensor.Check()));
    bound.inputs[port] = tensor;
    call.inputs[port] = tensor.layout;
  }
  NPUREF_ASSIGN_OR_RETURN(bound.problem, op.Bind(std::move(call)));
  bound.warnings = bound.problem->warnings();
  NPUREF_RETURN_IF_ERROR(
      CheckInputValues(op, *bound.problem, bound.inputs, bound.warnings));
  return bound;
}

absl::StatusOr<JsonField> ParseOptionsOf(
    const Operator& op, std::string_view text,
    std::span<const std::string_view> other_keys) {
  NPUREF_ASSIGN_OR_RETURN(
      JsonField options,
      Within("options", JsonField::Parse(text.empty() ? "{}" : text)));
  NPUREF_RETURN_IF_ERROR(op.CheckOptions(options, other_keys));
  return options;
}

absl::StatusOr<const Operator*> OperatorNamed(std::string_view name) {
  return FindOperator(name, [](const Operator&) { return true; });
}

absl::StatusOr<NamedCall> NamedCall::Parse(
    std::string_view op, const std::map<std::string, TensorRef>& named,
    std::string_view options) {
  constexpr std::string_view kOutputKeys[] = {"out_dtype", "out_format"};
  NPUREF_ASSIGN_OR_RETURN(const Operator* found, OperatorNamed(op));
  NPUREF_ASSIGN_OR_RETURN(const JsonField json,
                          ParseOptionsOf(*found, options, kOutputKeys));
  return Bind(*found, named, json, ReadWishes(json));
}

absl::StatusOr<std::vector<Tensor>> NamedCall::RunOn(Inputs data,
                                                     ThreadPool* pool,
                                                     Warnings& found) const {
  found = problem->warnings();
  NPUREF_RETURN_IF_ERROR(CheckInputValues(*entry, *problem, data, found));
  return problem->Run(data, pool);
}

absl::StatusOr<std::vector<Tensor>> CallOperator(
    std::string_view op, const std::map<std::string, TensorRef>& inputs,
    std::string_view options, ThreadPool* pool, Warnings* warnings) {
  NPUREF_ASSIGN_OR_RETURN(const NamedCall call,
                          NamedCall::Parse(op, inputs, options));
  if (warnings != nullptr) *warnings = call.warnings;
  return call.problem->Run(call.inputs, pool);
}

}  // namespace npuref
