// matmul, units, probe and calibrate.

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "nlohmann/json.hpp"
#include "npuref/base/table.h"
#include "npuref/base/text.h"
#include "npuref/catalog/bound_matmul.h"
#include "npuref/catalog/catalog.h"
#include "npuref/catalog/named_call.h"
#include "npuref/cli/common_flags.h"
#include "npuref/cli/option_flags.h"
#include "npuref/golden/calibration/calibrate.h"
#include "npuref/golden/calibration/probe.h"
#include "npuref/ops/gemm/unit_presets.h"
#include "npuref/serialization/file_kinds.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

Flags FormatFlags() {
  return {{"--a-format", "FORMAT", "By default ND"},
          {"--b-format", "FORMAT", "By default ND"},
          {"--out-format", "FORMAT", "By default ND"}};
}

const Operator& MatMulEntry() { return *FindOperator("MatMul"); }

// The bias and the scales. A backward pass needs a case.
std::span<const Port> FurtherInputs() {
  return MatMulEntry().inputs.subspan(BoundMatMul::kBias,
                                      BoundMatMul::kGrad - BoundMatMul::kBias);
}

Flags MultiplyFlags() {
  Flags flags = {{"A", "", "FILE or FILE:NAME", Flag::kRequired},
                 {"B", "", "FILE or FILE:NAME", Flag::kRequired},
                 {"OUT", "", "The whole result", Flag::kRequired}};
  for (const Port& port : FurtherInputs())
    flags.push_back({.name = FlagOf(port.name),
                     .value = "TENSOR",
                     .help = std::string(port.help)});
  return flags + FlagsOf(MatMulEntry().options) + FormatFlags() +
         Flags{
             {"--out-dtype", "TYPE",
              std::string(MatMulEntry().outputs[0].help)},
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

// By the names of their ports.
absl::StatusOr<std::map<std::string, SharedTensor>> ReadOperands(
    Arguments& arguments) {
  const auto type = [&](const char* flag) {
    return arguments.Get(flag, ParseDataType);
  };
  const ArrayHints a_hints = {.type = type("--dtype"),
                              .shape = arguments.Get("--a-shape", ParseList)};
  const ArrayHints b_hints = {
      .type = type(arguments.Has("--b-dtype") ? "--b-dtype" : "--dtype"),
      .shape = arguments.Get("--b-shape", ParseList)};
  std::map<std::string_view, ArrayHints> hints = {
      {"bias", {.type = type("--bias-dtype")}}};
  for (const char* port : {"a_scale", "b_scale", "b_offset"})
    hints[port].type = type("--scale-dtype");
  NPUREF_RETURN_IF_ERROR(arguments.status());

  NPUREF_ASSIGN_OR_RETURN(
      const SharedTensor a,
      ReadTensor(arguments.Text("A"), a_hints,
                 {.format = arguments.Text("--a-format", "ND")}));
  NPUREF_ASSIGN_OR_RETURN(
      const SharedTensor b,
      ReadTensor(arguments.Text("B"), b_hints,
                 {.format = arguments.Text("--b-format", "ND")}));
  const Shape& b_shape = b.ref.layout.shape();
  if (b_shape.size() >= 2 && arguments.Text("--bias").ends_with(".bin")) {
    const int columns =
        b_shape.size() - (arguments.Has("--transpose-b") ? 2 : 1);
    hints["bias"].shape = {b_shape[columns]};
  }
  std::map<std::string, SharedTensor> tensors = {{"a", a}, {"b", b}};
  for (const Port& port : FurtherInputs()) {
    if (!arguments.Has(FlagOf(port.name))) continue;
    NPUREF_ASSIGN_OR_RETURN(
        SharedTensor tensor,
        ReadTensor(arguments.Text(FlagOf(port.name)), hints[port.name]));
    tensors.emplace(port.name, std::move(tensor));
  }
  return tensors;
}

absl::StatusOr<Report> Multiply(Arguments& arguments) {
  const JsonField options = ReadOptionFlags(arguments, MatMulEntry().options);
  const OutputWish wish = {
      .type = arguments.Get("--out-dtype", ParseDataType),
      .storage = Storage{.format = arguments.Text("--out-format", "ND")}};
  if (!arguments.Has("--strategy") && arguments.Text("--devices", "1") != "1")
    return Invalid("--devices needs a --strategy");
  NPUREF_ASSIGN_OR_RETURN(const auto tensors, ReadOperands(arguments));
  std::map<std::string, TensorRef> inputs;
  for (const auto& [port, tensor] : tensors) inputs.emplace(port, tensor.ref);
  const std::string place =
      absl::StrCat(arguments.Text("A"), " times ", arguments.Text("B"));
  NPUREF_ASSIGN_OR_RETURN(
      const NamedCall call,
      Within(place, NamedCall::Bind(MatMulEntry(), inputs, options, {wish})));
  NPUREF_ASSIGN_OR_RETURN(
      const std::vector<Tensor> outputs,
      Within(place, call.problem->Run(call.inputs, arguments.pool)));
  arguments.warnings = call.warnings;
  WarnIfUnloadable(arguments.Text("OUT"), outputs[0].layout().type(),
                   arguments.warnings);
  NPUREF_RETURN_IF_ERROR(
      WriteTensor(arguments.Text("OUT"), outputs[0].ref(), "y"));
  return Report(ToJson(outputs[0].layout()), "");
}

absl::StatusOr<Report> ListUnits(Arguments& /*arguments*/) {
  const auto words = [](std::string_view text) -> std::vector<std::string> {
    return absl::StrSplit(text, ' ', absl::SkipEmpty());
  };
  Json presets = Json::array();
  Rows rows = {
      {"preset", "inputs", "parameters", "with sum=float16", "evidence"}};
  for (const std::string_view name : UnitPresetNames()) {
    for (const UnitPreset& preset : UnitPresets()) {
      if (!IsOneOf(name, preset.names)) continue;
      presets.push_back(
          {{"name", name},
           {"inputs", words(preset.inputs)},
           {"parameters", preset.parameters},
           {"inputs_of_float16_sum", words(preset.inputs_of_float16_sum)},
           {"evidence", preset.evidence}});
      rows.push_back({std::string(name), std::string(preset.inputs),
                      std::string(preset.parameters),
                      std::string(preset.inputs_of_float16_sum == preset.inputs
                                      ? "the same"
                                      : preset.inputs_of_float16_sum),
                      std::string(preset.evidence)});
    }
  }
  return Report({{"presets", presets}},
                Table(rows) +
                    "A preset reads float32 as tf32, and sums integers as "
                    "int32. There is none for Ascend: see `npuref probe`.\n");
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
          {"units",
           "List the presets of real matrix units, with their evidence",
           "--json",
           {},
           ListUnits},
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
