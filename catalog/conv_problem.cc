#include "npuref/catalog/conv_problem.h"

#include <utility>

#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/catalog/common_options.h"
#include "npuref/catalog/vendor_product.h"
#include "npuref/layout/views.h"
#include "npuref/ops/convolution.h"
#include "npuref/ops/fused_product.h"
#include "npuref/ops/gemm/held_tensor.h"

namespace npuref {
namespace {

absl::StatusOr<Convolution> ConvolutionOf(const ConvPlan& plan,
                                          MatMulOptions arithmetic,
                                          Inputs inputs, DataType out_type) {
  arithmetic.out_type = out_type;
  for (size_t port = 0; port < inputs.size(); ++port) {
    if (inputs[port])
      SetProductInput(plan.inputs[port], *inputs[port], arithmetic);
  }
  const auto channels_first =
      [&](size_t port, const Shape& axes) -> absl::StatusOr<HeldTensor> {
    const TensorRef given = {.layout = Permuted(inputs[port]->layout, axes),
                             .bytes = inputs[port]->bytes};
    return plan.narrows_to_float16
               ? HeldTensor::Plain(given, DataType::kFloat16)
               : HeldTensor{.ref = given};
  };
  NPUREF_ASSIGN_OR_RETURN(const HeldTensor x, channels_first(0, plan.axes.x));
  NPUREF_ASSIGN_OR_RETURN(const HeldTensor filter,
                          channels_first(1, plan.axes.filter));
  return Convolution::Make(x, filter.ref, plan.geometry, plan.axes.x,
                           std::move(arithmetic));
}

class ConvProblem : public Problem {
 public:
  ConvProblem(Layout output, ConvPlan plan)
      : Problem({std::move(output)}), plan_(std::move(plan)) {}

  absl::StatusOr<std::vector<Tensor>> Run(Inputs inputs,
                                          ThreadPool* pool) const override {
    const Layout& layout = outputs()[0];
    NPUREF_ASSIGN_OR_RETURN(
        const Convolution convolution,
        ConvolutionOf(plan_, plan_.arithmetic, inputs, layout.type()));
    return Only(convolution.Run(layout, pool));
  }

  absl::Status Describe(Inputs inputs, Json& manifest) const override {
    NPUREF_ASSIGN_OR_RETURN(
        const Convolution convolution,
        ConvolutionOf(plan_, plan_.arithmetic, inputs, outputs()[0].type()));
    const ConvGeometry& geometry = plan_.geometry;
    manifest.update({{"strides", ToJson(geometry.strides)},
                     {"dilations", ToJson(geometry.dilations)},
                     {"pads", ToJson(geometry.pads)},
                     {"groups", geometry.groups}});
    DescribeArithmetic(convolution.without_pixels(), manifest);
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<Derivation>> Derive(
      Inputs inputs, const ResultPart& result) const override {
    NPUREF_ASSIGN_OR_RETURN(Derivation derivation,
                            DeriveBy(plan_.arithmetic, inputs, result.part));
    if (const std::optional<MatMulOptions> other =
            WithOtherHf32(plan_.arithmetic);
        other && plan_.has_open_hf32) {
      NPUREF_ASSIGN_OR_RETURN(derivation.alternatives.emplace_back(),
                              DeriveBy(*other, inputs, result.part));
    }
    return derivation;
  }

  std::optional<ProductForm> product() const override {
    ProductForm form = {.window = plan_.geometry,
                        .unit = plan_.arithmetic.unit,
                        .inputs = plan_.inputs,
                        .axes = plan_.axes};
    if (plan_.narrows_to_float16 || !plan_.arithmetic.precision.empty())
      form.narrowed_operands = DataType::kFloat16;
    return form;
  }

 private:
  absl::StatusOr<Derivation> DeriveBy(const MatMulOptions& arithmetic,
                                      Inputs inputs,
                                      const OutputPart& part) const {
    NPUREF_ASSIGN_OR_RETURN(
        const Convolution convolution,
        ConvolutionOf(plan_, arithmetic, inputs, part.type));
    NPUREF_ASSIGN_OR_RETURN(const Slice box, part.BoxIn(convolution.shape()));
    NPUREF_ASSIGN_OR_RETURN(Contraction sums, convolution.Sums(box));
    return Derivation::OfProducts(std::move(sums), {*inputs[0], *inputs[1]},
                                  box, /*names_unit=*/!arithmetic.unit.empty());
  }

  const ConvPlan plan_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Problem>> BindConvolution(const Call& call,
                                                         ConvPlan plan,
                                                         DataType type) {
  const Layout& filter = *call.inputs[1];
  plan.geometry.input = Permuted(*call.inputs[0], plan.axes.x).shape();
  plan.geometry.filter = Permuted(filter, plan.axes.filter).shape();
  plan.geometry.channel_block =
      LayoutInternals::binding(filter).sizes[Size::kC0];
  NPUREF_ASSIGN_OR_RETURN(const Shape channels_first,
                          plan.geometry.OutputShape());
  Shape shape = channels_first;
  for (int axis = 0; axis < shape.size(); ++axis)
    shape[static_cast<int>(plan.axes.x[axis])] = channels_first[axis];
  NPUREF_ASSIGN_OR_RETURN(Layout output, call.OutputLikeInput(0, type, shape));
  // A graph may be planned with types that cannot run.
  if (call.op->IsVendors())
    NPUREF_RETURN_IF_ERROR(ConvolutionOf(plan, plan.arithmetic,
                                         WithoutData(call.inputs),
                                         output.type())
                               .status());
  return std::make_unique<ConvProblem>(std::move(output), std::move(plan));
}

}  // namespace npuref
