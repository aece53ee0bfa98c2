#include "npuref/cli/common_flags.h"

#include "absl/strings/str_replace.h"
#include "npuref/base/text.h"
#include "npuref/catalog/common_options.h"
#include "npuref/cli/option_flags.h"
#include "npuref/kernels/nearest_rounding.h"
#include "npuref/layout/format.h"

namespace npuref {
namespace {

Flags OptionFlags() {
  return {
      {"--origin", "FORMAT",
       "The plain format that orders the shape, if no other flag does"},
      {"--groups", "G", "Convolution groups of FRACTAL_Z and FRACTAL_Z_3D"},
      {"--c0", "N", "The channel block; by default max(16, 256 / bits)"},
      {"--h0", "N", "The rows of a FRACTAL_ZZ tile; by default C0"},
      {"--reshape-type", "AXES", "The axes that a short shape has, such as NC"},
      {"--input-size", "N", "For the recurrent formats"},
      {"--hidden-size", "N", "For the recurrent formats"}};
}

FormatOptions ReadOptions(Arguments& arguments) {
  FormatOptions options = {.reshape_type = arguments.Text("--reshape-type")};
  for (const NumericOption& option : kNumericOptions) {
    options.*option.value = arguments.Get(FlagOf(option.name), ParseInteger);
  }
  return options;
}

}  // namespace

std::string FlagOf(std::string_view key) {
  return "--" + absl::StrReplaceAll(key, {{"_", "-"}});
}

Flags HintFlags(Flag::Need need) {
  return {{"--dtype", "TYPE", "The element type", need},
          {"--shape", "DIMS", "The logical shape, such as 2,3,4", need}};
}

ArrayHints ReadHints(Arguments& arguments) {
  return {arguments.Get("--dtype", ParseDataType),
          arguments.Get("--shape", ParseList)};
}

Flags StorageFlags() {
  return Flags{{"--format", "FORMAT", "The storage format; by default ND"}} +
         OptionFlags();
}

Storage ReadStorage(Arguments& arguments) {
  return {arguments.Text("--format", "ND"), arguments.Text("--origin"),
          ReadOptions(arguments)};
}

Flags ConversionFlags() {
  return Flags{
             {"--from", "FORMAT",
              "The input's format; by default ND, unless its file knows"},
             {"--to", "FORMAT",
              "The output's format; by default ND, or what the input's file "
              "knows"},
             {"--cast", "TYPE", "The output's type; by default the input's"}} +
         OptionFlags();
}

Conversion ReadConversion(Arguments& arguments) {
  return {arguments.Text("--from", "ND"), arguments.Text("--to", "ND"),
          arguments.Text("--origin"), ReadOptions(arguments),
          arguments.Get("--cast", ParseDataType)};
}

absl::StatusOr<Conversion::Layouts> ReadLayouts(Arguments& arguments) {
  const Conversion conversion = ReadConversion(arguments);
  const ArrayHints hints = ReadHints(arguments);
  NPUREF_RETURN_IF_ERROR(arguments.status());
  return conversion.Resolve(*hints.type, *hints.shape);
}

absl::StatusOr<std::optional<Share>> ReadShare(const Arguments& arguments) {
  if (!arguments.Has("--rank")) return std::nullopt;
  return Within("--rank", Share::Parse(arguments.Text("--rank")));
}

Flags CastFlags() { return FlagsOf(kCastOptions); }

CastOptions ReadCastOptions(Arguments& arguments, std::optional<DataType> to) {
  const Rounding nearest = NearestRounding(to.value_or(DataType::kFloat32));
  return {.rounding = arguments.Get("--round", ParseRounding).value_or(nearest),
          .saturate = arguments.Has("--saturate")};
}

Flags StrategyFlags() {
  return OptionFlags("transpose_a transpose_b strategy devices reduce_scatter");
}

std::optional<Distribution> ReadDistribution(Arguments& arguments) {
  const std::optional<Strategy> strategy =
      arguments.Get("--strategy", Strategy::Parse);
  if (!strategy) return std::nullopt;
  return Distribution{*strategy, arguments.Get("--devices", ParseInteger),
                      arguments.Has("--reduce-scatter")};
}

}  // namespace npuref
