#include "npuref/catalog/input_values.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/ops/gemm/held_tensor.h"
#include "npuref/ops/packed_scale.h"

namespace npuref {
namespace {

absl::Status WarnOfPackedScale(std::string_view name, const TensorRef& scale,
                               DataType out_type, Warnings& warnings) {
  NPUREF_ASSIGN_OR_RETURN(const HeldTensor plain,
                          HeldTensor::Plain(scale, scale.layout.type()));
  const std::span words(plain.as<uint64_t>(),
                        ElementCount(scale.layout.shape()));
  const auto is_unsigned = [](uint64_t word) {
    return (word & kSignedOutputBit) == 0;
  };
  const auto shifts = [](uint64_t word) { return (word & kShiftBit) != 0; };
  if (out_type == DataType::kInt8 && std::ranges::any_of(words, is_unsigned))
    warnings.push_back(absl::StrCat(
        name, " has bit 46 clear, so a device would write uint8 and not int8"));
  if (std::ranges::any_of(words, shifts)) {
    warnings.push_back(
        absl::StrCat(name,
                     " has bit 36 set, so architecture 2201 would first shift "
                     "the sum right, which npuref does not"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckInputValues(const Operator& op, const Problem& problem,
                              Inputs inputs, Warnings& warnings) {
  if (const std::optional<GroupListInput> groups = problem.group_list();
      groups && HasData(*inputs[groups->port])) {
    NPUREF_RETURN_IF_ERROR(
        Within(op.inputs[groups->port].name,
               groups->list.Read(*inputs[groups->port]).status()));
  }
  for (size_t port = 0; port < inputs.size(); ++port) {
    if (!inputs[port] || !IsPackedScale(inputs[port]->layout.type()) ||
        !HasData(*inputs[port]))
      continue;
    const std::optional<ProductForm> form = problem.product();
    if (form && form->inputs[port] == ProductInput::kScale)
      NPUREF_RETURN_IF_ERROR(
          WarnOfPackedScale(op.inputs[port].name, *inputs[port],
                            problem.outputs()[0].type(), warnings));
  }
  return absl::OkStatus();
}

}  // namespace npuref
