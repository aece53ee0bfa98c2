#include "npuref/catalog/vendor_product.h"

#include <algorithm>
#include <utility>

#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/kernels/nearest_rounding.h"
#include "npuref/ops/gemm/product.h"

namespace npuref {
namespace {

class OneProductProblem : public Problem {
 public:
  OneProductProblem(Layout output, ProductPlan plan, ProductForm form)
      : Problem({std::move(output)}),
        plan_(std::move(plan)),
        form_(std::move(form)) {}

  absl::StatusOr<std::vector<Tensor>> Run(Inputs inputs,
                                          ThreadPool* pool) const override {
    const Layout& out = outputs()[0];
    NPUREF_ASSIGN_OR_RETURN(const Contraction sums,
                            plan_.With(inputs, out.type()).Sums());
    if (sums.box.shape == out.shape()) {
      NPUREF_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(out));
      NPUREF_RETURN_IF_ERROR(
          RunProduct(sums, out, result.bytes().data(), pool));
      return Only(std::move(result));
    }
    NPUREF_ASSIGN_OR_RETURN(const Tensor matrices, RunProduct(sums, pool));
    NPUREF_ASSIGN_OR_RETURN(const Layout plain,
                            Layout::Make(out.type(), out.shape()));
    return Only(
        Tensor::Copy({.layout = plain, .bytes = matrices.bytes()}, out));
  }

  absl::Status Describe(Inputs inputs, Json& manifest) const override {
    return plan_.Describe(plan_.With(inputs, outputs()[0].type()), manifest);
  }

  absl::StatusOr<std::optional<Derivation>> Derive(
      Inputs inputs, const ResultPart& result) const override {
    if (result.part.shape != outputs()[0].shape()) return std::nullopt;
    NPUREF_ASSIGN_OR_RETURN(Derivation derivation,
                            plan_.With(inputs, result.part.type).Derive());
    return ForWholeOutput(std::move(derivation), result.part.shape);
  }

  std::optional<ProductForm> product() const override { return form_; }

 private:
  const ProductPlan plan_;
  const ProductForm form_;
};

}  // namespace

absl::Status CheckRefusedInputs(const Call& call,
                                std::span<const ProductInput> inputs) {
  for (size_t port = 0; port < inputs.size(); ++port) {
    if (inputs[port] == ProductInput::kRefused && call.inputs[port])
      return Invalid("this form of ", call.op->name,
                     " is not computed with the input ",
                     call.op->inputs[port].name);
  }
  return absl::OkStatus();
}

absl::StatusOr<ProductPlan> ProductPlan::Of(const Call& call,
                                            std::vector<ProductInput> inputs,
                                            std::string_view transpose_a,
                                            std::string_view transpose_b) {
  NPUREF_RETURN_IF_ERROR(CheckRefusedInputs(call, inputs));
  FusedProduct prototype = {.a = {.layout = *call.inputs[0]},
                            .b = {.layout = *call.inputs[1]}};
  call.options[transpose_a].Read(prototype.options.transpose_a);
  call.options[transpose_b].Read(prototype.options.transpose_b);
  call.options[kUnitOption.name].Read(prototype.options.unit);
  call.options[kFloat16Option.name].Read(prototype.narrows_to_float16);
  ReadHf32(call.options, "hf32", prototype.options);
  return ProductPlan{.inputs = std::move(inputs),
                     .prototype = std::move(prototype)};
}

void SetProductInput(ProductInput kind, const TensorRef& tensor,
                     MatMulOptions& options) {
  using enum ProductInput;
  if (kind == kBias) options.bias = tensor;
  if (kind >= kScale && kind <= kBOffset)
    options.scales.*
        kScaleFields[static_cast<int>(kind) - static_cast<int>(kScale)].tensor =
        tensor;
}

