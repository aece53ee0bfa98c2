// matmul, probe and calibrate.

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/text.h"
#include "npuref/cli/common_flags.h"
#include "npuref/golden/calibration/calibrate.h"
#include "npuref/golden/calibration/probe.h"
#include "npuref/ops/matmul.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

Flags FormatFlags() {
  return {{"--a-format", "FORMAT", "By default ND"},
          {"--b-format", "FORMAT", "By default ND"},
          {"--out-format", "FORMAT", "By default ND"}};
}

Flags MultiplyFlags() {
  return Flags{{"A", "", "FILE or FILE:NAME", Flag::kRequired},
               {"B", "", "FILE or FILE:NAME", Flag::kRequired},
               {"OUT", "", "The whole result", Flag::kRequired},
               {"--bias", "TENSOR", "One value for each column"},
               {"--unit", "UNIT",
                "fp32, int32, exact, h100, or such as "
                "block=16,align=25,result=23,round=trunc"},
               {"--precision", "NAME",
                "Round float32 operands to tf32 or hf32 first"},
               {"--precision-round", "MODE",
                "For that: rint (default), round or trunc"},
               {"--split-k", "N", "Sum K in N parts, added in rising order"},
               {"--relu", "", "Apply ReLU before the output cast"},
               {"--out-dtype", "TYPE",
                "By default float32, or int32 for unscaled integers"}} +
         CastFlags() + FormatFlags() + StrategyFlags() +
         Flags{
             {"--reduce-order", "ORDER",
              "Of a K cut's partials: rank (default), ring or "
              "halving-doubling"},
             {"--reduce-dtype", "TYPE",
              "The type in which they are summed; by default their own"},
             {"--scale", "TENSOR",
              "For the result: one, one for each column, or packed into "
              "uint64"},
             {"--offset", "TENSOR", "For an int8 result"},
             {"--token-scale", "TENSOR", "One for each row of the result"},
             {"--a-scale", "TENSOR", "MX or per-block scales of A"},
             {"--b-scale", "TENSOR",
              "The same for B, or the scales of integer weights"},
             {"--b-offset", "TENSOR", "The offsets of integer weights"},
             {"--group-size", "N",
              "The elements that share one of an operand's scales"},
             {"--dtype", "TYPE", "Of A and B, where their files do not say"},
             {"--b-dtype", "TYPE", "Of B, if it differs"},
             {"--bias-dtype", "TYPE",
              "Of the bias, where its file does not say"},
             {"--scale-dtype", "TYPE",
              "Of --a-scale, --b-scale and --b-offset, where their files do "
              "not say"},
             {"--a-shape", "DIMS", "The logical shape, for a raw or blocked A"},
             {"--b-shape", "DIMS", "The same for B"}};
}

MatMulOptions ReadMatMulFlags(Arguments& arguments) {
  return {
      .transpose_a = arguments.Has("--transpose-a"),
      .transpose_b = arguments.Has("--transpose-b"),
      .unit = arguments.Text("--unit"),
      .precision = arguments.Text("--precision"),
      .precision_rounding = arguments.Get("--precision-round", ParseRounding)
                                .value_or(Rounding::kRint),
      .split_k = arguments.Get("--split-k", ParseInteger).value_or(1),
      .scales = {.group_size = arguments.Get("--group-size", ParseInteger)},
      .relu = arguments.Has("--relu"),
      .out_type = arguments.Get("--out-dtype", ParseDataType),
      .out_cast = ReadCastOptions(arguments),
      .out_storage = {arguments.Text("--out-format", "ND")},
      .distribution = ReadDistribution(arguments),
      .reduction = {
          .order = arguments.Get("--reduce-order", Reduction::ParseOrder)
                       .value_or(Reduction::Order::kRank),
          .type = arguments.Get("--reduce-dtype", ParseDataType)}};
}

