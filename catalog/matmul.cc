// MatMul: its entry, and how a dump's transposes are guessed.

#include <iterator>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/catalog/bound_matmul.h"
#include "npuref/catalog/common_options.h"
#include "npuref/catalog/operator.h"

namespace npuref {
namespace {

absl::StatusOr<std::string> GuessTransposes(std::span<const Layout> inputs,
                                            const Shape& output,
                                            Json& options) {
  const Json stated = options;
  std::vector<std::string> readings;
  for (const bool transpose_a : {false, true}) {
    for (const bool transpose_b : {false, true}) {
      const bool is_allowed =
          stated.value("transpose_a", transpose_a) == transpose_a &&
          stated.value("transpose_b", transpose_b) == transpose_b;
      const absl::StatusOr<Shape> shape =
          MatMulShapes{.a = inputs[0].shape(),
                       .b = inputs[1].shape(),
                       .transpose_a = transpose_a,
                       .transpose_b = transpose_b}
              .ResultShape();
      if (!is_allowed || !shape.ok() || *shape != output) continue;
      options.update(
          {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}});
      readings.push_back(absl::StrCat(transpose_a ? "x1^T" : "x1",
                                      transpose_b ? " @ x2^T" : " @ x2",
                                      inputs.size() > 2 ? " + bias" : ""));
    }
  }
  return OnlyReading(readings,
                     "--transpose-a, --transpose-b or --no-transpose");
}

constexpr Port ByRole(std::string_view name, std::string_view help) {
  return {.name = name, .help = help, .optional = true, .needs_role = true};
}

constexpr Port kMatMulInputs[] = {
    {.name = "a", .help = "[batch..., M, K]"},
    {.name = "b", .help = "[batch..., K, N]; batch axes broadcast"},
    {.name = "bias", .help = "One value for each column", .optional = true},
    ByRole("scale",
           "For the result: one, one for each column, or packed into uint64"),
    ByRole("offset", "For an int8 result"),
    ByRole("token_scale", "One for each row of the result"),
    ByRole("a_scale", "MX or per-block scales of A"),
    ByRole("b_scale", "The same for B, or the scales of integer weights"),
    ByRole("b_offset", "The offsets of integer weights"),
    ByRole("grad", "The gradient of the result, for a backward pass")};
static_assert(kMatMulInputs[BoundMatMul::kGrad].name == "grad");

constexpr Port kMatMulOutputs[] = {
    {.name = "y", .help = "By default float32, or int32 for unscaled integers"},
    {.name = "da", .help = "With a grad: the gradient of A", .optional = true},
    {.name = "db", .help = "With a grad: the gradient of B", .optional = true}};

constexpr Option kMatMulOptions[] = {
    {.name = "transpose_a",
     .kind = Option::kSwitch,
     .help = "A is stored as [K, M]"},
    {.name = "transpose_b",
     .kind = Option::kSwitch,
     .help = "B is stored as [N, K]"},
    kUnitOption,
    kPrecisionOption,
    {.name = "precision_round",
     .kind = Option::kText,
     .value_name = "MODE",
     .help = "How operands are rounded to that precision: rint, round or trunc",
     .by_default = "rint",
     .choices = "rint round trunc"},
    {.name = "split_k",
     .kind = Option::kInteger,
     .value_name = "N",
     .help = "Sum K in N parts, added in rising order"},
    {.name = "group_size",
     .kind = Option::kInteger,
     .value_name = "N",
     .help = "The elements that share one of an operand's scales"},
    {.name = "relu",
     .kind = Option::kSwitch,
     .help = "Apply ReLU before the output cast"},
    kRoundOption,
    kSaturateOption,
    {.name = "strategy",
     .kind = Option::kCuts,
     .value_name = "CUTS",
     .help = "A cut for each stored axis of A and B, such as ((2,2),(2,1))"},
    kDevicesOption,
    {.name = "reduce_scatter",
     .kind = Option::kSwitch,
     .help = "Sum a K cut by ReduceScatter, not AllReduce"},
    kReduceOrderOption,
    kReduceTypeOption};

}  // namespace

extern const Operator kMatMul = {
    .name = "MatMul",
    .summary = "Multiplies two tensors by a stated arithmetic",
    // The two that end in V3 have entries of their own, and mean this one only
    // in a dump or in an msopst file.
    .aliases = "BatchMatMul MatMulV2 MatMulV3 BatchMatMulV2 BatchMatMulV3",
    .inputs = kMatMulInputs,
    .outputs = kMatMulOutputs,
    .options = kMatMulOptions,
    .example =
        R"({"transpose_b": true, "split_k": 3, "strategy": [[2, 2], [1, 2]],
        "inputs": [{"name": "a", "dtype": "float16", "shape": [6, 40]},
                   {"name": "b", "dtype": "float16", "shape": [5, 40]},
                   {"name": "bias", "dtype": "float32", "shape": [5]}],
        "outputs": [{"name": "y"}]})",
    .bind = BoundMatMul::Bind,
    .guess_options = GuessTransposes};

}  // namespace npuref