FusedProduct ProductPlan::With(Inputs tensors, DataType out_type) const {
  using enum ProductInput;
  FusedProduct product = prototype;
  product.options.out_type = out_type;
  product.options.out_cast = VendorCast(out_type);
  for (size_t port = 0; port < inputs.size(); ++port) {
    if (!tensors[port]) continue;
    const ProductInput kind = inputs[port];
    if (kind == kA) product.a = *tensors[port];
    if (kind == kB) product.b = *tensors[port];
    if (kind == kC) product.c = tensors[port];
    if (kind == kLastAddend || kind == kLastFactor) {
      product.third = tensors[port];
      product.last_step = kind == kLastAddend
                              ? FusedProduct::LastStep::kAdd
                              : FusedProduct::LastStep::kMultiply;
    }
    SetProductInput(kind, *tensors[port], product.options);
  }
  return product;
}

ProductForm ProductPlan::FormOf(const FusedProduct& whole) const {
  ProductForm form = {.matrices = whole.Shapes(),
                      .unit = whole.options.unit,
                      .group_size = whole.options.scales.group_size.value_or(1),
                      .inputs = inputs,
                      .coefficients = {whole.alpha, whole.beta}};
  if (whole.third) form.reduction_type = whole.middle_type;
  if (whole.narrows_to_float16 || !whole.options.precision.empty())
    form.narrowed_operands = DataType::kFloat16;
  if (whole.sums_batches) form.summed_matrices = form.matrices->a[0];
  return form;
}

absl::Status ProductPlan::Describe(const FusedProduct& product,
                                   Json& manifest) const {
  NPUREF_ASSIGN_OR_RETURN(const Contraction sums, product.Sums());
  DescribeArithmetic(sums, manifest);
  manifest["transpose_a"] = prototype.options.transpose_a;
  manifest["transpose_b"] = prototype.options.transpose_b;
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Problem>> BindOneProduct(const Call& call,
                                                        const ProductPlan& plan,
                                                        DataType default_type) {
  const DataType type = call.outputs[0].type.value_or(default_type);
  const FusedProduct product = plan.With(WithoutData(call.inputs), type);
  NPUREF_ASSIGN_OR_RETURN(const Shape shape, product.ResultShape());
  NPUREF_RETURN_IF_ERROR(product.Sums().status());
  NPUREF_ASSIGN_OR_RETURN(Layout output, call.PlainOutput(0, type, shape));
  return std::make_unique<OneProductProblem>(std::move(output), plan,
                                             plan.FormOf(product));
}

void ReadHf32(const JsonField& options, std::string_view precision,
              MatMulOptions& product) {
  // The opImplMode of MatMulV3 that asks for it.
  constexpr int64_t kHf32Mode = 64;
  bool is_enabled = false;
  options[kHf32Option.name].Read(is_enabled);
  if (const JsonField mode = options["opImplMode"])
    is_enabled |= mode.Integer() == kHf32Mode;
  if (is_enabled) {
    product.precision = precision;
    product.precision_rounding = Rounding::kRound;
  }
  if (const JsonField offset = options[kOffsetXOption.name];
      offset && offset.Integer() != 0)
    offset.Fail("only an offset_x of 0 is computed");
}

CastOptions VendorCast(DataType type) {
  return {.rounding = NearestRounding(type), .saturate = Bits(type) <= 8};
}

DataType DequantisedType(const Call& call) {
  const auto is_bfloat16 = [](const std::optional<Layout>& input) {
    return input && input->type() == DataType::kBFloat16;
  };
  return std::ranges::any_of(call.inputs, is_bfloat16) ? DataType::kBFloat16
                                                       : DataType::kFloat16;
}

Derivation ForWholeOutput(Derivation derivation, const Shape& output) {
  if (derivation.box.shape == output) return derivation;
  Derivation whole;
  whole.pieces.emplace().push_back(
      {.place = Slice::All(output), .derivation = std::move(derivation)});
  return whole;
}

void ReadAntiquantGroupSize(const JsonField& options, MatMulOptions& product) {
  const JsonField size = options[kAntiquantGroupOption.name];
  if (size && size.Integer() != 0) product.scales.group_size = size.Integer();
}

}  // namespace npuref
