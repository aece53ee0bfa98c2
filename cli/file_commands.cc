// convert and inspect.

#include <algorithm>
#include <optional>

#include "nlohmann/json.hpp"
#include "npuref/base/text.h"
#include "npuref/cli/common_flags.h"
#include "npuref/cli/table.h"
#include "npuref/golden/compare.h"
#include "npuref/layout/plan.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

bool Given(const Arguments& arguments, const Flags& flags) {
  return std::ranges::any_of(
      flags, [&](const Flag& flag) { return arguments.Has(flag.name); });
}

// Rewrites every tensor of a file as it is.
absl::StatusOr<Report> ConvertAll(const TensorFile& file,
                                  const std::string& out) {
  const std::vector<ArrayInfo>& arrays = file.arrays();
  NPUREF_RETURN_IF_ERROR(WriteArrays(
      out, arrays, [&](size_t i) { return file.Read(arrays[i].name); },
      file.metadata()));
  return Report({{"tensors", arrays.size()}}, "");
}

absl::StatusOr<Report> Convert(Arguments& arguments) {
  const Conversion conversion = ReadConversion(arguments);
  const ArrayHints hints = ReadHints(arguments);
  const CastOptions cast = ReadCastOptions(arguments);
  NPUREF_RETURN_IF_ERROR(arguments.status());
  const ArrayPath in = ArrayPath::OfInput(arguments.Text("IN"));
  std::string name = in.name;
  if (name.empty() && !hints.shape) {
    NPUREF_ASSIGN_OR_RETURN(const TensorFile file,
                            TensorFile::Open(in.file, hints));
    if (file.arrays().size() == 1) {
      name = file.arrays()[0].name;
    } else if (!Given(arguments,
                      ConversionFlags() + HintFlags() + CastFlags())) {
      return ConvertAll(file, arguments.Text("OUT"));
    }
  }
  std::optional<Layout> dst;
  const auto make_layout = [&](DataType type,
                               const Shape& shape) -> absl::StatusOr<Layout> {
    NPUREF_ASSIGN_OR_RETURN(Conversion::Layouts layouts,
                            conversion.Resolve(type, shape));
    dst = layouts.dst;
    return layouts.src;
  };
  NPUREF_ASSIGN_OR_RETURN(const SharedTensor src,
                          ReadTensor(arguments.Text("IN"), hints, make_layout));
  NPUREF_ASSIGN_OR_RETURN(const Plan plan,
                          Plan::Make(src.ref.layout, *dst, cast));
  NPUREF_ASSIGN_OR_RETURN(Buffer out, Buffer::Allocate(dst->byte_size()));
  NPUREF_RETURN_IF_ERROR(plan.Run(src.ref.bytes, out.bytes(), arguments.pool));
  NPUREF_RETURN_IF_ERROR(WriteArray(
      arguments.Text("OUT"), {dst->type(), dst->storage_shape(), out.data()},
      name.empty() ? "tensor" : name));
  Json json = {{"from", ToJson(src.ref.layout)}, {"to", ToJson(*dst)}};
  if (!arguments.Has("--explain")) return Report(json, "");
  json["plan"] = plan.Explain();
  return Report(json, absl::StrCat(src.ref.layout.ToString(), " -> ",
                                   dst->ToString(), "\n", plan.Explain()));
}

absl::StatusOr<Report> InspectPadding(Arguments& arguments) {
  const ArrayHints hints = ReadHints(arguments);
  const Storage storage = ReadStorage(arguments);
  NPUREF_RETURN_IF_ERROR(arguments.status());
  NPUREF_ASSIGN_OR_RETURN(const SharedTensor tensor,
                          ReadTensor(arguments.Text("FILE"), hints, storage));
  const Layout& layout = tensor.ref.layout;
  const int64_t padding =
      ElementCount(layout.storage_shape()) - ElementCount(layout.shape());
  Json json = {
      {"kind", "tensors"}, {"tensor", ToJson(layout)}, {"padding", padding}};
  std::string text =
      absl::StrCat(layout.ToString(), "\n", padding, " elements of padding");
  if (!arguments.Has("--padding")) return Report(json, text + "\n");
  NPUREF_ASSIGN_OR_RETURN(const Tensor clean,
                          Tensor::Copy(tensor.ref, layout, {}, arguments.pool));
  NPUREF_ASSIGN_OR_RETURN(
      const Comparison difference,
      Compare(clean.ref(), tensor.ref.bytes, arguments.pool));
  json["nonzero_padding"] = difference.padding_mismatches;
  absl::StrAppend(&text, ", of which ", difference.padding_mismatches,
                  " are not zero");
  if (difference.padding_mismatches > 0) {
    const int64_t first =
        std::ranges::mismatch(tensor.ref.bytes, clean.bytes()).in1 -
        tensor.ref.bytes.begin();
    json["first_nonzero_byte"] = first;
    absl::StrAppend(&text, "; the first is at byte ", first);
  }
  return Report(json, text + "\n");
}

absl::StatusOr<Report> Inspect(Arguments& arguments) {
  if (arguments.Has("--padding") && !arguments.Has("--format"))
    return Invalid("--padding needs --format and --shape");
  if (Given(arguments, StorageFlags())) return InspectPadding(arguments);
  const ArrayHints hints = ReadHints(arguments);
  NPUREF_RETURN_IF_ERROR(arguments.status());
  const ArrayPath path = ArrayPath::OfInput(arguments.Text("FILE"));
  NPUREF_ASSIGN_OR_RETURN(const TensorFile file,
                          TensorFile::Open(path.file, hints));
  if (!path.name.empty()) NPUREF_RETURN_IF_ERROR(file.Read(path.name).status());
  Json::object_t tensors;
  Rows rows = {{"tensor", "dtype", "shape", "bytes"}};
  for (const ArrayInfo& info : file.arrays()) {
    if (!path.name.empty() && info.name != path.name) continue;
    const int64_t bytes = ByteSize(info.type, ElementCount(info.shape));
    tensors.emplace_back(info.name, Json{{"dtype", Name(info.type)},
                                         {"shape", ToJson(info.shape)},
                                         {"bytes", bytes}});
    rows.push_back({info.name, std::string(Name(info.type)),
                    ToString(info.shape), absl::StrCat(bytes)});
  }
  for (const auto& [key, value] : file.metadata())
    rows.push_back({absl::StrCat("# ", key, " = ", value)});
  return Report({{"kind", "tensors"},
                 {"file_format", file.kind()},
                 {"tensors", std::move(tensors)},
                 {"metadata", file.metadata()}},
                Table(rows));
}

}  // namespace

std::vector<Command> FileCommands() {
  return {
      {"convert", "Change a tensor's storage format, type or kind of file",
       "model.safetensors:conv.weight w.bin --from NCHW --to FRACTAL_Z --cast "
       "float16",
       Flags{{"IN", "", "FILE, or FILE:NAME for one tensor of several",
              Flag::kRequired},
             {"OUT", "", "A .bin, .npy or .safetensors file", Flag::kRequired},
             {"--explain", "", "Print the plan"}} +
           HintFlags() + ConversionFlags() + CastFlags(),
       Convert},
      {"inspect", "List a file's tensors, or check one's padding",
       "model.safetensors",
       Flags{{"FILE", "", "FILE or FILE:NAME", Flag::kRequired},
             {"--padding", "", "Count the padding that is not zero"}} +
           HintFlags() + StorageFlags(),
       Inspect}};
}

}  // namespace npuref
