// convert.

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/buffer.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/cli/command.h"
#include "npuref/cli/common_flags.h"
#include "npuref/layout/conversion.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/plan.h"
#include "npuref/layout/storage.h"
#include "npuref/param/strategy_checkpoint.h"
#include "npuref/serialization/file_kinds.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/sources.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/serialization/strategy/strategy_file.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/serialization/tensor_writer.h"
#include "npuref/serialization/viewed_tensor.h"

namespace npuref {
namespace {

absl::StatusOr<Report> ConvertStrategy(const std::string& in,
                                       Arguments& arguments) {
  NPUREF_ASSIGN_OR_RETURN(const StrategyCheckpoint strategy, ReadStrategy(in));
  NPUREF_RETURN_IF_ERROR(
      WriteStrategy(arguments.Text("OUT"), strategy, arguments.warnings));
  return Report({{"strategies", strategy.operators.size()},
                 {"layouts", strategy.parameters.size()}},
                "");
}

// Rewrites tensors of a file as they are: the one named, or all.
absl::StatusOr<Report> Rewrite(const TensorFile& file, const std::string& name,
                               Arguments& arguments) {
  const ArrayPath out = ArrayPath::OfOutput(arguments.Text("OUT"));
  std::vector<ArrayInfo> arrays = file.arrays();
  FileNotes notes = file.notes();
  if (!name.empty() || !out.name.empty()) {
    NPUREF_ASSIGN_OR_RETURN(const size_t index, file.Find(name));
    arrays = {file.arrays()[index]};
    notes = {};
  }
  notes.crc |= arguments.Has("--crc");
  std::vector<ArrayInfo> renamed = arrays;
  if (!out.name.empty()) renamed[0].name = out.name;
  TensorWriter writer;
  NPUREF_RETURN_IF_ERROR(writer.Open(out.file, std::move(renamed), notes));
  for (const ArrayInfo& info : arrays) {
    NPUREF_ASSIGN_OR_RETURN(const Array array, file.Read(info.name));
    NPUREF_ASSIGN_OR_RETURN(TensorNotes tensor_notes, file.NotesOf(info.name));
    // Away from its rank's file, a shard is a tensor of its own.
    if (!notes.rank)
      tensor_notes = {tensor_notes.storage,
                      tensor_notes.origin_shape,
                      {},
                      tensor_notes.info};
    NPUREF_RETURN_IF_ERROR(writer.Add(array.view, tensor_notes));
    WarnIfUnloadable(out.file, info.type, arguments.warnings);
  }
  NPUREF_RETURN_IF_ERROR(writer.Commit());
  return Report({{"tensors", arrays.size()}}, "");
}

struct Move {
  SharedTensor src;
  Layout dst;
};

// For a tensor whose file knows its format.
absl::StatusOr<Move> FromDescribed(const TensorFile& file,
                                   const std::string& name,
                                   const Conversion& conversion,
                                   const Arguments& arguments) {
  NPUREF_ASSIGN_OR_RETURN(SharedTensor src, ReadTensor(file, name));
  const Layout& from = src.ref.layout;
  Storage storage = from.storage();
  if (!conversion.origin.empty()) {
    storage.origin = conversion.origin;
    NPUREF_ASSIGN_OR_RETURN(src.ref.layout,
                            Layout::Make(from.type(), from.shape(), storage));
    NPUREF_RETURN_IF_ERROR(Within(file.path(), src.ref.Check()));
  }
  if (arguments.Has("--to"))
    storage = {
        IsOneOf(conversion.to, "origin") ? storage.origin : conversion.to,
        storage.origin, conversion.options};
  NPUREF_ASSIGN_OR_RETURN(Layout dst,
                          Layout::Make(conversion.cast.value_or(from.type()),
                                       from.shape(), storage));
  return Move{std::move(src), std::move(dst)};
}

absl::StatusOr<Move> FromFlags(const std::string& path,
                               const Conversion& conversion,
                               const ArrayHints& hints,
                               std::optional<DataType> view) {
  std::optional<Layout> dst;
  const auto make_layout = [&](DataType type,
                               const Shape& shape) -> absl::StatusOr<Layout> {
    NPUREF_ASSIGN_OR_RETURN(Conversion::Layouts layouts,
                            conversion.Resolve(type, shape));
    dst = layouts.dst;
    return layouts.src;
  };
  NPUREF_ASSIGN_OR_RETURN(
      SharedTensor src, view ? ReadViewedTensor(path, hints, *view, make_layout)
                             : ReadTensor(path, hints, make_layout));
  return Move{std::move(src), *dst};
}

absl::StatusOr<Report> Convert(Arguments& arguments) {
  Conversion conversion = ReadConversion(arguments);
  ArrayHints hints = ReadHints(arguments);
  const CastOptions cast = ReadCastOptions(arguments, conversion.cast);
  const std::optional<DataType> view = arguments.Get("--view", ParseDataType);
  NPUREF_RETURN_IF_ERROR(arguments.status());
  const ArrayPath in = ArrayPath::OfInput(arguments.Text("IN"));
  // A file may be converted in place, unless its other tensors would be lost.
  const auto holds_one = [&] {
    const absl::StatusOr<TensorFile> file = TensorFile::Open(in.file, hints);
    return file.ok() && file->arrays().size() == 1;
  };
  if (in.name.empty() || holds_one()) AllowReplacing(in.file);
  const bool changes =
      arguments.HasAny(ConversionFlags() + HintFlags() + CastFlags() +
                       Flags{{"--explain"}, {"--view"}});
  if (arguments.Has("--crc") &&
      (changes || IsStrategyFile(in.file) ||
       !absl::EndsWithIgnoreCase(
           ArrayPath::OfOutput(arguments.Text("OUT")).file, ".ckpt")))
    return Invalid("--crc is for copying tensors, unchanged, to a .ckpt");
  if (IsStrategyFile(in.file) || arguments.Text("OUT").ends_with(".json"))
    return ConvertStrategy(in.file, arguments);
  std::string name = in.name;
  std::optional<Move> move;
  if (!hints.shape && !view) {
    NPUREF_ASSIGN_OR_RETURN(const TensorFile file,
                            TensorFile::OpenFor(in, hints));
    if (!changes) return Rewrite(file, name, arguments);
    NPUREF_ASSIGN_OR_RETURN(const size_t index, file.Find(name));
    name = file.arrays()[index].name;
    NPUREF_ASSIGN_OR_RETURN(const TensorNotes notes, file.NotesOf(name));
    if (notes.storage.format != "ND" && !arguments.Has("--from")) {
      NPUREF_ASSIGN_OR_RETURN(move,
                              FromDescribed(file, name, conversion, arguments));
    }
    hints.shape = notes.origin_shape;
  }
  if (!move) {
    if (IsOneOf(conversion.to, "origin"))
      conversion.to = arguments.Text("--origin", "ND");
    NPUREF_ASSIGN_OR_RETURN(
        move, FromFlags(arguments.Text("IN"), conversion, hints, view));
  }
  const auto& [src, dst] = *move;
  NPUREF_ASSIGN_OR_RETURN(const Plan plan,
                          Plan::Make(src.ref.layout, dst, cast));
  NPUREF_ASSIGN_OR_RETURN(Buffer out, Buffer::Allocate(dst.byte_size()));
  NPUREF_RETURN_IF_ERROR(plan.Run(src.ref.bytes, out.bytes(), arguments.pool));
  NPUREF_RETURN_IF_ERROR(WriteTensor(arguments.Text("OUT"), {dst, out.bytes()},
                                     name.empty() ? "tensor" : name));
  WarnIfUnloadable(arguments.Text("OUT"), dst.type(), arguments.warnings);
  Json json = {{"from", ToJson(src.ref.layout)}, {"to", ToJson(dst)}};
  if (!arguments.Has("--explain")) return Report(json, "");
  json["plan"] = plan.Explain();
  return Report(json, absl::StrCat(src.ref.layout.ToString(), " -> ",
                                   dst.ToString(), "\n", plan.Explain()));
}

}  // namespace

std::vector<Command> FileCommands() {
  std::vector<Command> commands = {
      {"convert", "Change a tensor's storage format, type or kind of file",
       "model.safetensors:conv.weight w.bin --from NCHW --to FRACTAL_Z --cast "
       "float16",
       Flags{{"IN", "",
              "FILE, FILE:NAME for one tensor of several, or a strategy "
              "checkpoint",
              Flag::kRequired},
             {"OUT", "",
              "A .bin, .npy, .npz, .safetensors, .ckpt or .npr file; for a "
              "strategy, .json or .ckpt",
              Flag::kRequired},
             {"--view", "TYPE",
              "Read the input's bytes as this type; the last axis grows or "
              "shrinks to fit"},
             {"--explain", "", "Print the plan"},
             {"--crc", "",
              "End a .ckpt with a checksum, when only the kind of file "
              "changes"}} +
           HintFlags() + ConversionFlags() + CastFlags(),
       Convert}};
  commands.push_back(InspectCommand());
  commands.push_back(BenchCommand());
  return commands;
}

}  // namespace npuref
