// The operators that work on each element alone: Cast, TransData, Add, ReLU,
// LeakyReLU, and a graph's HcomAllReduce.

#include "npuref/ops/elementwise.h"

#include <cmath>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/catalog/common_options.h"
#include "npuref/catalog/operator.h"
#include "npuref/kernels/nearest_rounding.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

class ElementwiseProblem : public Problem {
 public:
  ElementwiseProblem(Layout output, ElementStep step)
      : Problem({std::move(output)}), step_(step) {}

  absl::StatusOr<std::vector<Tensor>> Run(Inputs inputs,
                                          ThreadPool* pool) const override {
    const Layout& out = outputs()[0];
    if (step_.kind == ElementStep::kAdd)
      return Only(Add(*inputs[0], *inputs[1], out, step_.cast));
    if (step_.kind != ElementStep::kLeakyRelu)
      return Only(Tensor::Copy(*inputs[0], out, step_.cast, pool));
    // A graph can be planned without it.
    if (std::isnan(step_.slope))
      return Invalid("LeakyReLU needs its slope, alpha");
    return Only(LeakyRelu(*inputs[0], step_.slope, out, step_.cast));
  }

  absl::Status Describe(Inputs /*inputs*/, Json& manifest) const override {
    DescribeCast(step_.cast, manifest);
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<Derivation>> Derive(
      Inputs inputs, const ResultPart& result) const override {
    if (step_.kind == ElementStep::kLeakyRelu) return std::nullopt;
    Derivation derivation = {.cast = step_.cast};
    NPUREF_ASSIGN_OR_RETURN(derivation.box,
                            result.part.BoxIn(outputs()[0].shape()));
    for (const std::optional<TensorRef>& input : inputs)
      derivation.operands.push_back(*input);
    return derivation;
  }

  std::optional<ElementStep> step() const override { return step_; }

 private:
  const ElementStep step_;
};

absl::StatusOr<std::unique_ptr<Problem>> BindStep(const Call& call,
                                                  ElementStep::Kind kind,
                                                  float slope) {
  const Layout& first = *call.inputs[0];
  NPUREF_ASSIGN_OR_RETURN(
      const Shape shape,
      BroadcastShape(first.shape(), call.inputs.back()->shape()));
  NPUREF_ASSIGN_OR_RETURN(Layout output,
                          call.OutputLikeInput(0, first.type(), shape));
  const ElementStep step = {.kind = kind,
                            .slope = slope,
                            .cast = ReadCastTo(output.type(), call.options)};
  const bool is_exact =
      output.type() == first.type() && kind != ElementStep::kAdd && slope == 0;
  auto problem = std::make_unique<ElementwiseProblem>(std::move(output), step);
  if (is_exact && step.cast.rounding != NearestRounding(first.type()))
    problem->WarnIfStated(call.options, "round",
                          "the output has the input's type");
  return problem;
}

template <ElementStep::Kind kKind>
absl::StatusOr<std::unique_ptr<Problem>> BindElementwise(const Call& call) {
  return BindStep(call, kKind, /*slope=*/0);
}

absl::StatusOr<std::unique_ptr<Problem>> BindLeakyRelu(const Call& call) {
  const DefaultFloatMode float_mode;
  const JsonField alpha = call.options["alpha"];
  return BindStep(call, ElementStep::kLeakyRelu,
                  alpha ? static_cast<float>(alpha.Number()) : NAN);
}

constexpr Port kOneElementInput[] = {{.name = "x", .help = "Any tensor"}};
constexpr Port kAddends[] = {
    {.name = "x1", .help = "Any tensor"},
    {.name = "x2", .help = "Of the same type; the two broadcast"}};
constexpr Port kElementOutput[] = {
    {.name = "y", .help = "By default of the input's type"}};

constexpr Option kLeakyReluOptions[] = {
    {.name = "alpha",
     .kind = Option::kNumber,
     .value_name = "X",
     .help = "The slope below zero, as a float32"},
    kRoundOption,
    kSaturateOption};

}  // namespace

extern const Operator kTransData = {
    .name = "TransData",
    .summary = "Stores a tensor in another format, and perhaps another type",
    .inputs = kOneElementInput,
    .outputs = kElementOutput,
    .options = kCastOptions,
    .example =
        R"({"inputs": [{"name": "x", "dtype": "float16", "shape": [20, 18]}],
                   "outputs": [{"name": "y", "format": "FRACTAL_NZ"}]})",
    .bind = BindElementwise<ElementStep::kCopy>,
    .shares_origin = true};

extern const Operator kCast = {.name = "Cast",
                               .summary = "Rounds each element to another type",
                               .inputs = kOneElementInput,
                               .outputs = kElementOutput,
                               .options = kCastOptions,
                               .example = R"({"round": "floor",
                   "inputs": [{"name": "x", "dtype": "float32", "shape": [5, 7]}],
                   "outputs": [{"name": "y", "dtype": "bfloat16"}]})",
                               .bind = BindElementwise<ElementStep::kCopy>,
                               .spread = Operator::Spread::kOverDies};

extern const Operator kAdd = {
    .name = "Add",
    .summary = "Adds two tensors in float64, and rounds once",
    .aliases = "AddV2",
    .inputs = kAddends,
    .outputs = kElementOutput,
    .options = kCastOptions,
    .example =
        R"({"inputs": [{"name": "x1", "dtype": "float16", "shape": [5, 7]},
                              {"name": "x2", "dtype": "float16", "shape": [7]}],
                   "outputs": [{"name": "y"}]})",
    .bind = BindElementwise<ElementStep::kAdd>,
    .spread = Operator::Spread::kOverDies};

extern const Operator kRelu = {
    .name = "ReLU",
    .summary = "Replaces what is not above zero by +0",
    .inputs = kOneElementInput,
    .outputs = kElementOutput,
    .options = kCastOptions,
    .example = R"({"inputs": [{"name": "x", "dtype": "int8", "shape": [5, 7]}],
                   "outputs": [{"name": "y"}]})",
    .bind = BindElementwise<ElementStep::kLeakyRelu>,
    .spread = Operator::Spread::kOverDies};

extern const Operator kLeakyRelu = {
    .name = "LeakyReLU",
    .summary = "Multiplies what is not above zero by a slope",
    .inputs = kOneElementInput,
    .outputs = kElementOutput,
    .options = kLeakyReluOptions,
    .example = R"({"alpha": 0.01,
                   "inputs": [{"name": "x", "dtype": "float16", "shape": [5, 7]}],
                   "outputs": [{"name": "y"}]})",
    .bind = BindLeakyRelu,
    .spread = Operator::Spread::kOverDies};

extern const Operator kHcomAllReduce = {
    .name = "HcomAllReduce",
    .summary =
        "In a graph, sums over the dies if its fission factor is set, and "
        "otherwise copies",
    .inputs = kOneElementInput,
    .outputs = kElementOutput,
    .example = R"({"inputs": [{"name": "x", "dtype": "float32", "shape": [6]}],
                   "outputs": [{"name": "y"}]})",
    .bind = BindElementwise<ElementStep::kSumOverDies>,
    .can_be_case = false};

}  // namespace npuref
