#include "npuref/golden/check_dump.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/catalog/catalog.h"
#include "npuref/catalog/named_call.h"
#include "npuref/golden/compare_tensor.h"
#include "npuref/golden/dumps/dump_name.h"
#include "npuref/golden/dumps/launch.h"
#include "npuref/layout/format.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/tensor.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {
namespace {

// Only those that the operator has.
Json StatedOptions(const Operator& op, const CheckOptions& options) {
  Json all = {{"round", Name(options.cast.rounding)},
              {"saturate", options.cast.saturate}};
  if (options.transpose_a) all["transpose_a"] = *options.transpose_a;
  if (options.transpose_b) all["transpose_b"] = *options.transpose_b;
  if (options.strides) all["strides"] = ToJson(*options.strides);
  if (options.dilations) all["dilations"] = ToJson(*options.dilations);
  if (options.pads) all["pads"] = ToJson(*options.pads);
  if (!options.unit.empty()) all["unit"] = options.unit;
  if (!options.precision.empty()) all["precision"] = options.precision;
  Json own = Json::object();
  for (const auto& [key, value] : all.items()) {
    if (op.HasOption(key)) own[key] = value;
  }
  return own;
}

// It needs no option but the cast's.
bool IsCopy(const Operator& op) { return IsOneOf(op.name, "TransData Cast"); }

// A copy's tensors may lack their logical shapes. The other side has it or, in
// one format, the stored shape serves.
absl::StatusOr<std::vector<Layout>> CopyLayouts(const Launch& launch) {
  const TensorFile* files[] = {&launch.inputs, &launch.outputs};
  std::vector<ArrayInfo> infos;
  std::vector<TensorNotes> notes;
  for (const char* name : {"input.0", "output.0"}) {
    const TensorFile& file = *files[infos.size()];
    NPUREF_ASSIGN_OR_RETURN(const size_t index, file.Find(name));
    infos.push_back(file.arrays()[index]);
    NPUREF_ASSIGN_OR_RETURN(notes.emplace_back(), file.NotesOf(name));
  }
  if (notes[0].storage.format == notes[1].storage.format &&
      infos[0].shape == infos[1].shape && !notes[0].origin_shape)
    notes = {{}, {}};
  for (const int side : {0, 1}) {
    const absl::StatusOr<Format> format =
        Format::Parse(notes[side].storage.format);
    const absl::StatusOr<Layout> known =
        notes[side].LayoutOf(infos[side].type, infos[side].shape);
    TensorNotes& other = notes[1 - side];
    if (!known.ok() || !format->plain() ||
        other.origin_shape.value_or(known->shape()) != known->shape())
      continue;
    other.origin_shape = known->shape();
    other.storage.origin = known->storage().origin;
    other.storage = FitC0(infos[1 - side].type, known->shape(), other.storage,
                          infos[1 - side].shape)
                        .value_or(other.storage);
    break;
  }
  std::vector<Layout> layouts;
  for (const int side : {0, 1}) {
    NPUREF_ASSIGN_OR_RETURN(
        Layout layout,
        Within(files[side]->path() + ": " + infos[side].name,
               notes[side].LayoutOf(infos[side].type, infos[side].shape)));
    layouts.push_back(std::move(layout));
  }
  return layouts;
}

// An operator's tensors, as its dump has them.
struct DumpedCall {
  std::vector<TensorRef> inputs;
  TensorRef output;
};

absl::StatusOr<DumpedCall> ReadDump(const Launch& launch, const Operator& op) {
  const TensorFile& file = launch.inputs;
  std::vector<Layout> copied;
  if (IsCopy(op)) {
    NPUREF_ASSIGN_OR_RETURN(copied, CopyLayouts(launch));
  }
  std::vector<TensorRef> inputs;
  for (const ArrayInfo& info : file.arrays()) {
    // An optional input that was left out is empty.
    const bool is_left_out =
        inputs.size() >= op.RequiredInputs() && ElementCount(info.shape) == 0;
    if (!info.name.starts_with("input.") || is_left_out) continue;
    NPUREF_ASSIGN_OR_RETURN(const Array array, file.Read(info.name));
    NPUREF_ASSIGN_OR_RETURN(Layout layout, IsCopy(op) && inputs.empty()
                                               ? copied[0]
                                               : LayoutOf(file, info.name));
    inputs.push_back(
        {.layout = std::move(layout), .bytes = array.view.bytes()});
  }
  NPUREF_ASSIGN_OR_RETURN(const Array actual, launch.outputs.Read("output.0"));
  NPUREF_ASSIGN_OR_RETURN(
      Layout out,
      IsCopy(op) ? copied[1] : LayoutOf(launch.outputs, "output.0"));
  return DumpedCall{
      .inputs = std::move(inputs),
      .output = {.layout = std::move(out), .bytes = actual.view.bytes()}};
}

// `name` is the operator's, as the dump spells it.
absl::StatusOr<Comparison> JudgeDump(const Operator& op,
                                     const std::string& name,
                                     const DumpedCall& dump,
                                     CheckOptions options, ThreadPool* pool) {
  const size_t count = dump.inputs.size();
  if (count < op.RequiredInputs() || count > op.PositionalInputs())
    return Invalid("a ", name, " does not take ", count, " inputs");
  std::vector<Layout> layouts;
  std::map<std::string, TensorRef> named;
  for (size_t port = 0; port < count; ++port) {
    layouts.push_back(dump.inputs[port].layout);
    named.emplace(op.inputs[port].name, dump.inputs[port]);
  }
  const Layout& out = dump.output.layout;
  // The vendor's Cast truncates a float to an integer.
  const bool rounds_by_default =
      !options.rounding_is_stated && options.cast.rounding == Rounding::kRint;
  if (IsCopy(op) && IsFloat(layouts[0].type()) && IsInteger(out.type()) &&
      rounds_by_default)
    options.cast.rounding = Rounding::kTrunc;
  Json stated = StatedOptions(op, options);
  std::string reading = absl::StrCat("rounding ", Name(options.cast.rounding));
  if (op.guess_options != nullptr) {
    NPUREF_ASSIGN_OR_RETURN(reading,
                            op.guess_options(layouts, out.shape(), stated));
  }
  NPUREF_ASSIGN_OR_RETURN(
      const NamedCall call,
      NamedCall::Bind(op, named, JsonField::Of(std::move(stated), ""),
                      {{.type = out.type(), .storage = Storage()}}));
  NPUREF_ASSIGN_OR_RETURN(Comparison result,
                          CompareWithProblem(*call.problem, call.inputs,
                                             dump.output, options, pool));
  result.file = "output.0";
  result.op = absl::StrCat(name, ": ", reading);
  return result;
}

}  // namespace

absl::StatusOr<Comparison> CheckDump(const std::string& path,
                                     const CheckOptions& options,
                                     ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(const Launch launch, Launch::Open(path));
  if (options.op.empty())
    NPUREF_RETURN_IF_ERROR(DumpName::Of(path).CheckKnown(path));
  const std::string name = options.op.empty() ? launch.type : options.op;
  const absl::StatusOr<const Operator*> op =
      FindOperator(name, [](const Operator& entry) {
        return entry.guess_options != nullptr || IsCopy(entry);
      });
  if (!op.ok())
    return Invalid(path, ": ", op.status().message(),
                   "; if it is one of them, state --op");
  // The errors of a file name it themselves.
  NPUREF_ASSIGN_OR_RETURN(const DumpedCall dump, ReadDump(launch, **op));
  NPUREF_ASSIGN_OR_RETURN(
      Comparison result,
      Within(path, JudgeDump(**op, name, dump, options, pool)));
  if (launch.inputs.path() != launch.outputs.path()) {
    const std::filesystem::path other =
        (launch.inputs.path() == path ? launch.outputs : launch.inputs).path();
    absl::StrAppend(&result.op, ", with ", other.filename().string());
  }
  return result;
}

}  // namespace npuref
