// DynamicQuant: its entry, and the check of a call. ops/ has the arithmetic.

#include "npuref/ops/dynamic_quant.h"

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/catalog/common_options.h"
#include "npuref/catalog/operator.h"

namespace npuref {
namespace {

class DynamicQuantProblem : public Problem {
 public:
  using Problem::Problem;

  absl::StatusOr<std::vector<Tensor>> Run(Inputs inputs,
                                          ThreadPool* pool) const override {
    const DynamicQuant quant = {
        .x = *inputs[0], .smooth_scales = inputs[1], .group_index = inputs[2]};
    NPUREF_ASSIGN_OR_RETURN(DynamicQuant::Result result,
                            quant.Run(outputs()[0], outputs()[1], pool));
    std::vector<Tensor> tensors;
    tensors.push_back(std::move(result.y));
    tensors.push_back(std::move(result.scale));
    return tensors;
  }

  absl::Status Describe(Inputs /*inputs*/, Json& manifest) const override {
    manifest["dst_type"] = Name(outputs()[0].type());
    return absl::OkStatus();
  }
};

absl::Status CheckSmoothing(const Layout& x,
                            const std::optional<Layout>& smooth,
                            const std::optional<Layout>& groups) {
  if (!smooth)
    return groups ? Invalid("group_index needs smooth_scales")
                  : absl::OkStatus();
  Shape needed = {x.shape().back()};
  if (groups) {
    if (!IsInteger(groups->type()) || groups->shape().size() != 1)
      return Invalid("group_index is ", groups->ToString(),
                     ", not a list of integers");
    needed = {groups->shape()[0], x.shape().back()};
  }
  if (IsFloat(smooth->type()) && smooth->shape() == needed)
    return absl::OkStatus();
  return Invalid("smooth_scales is ", smooth->ToString(),
                 ", not floats of shape ", ToString(needed));
}

absl::StatusOr<std::unique_ptr<Problem>> BindDynamicQuant(const Call& call) {
  const Layout& x = *call.inputs[0];
  if (!IsFloat(x.type()) || Bits(x.type()) > 32 || x.shape().empty())
    return Invalid("x is ", x.ToString(),
                   ", not rows of floats of up to 32 bits");
  NPUREF_RETURN_IF_ERROR(CheckSmoothing(x, call.inputs[1], call.inputs[2]));
  const JsonField dst_type = call.options["dst_type"];
  NPUREF_ASSIGN_OR_RETURN(
      const Layout y,
      call.PlainOutput(0, dst_type ? ReadType(dst_type) : DataType::kInt8,
                       x.shape()));
  if (!QuantisedMaximum(y.type())) {
    return Invalid("y cannot be ", Name(y.type()),
                   ", only int8, int4, float8_e4m3fn, float8_e5m2 or hifloat8");
  }
  Shape rows = x.shape();
  rows.pop_back();
  NPUREF_ASSIGN_OR_RETURN(const Layout scale,
                          call.PlainOutput(1, DataType::kFloat32, rows));
  if (scale.type() != DataType::kFloat32)
    return Invalid("scale is float32, not ", Name(scale.type()));
  return std::make_unique<DynamicQuantProblem>(std::vector{y, scale});
}

constexpr Port kDynamicQuantInputs[] = {
    {.name = "x", .help = "One token in each row, which is the last axis"},
    {.name = "smooth_scales",
     .help = "A row that multiplies each row of x first, or one for each group",
     .optional = true},
    {.name = "group_index",
     .help = "The row of x at which each group ends",
     .optional = true}};
constexpr Port kDynamicQuantOutputs[] = {
    {.name = "y", .help = "The quantised values"},
    {.name = "scale", .help = "One float32 for each row"}};
constexpr Option kDynamicQuantOptions[] = {
    {.name = "dst_type",
     .kind = Option::kType,
     .value_name = "TYPE",
     .help = "That of y: int8, int4, float8_e4m3fn, float8_e5m2 or hifloat8",
     .by_default = "int8"}};

}  // namespace

extern const Operator kDynamicQuant = {
    .name = "DynamicQuant",
    .summary = "Scales each row into a narrow type, and gives the scales",
    .inputs = kDynamicQuantInputs,
    .outputs = kDynamicQuantOutputs,
    .options = kDynamicQuantOptions,
    .example = R"({"dst_type": "float8_e4m3fn",
        "inputs": [{"name": "x", "dtype": "float16", "shape": [2, 3, 40]},
                   {"name": "smooth_scales", "dtype": "float16", "shape": [40]}],
        "outputs": [{"name": "y"}, {"name": "scale"}]})",
    .bind = BindDynamicQuant};

}  // namespace npuref
