#include "npuref/catalog/quantiser.h"

#include "absl/strings/str_replace.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/text.h"

namespace npuref {

std::unique_ptr<Problem> QuantiserProblem::OfSteps(
    const Layout& y, Rounding rounding, StepMaker steps,
    std::optional<GroupListInput> groups, std::optional<int64_t> columns) {
  const int64_t row_length =
      columns.value_or(y.shape().empty() ? 1 : y.shape().back());
  const auto run =
      [=](Inputs inputs,
          ThreadPool* pool) -> absl::StatusOr<std::vector<Tensor>> {
    NPUREF_ASSIGN_OR_RETURN(std::vector<RowStep> own, steps(inputs));
    return Only(
        MapRows(*inputs[0], row_length, std::move(own), y, rounding, pool));
  };
  return std::make_unique<QuantiserProblem>(std::vector{y}, run, groups);
}

absl::Status QuantiserProblem::Describe(Inputs /*inputs*/,
                                        Json& manifest) const {
  manifest["dst_type"] = Name(outputs()[0].type());
  return absl::OkStatus();
}

absl::Status CheckTypeOf(std::string_view name, const Layout& tensor,
                         std::string_view types) {
  if (IsOneOf(Name(tensor.type()), types)) return absl::OkStatus();
  return Invalid(name, " cannot be ", Name(tensor.type()), ", only ",
                 absl::StrReplaceAll(types, {{" ", ", "}}));
}

absl::StatusOr<Layout> QuantisedOutput(const Call& call, DataType by_default,
                                       std::string_view types) {
  NPUREF_ASSIGN_OR_RETURN(
      Layout y, call.PlainOutput(0, by_default, call.inputs[0]->shape()));
  NPUREF_RETURN_IF_ERROR(CheckTypeOf("y", y, types));
  return y;
}

absl::StatusOr<GroupListInput> BindGroupIndex(const Call& call, size_t port,
                                              std::string_view values_name,
                                              const Layout& values) {
  Shape rows = call.inputs[0]->shape();
  if (rows.empty() || values.shape().size() != 2 ||
      values.shape()[1] != rows.back()) {
    return Invalid(values_name, " is ", values.ToString(),
                   ", not a row of x's length for each group");
  }
  rows.pop_back();
  const GroupList list = {.experts = values.shape()[0],
                          .rows = ElementCount(rows)};
  NPUREF_RETURN_IF_ERROR(Within("group_index", list.Check(*call.inputs[port])));
  return GroupListInput{.port = port, .list = list};
}

absl::StatusOr<RowStep> GroupStep(const GroupListInput& groups, Inputs inputs,
                                  const TensorRef& values) {
  NPUREF_ASSIGN_OR_RETURN(
      std::vector<RowGroup> rows,
      Within("group_index", groups.list.Read(*inputs[groups.port])));
  NPUREF_ASSIGN_OR_RETURN(RowOperand operand,
                          RowOperand::ByGroup(values, std::move(rows)));
  return RowStep{.op = RowOp::kMultiply, .operand = std::move(operand)};
}

}  // namespace npuref
