// inspect.

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <algorithm>
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/table.h"
#include "npuref/base/text.h"
#include "npuref/cli/command.h"
#include "npuref/cli/common_flags.h"
#include "npuref/layout/format.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/storage.h"
#include "npuref/layout/tensor.h"
#include "npuref/param/strategy_checkpoint.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/param_json.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/serialization/strategy/strategy_file.h"
#include "npuref/serialization/strategy/strategy_json.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/verdict/padding_check.h"

namespace npuref {
namespace {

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
  NPUREF_ASSIGN_OR_RETURN(const PaddingCheck check,
                          PaddingCheck::Of(tensor.ref, arguments.pool));
  json["nonzero_padding"] = check.nonzero_elements;
  absl::StrAppend(&text, ", of which ", check.nonzero_elements,
                  " are not zero");
  if (check.first_nonzero_byte) {
    json["first_nonzero_byte"] = *check.first_nonzero_byte;
    absl::StrAppend(&text, "; the first is at byte ",
                    *check.first_nonzero_byte);
  }
  return Report(json, text + "\n");
}

absl::StatusOr<Report> InspectStrategy(const std::string& path) {
  NPUREF_ASSIGN_OR_RETURN(const StrategyCheckpoint strategy,
                          ReadStrategy(path));
  Rows operators = {{"operator", "stage", "cuts"}};
  for (const StrategyCheckpoint::Operator& op : strategy.operators) {
    operators.push_back(
        {op.name, absl::StrCat(op.stage),
         absl::StrJoin(op.cuts, " ", [](std::string* out, const Shape& cuts) {
           *out += ToString(cuts);
         })});
  }
  Rows layouts = {{"parameter", "devices", "map"}};
  for (const auto& [name, layout, unknown] : strategy.parameters) {
    const Json json = ToJson(layout);
    layouts.push_back({name, CompactJsonText(json["dev_matrix"]),
                       CompactJsonText(json["tensor_map"])});
    for (const char* key :
         {"field", "opt_weight_shard_size", "param_split_shape"}) {
      if (json.value(key, Json(0)) != 0)
        layouts.back().push_back(
            absl::StrCat(key, " ", CompactJsonText(json[key])));
    }
  }
  return Report({{"kind", "strategy"}, {"strategy", ToJson(strategy)}},
                (operators.size() > 1 ? Table(operators) : "") +
                    (layouts.size() > 1 ? Table(layouts) : ""));
}

// Adds what the file knows of a tensor to its JSON and its row.
void AddNotes(const TensorNotes& notes, bool with_format, Json& json,
              std::vector<std::string>& row) {
  if (with_format) {
    json["format"] = notes.storage.format;
    row.push_back(notes.storage.format);
  }
  if (notes.origin_shape) {
    json["origin_shape"] = ToJson(*notes.origin_shape);
    if (notes.storage.format != "ND")
      row.back() += " of " + ToString(*notes.origin_shape);
  }
  if (!notes.storage.origin.empty())
    json["origin_format"] = notes.storage.origin;
  for (const NumericOption& option : kNumericOptions) {
    if (const auto& value = notes.storage.options.*option.value) {
      json[option.name] = *value;
      absl::StrAppend(&row.back(), ", ", option.name, " ", *value);
    }
  }
  if (notes.layout) {
    json["layout"] = ToJson(*notes.layout);
    row.push_back("a shard of " + ToString(*notes.layout->tensor_shape));
  }
  if (notes.source_type) json["source_dtype"] = Name(*notes.source_type);
  if (notes.source_shape) json["source_shape"] = ToJson(*notes.source_shape);
  if (notes.info) {
    json["info"] = ToJson(*notes.info);
    row.push_back(CompactJsonText(json["info"]));
  }
}

absl::StatusOr<Report> InspectTensors(const TensorFile& file,
                                      const std::string& only) {
  if (!only.empty()) NPUREF_RETURN_IF_ERROR(file.Read(only).status());
  const bool with_format = file.kind() == "npr" || file.kind() == "dump";
  Json::object_t tensors;
  tensors.reserve(only.empty() ? file.arrays().size() : 1);
  Rows rows = {{"tensor", "dtype", "shape", "bytes"}};
  if (with_format) rows[0].emplace_back("format");
  for (const ArrayInfo& info : file.arrays()) {
    if (!only.empty() && info.name != only) continue;
    const int64_t bytes = ByteSize(info.type, ElementCount(info.shape));
    tensors.emplace_back(info.name, Json{{"dtype", Name(info.type)},
                                         {"shape", ToJson(info.shape)},
                                         {"bytes", bytes}});
    rows.push_back({info.name, std::string(Name(info.type)),
                    ToString(info.shape), absl::StrCat(bytes)});
    NPUREF_ASSIGN_OR_RETURN(const TensorNotes notes, file.NotesOf(info.name));
    AddNotes(notes, with_format, tensors.back().second, rows.back());
  }
  for (const auto& [key, value] : file.metadata())
    rows.push_back({absl::StrCat("# ", key, " = ", value)});
  Json json = {{"kind", "tensors"},
               {"file_format", file.kind()},
               {"tensors", std::move(tensors)},
               {"metadata", file.metadata()}};
  if (const std::optional<RankNotes>& rank = file.notes().rank) {
    NPUREF_ASSIGN_OR_RETURN(const StrategyCheckpoint strategy,
                            StrategyOf(file));
    json.update({{"rank", rank->rank},
                 {"ranks", rank->ranks},
                 {"strategy", ToJson(strategy)}});
    rows.push_back({absl::StrCat("# rank ", rank->rank, " of ", rank->ranks)});
  }
  return Report(json, Table(rows));
}

absl::StatusOr<Report> Inspect(Arguments& arguments) {
  if (arguments.Has("--padding") || arguments.HasAny(StorageFlags()))
    return InspectPadding(arguments);
  const ArrayHints hints = ReadHints(arguments);
  NPUREF_RETURN_IF_ERROR(arguments.status());
  const ArrayPath path = ArrayPath::OfInput(arguments.Text("FILE"));
  if (IsStrategyFile(path.file)) return InspectStrategy(path.file);
  NPUREF_ASSIGN_OR_RETURN(const TensorFile file,
                          TensorFile::OpenFor(path, hints));
  return InspectTensors(file, path.name);
}

}  // namespace

Command InspectCommand() {
  return {"inspect",
          "List a file's tensors or strategies, or check a tensor's padding",
          "model.safetensors",
          Flags{{"FILE", "", "FILE or FILE:NAME", Flag::kRequired},
                {"--padding", "", "Count the padding that is not zero"}} +
              HintFlags() + StorageFlags(),
          Inspect};
}

}  // namespace npuref