absl::StatusOr<Report> Multiply(Arguments& arguments) {
  MatMulOptions options = ReadMatMulFlags(arguments);
  const ArrayHints a_hints = {arguments.Get("--dtype", ParseDataType),
                              arguments.Get("--a-shape", ParseList)};
  const ArrayHints b_hints = {
      arguments.Get(arguments.Has("--b-dtype") ? "--b-dtype" : "--dtype",
                    ParseDataType),
      arguments.Get("--b-shape", ParseList)};
  ArrayHints bias_hints = {arguments.Get("--bias-dtype", ParseDataType)};
  const ArrayHints scale_hints = {
      arguments.Get("--scale-dtype", ParseDataType)};
  NPUREF_RETURN_IF_ERROR(arguments.status());
  if (!options.distribution && arguments.Text("--devices", "1") != "1")
    return Invalid("--devices needs a --strategy");
  NPUREF_ASSIGN_OR_RETURN(const SharedTensor a,
                          ReadTensor(arguments.Text("A"), a_hints,
                                     {arguments.Text("--a-format", "ND")}));
  NPUREF_ASSIGN_OR_RETURN(const SharedTensor b,
                          ReadTensor(arguments.Text("B"), b_hints,
                                     {arguments.Text("--b-format", "ND")}));
  std::vector<SharedTensor> others;
  const auto read = [&](const std::string& flag, const ArrayHints& hints,
                        std::optional<TensorRef>& slot) -> absl::Status {
    if (!arguments.Has(flag)) return absl::OkStatus();
    NPUREF_ASSIGN_OR_RETURN(SharedTensor tensor,
                            ReadTensor(arguments.Text(flag), hints));
    slot = others.emplace_back(std::move(tensor)).ref;
    return absl::OkStatus();
  };
  if (const Shape& shape = b.ref.layout.shape();
      shape.size() >= 2 && arguments.Text("--bias").ends_with(".bin")) {
    bias_hints.shape = {shape[shape.size() - (options.transpose_b ? 2 : 1)]};
  }
  NPUREF_RETURN_IF_ERROR(read("--bias", bias_hints, options.bias));
  for (const ScaleField& field : kScaleFields) {
    const bool of_operand =
        field.name.starts_with("a_") || field.name.starts_with("b_");
    NPUREF_RETURN_IF_ERROR(read(FlagOf(field.name),
                                of_operand ? scale_hints : ArrayHints(),
                                options.scales.*field.tensor));
  }
  NPUREF_ASSIGN_OR_RETURN(
      const Tensor y,
      Within(absl::StrCat(arguments.Text("A"), " times ", arguments.Text("B")),
             MatMul(a.ref, b.ref, options, arguments.pool)));
  NPUREF_RETURN_IF_ERROR(WriteTensor(arguments.Text("OUT"), y.ref(), "y"));
  return Report(ToJson(y.layout()), "");
}

absl::StatusOr<Report> Probe(Arguments& arguments) {
  const ProbeOptions options = {
      arguments.Get("--dtype", ParseDataType).value_or(DataType::kFloat16),
      {arguments.Text("--a-format", "ND")},
      {arguments.Text("--b-format", "ND")},
      {arguments.Text("--out-format", "ND")}};
  NPUREF_RETURN_IF_ERROR(arguments.status());
  const std::string folder = arguments.Text("DIR");
  NPUREF_ASSIGN_OR_RETURN(const std::vector<std::string> awaited,
                          WriteProbes(folder, options));
  return Report(
      {{"awaited", awaited}},
      absl::StrCat("For each subfolder of ", folder,
                   ", have the device compute y = bias + a @ b in float32;\n",
                   "manifest.json has the shapes. Save the results as\n  ",
                   absl::StrJoin(awaited, "\n  "),
                   "\nand then run: npuref calibrate ", folder, "\n"));
}

absl::StatusOr<Report> FindUnits(Arguments& arguments) {
  NPUREF_ASSIGN_OR_RETURN(const Calibration found,
                          Calibrate(arguments.All("CAPTURE"), arguments.pool));
  Json json = {{"units", found.units},
               {"fitted_values", found.fitted_values},
               {"held_out_values", found.held_out_values},
               {"refuted", found.refuted}};
  if (found.units.empty()) {
    json["nearest"] = {{"unit", found.nearest}, {"share", found.nearest_share}};
    return Report(
        json,
        absl::StrFormat("No unit reproduces all %d values. The nearest is %s, "
                        "with %.2f%% of them bit-equal.\n",
                        found.fitted_values + found.held_out_values,
                        found.nearest, 100 * found.nearest_share),
        false);
  }
  return Report(json,
                absl::StrCat(absl::StrJoin(found.units, "\n"), "\n",
                             found.units.size() == 1
                                 ? "This unit"
                                 : absl::StrCat("Each of these ",
                                                found.units.size(), " units"),
                             " reproduces the ", found.fitted_values,
                             " values that it was fitted to, and ",
                             found.held_out_values, " others.\n"));
}

}  // namespace

std::vector<Command> MatMulCommands() {
  return {{"matmul", "Multiply two tensors by a stated arithmetic",
           "x.npy model.safetensors:fc.weight y.npy --transpose-b --unit exact",
           MultiplyFlags(), Multiply},
          {"probe", "Write MatMul inputs that tell matrix units apart",
           "probes --dtype bfloat16",
           Flags{{"DIR", "", "Where to write them", Flag::kRequired},
                 {"--dtype", "TYPE", "Of A and B; by default float16"}} +
               FormatFlags(),
           Probe},
          {"calibrate",
           "Find the unit that reproduces a device's outputs",
           "probes",
           {{"CAPTURE", "",
             "A folder of probes with their outputs, or a file of tensors a, "
             "b, bias and d",
             Flag::kOneOrMore}},
           FindUnits}};
}

}  // namespace npuref
