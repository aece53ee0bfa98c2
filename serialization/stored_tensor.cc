#include "npuref/serialization/stored_tensor.h"

#include <utility>

#include <cstddef>
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/text.h"
#include "npuref/layout/format.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/layout_internals.h"
#include "npuref/layout/storage.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/stored_shape.h"
#include "npuref/serialization/tensor_writer.h"

namespace npuref {
namespace {

absl::Status CheckStoredShape(const Layout& layout, const Shape& found,
                              bool shape_is_stated) {
  const Format& format = LayoutInternals::binding(layout).format;
  if (!shape_is_stated && !format.plain()) {
    return Invalid(
        "a tensor in ", format.name(),
        " needs its logical shape stated; the file has only the stored one, ",
        ToString(found));
  }
  NPUREF_RETURN_IF_ERROR(CheckC0(layout, found));
  // Tools disagree on which axes of a blocked format to merge.
  const bool any_axes = found.size() == 1 || !format.plain();
  if (found == layout.storage_shape() ||
      (any_axes &&
       ElementCount(found) == ElementCount(layout.storage_shape()))) {
    return absl::OkStatus();
  }
  return Invalid("its shape is ", ToString(found), ", which is not that of ",
                 layout.ToString());
}

}  // namespace

SharedTensor SharedTensor::Of(Tensor tensor) {
  const auto owner = std::make_shared<const Tensor>(std::move(tensor));
  return {owner->ref(), owner};
}

absl::StatusOr<SharedTensor> ReadTensor(
    std::string_view path, const ArrayHints& hints,
    absl::FunctionRef<absl::StatusOr<Layout>(DataType, const Shape&)>
        make_layout) {
  ArrayHints stored = hints;
  if (hints.type && hints.shape) {
    NPUREF_ASSIGN_OR_RETURN(
        const Layout layout,
        Within(path, make_layout(*hints.type, *hints.shape)));
    stored.shape = layout.storage_shape();
  }
  NPUREF_ASSIGN_OR_RETURN(const Array array, ReadArray(path, stored));
  NPUREF_ASSIGN_OR_RETURN(
      Layout layout,
      Within(path, make_layout(array.view.type,
                               hints.shape.value_or(array.view.shape))));
  NPUREF_RETURN_IF_ERROR(Within(
      path,
      CheckStoredShape(layout, array.view.shape, hints.shape.has_value())));
  return SharedTensor{{std::move(layout), array.view.bytes()}, array.owner};
}

absl::StatusOr<SharedTensor> ReadTensor(std::string_view path,
                                        const ArrayHints& hints,
                                        const Storage& storage) {
  if (storage == Storage() && !hints.shape) {
    const ArrayPath parts = ArrayPath::OfInput(path);
    NPUREF_ASSIGN_OR_RETURN(const TensorFile file,
                            TensorFile::OpenFor(parts, hints));
    NPUREF_ASSIGN_OR_RETURN(SharedTensor tensor, ReadTensor(file, parts.name));
    if (!hints.type || hints.type == tensor.ref.layout.type()) return tensor;
  }
  return ReadTensor(path, hints, [&](DataType type, const Shape& shape) {
    return Layout::Make(type, shape, storage);
  });
}

absl::StatusOr<Layout> LayoutOf(const TensorFile& file, std::string_view name) {
  NPUREF_ASSIGN_OR_RETURN(const size_t index, file.Find(name));
  NPUREF_ASSIGN_OR_RETURN(const TensorNotes notes, file.NotesOf(name));
  const ArrayInfo& info = file.arrays()[index];
  absl::StatusOr<Layout> layout = notes.LayoutOf(info.type, info.shape);
  NPUREF_RETURN_IF_ERROR(
      Within(file.path(), InTensor(info.name, layout.status())));
  return layout;
}

absl::StatusOr<SharedTensor> ReadTensor(const TensorFile& file,
                                        std::string_view name) {
  NPUREF_ASSIGN_OR_RETURN(Layout layout, LayoutOf(file, name));
  NPUREF_ASSIGN_OR_RETURN(const Array array, file.Read(name));
  return SharedTensor{{std::move(layout), array.view.bytes()}, array.owner};
}

absl::Status WriteTensor(std::string_view path, const TensorRef& tensor,
                         std::string_view default_name) {
  const ArrayPath parts = ArrayPath::OfOutput(path);
  const TensorView stored = tensor.stored();
  TensorWriter writer;
  NPUREF_RETURN_IF_ERROR(writer.Open(
      parts.file, {{parts.name.empty() ? std::string(default_name) : parts.name,
                    stored.type, stored.shape}}));
  NPUREF_RETURN_IF_ERROR(writer.Add(stored, TensorNotes::Of(tensor.layout)));
  return writer.Commit();
}

const std::vector<std::string_view>& StorageKeys() {
  static const auto* const kKeys = [] {
    auto* keys = new std::vector<std::string_view>{"format", "origin_format",
                                                   "reshape_type"};
    for (const NumericOption& option : kNumericOptions)
      keys->push_back(option.name);
    return keys;
  }();
  return *kKeys;
}

std::vector<std::string_view> TensorKeys(std::vector<std::string_view> more) {
  more.insert(more.begin(), StorageKeys().begin(), StorageKeys().end());
  more.insert(more.begin(), {"name", "dtype", "shape"});
  return more;
}

std::vector<TensorRef> Refs(const std::vector<SharedTensor>& tensors) {
  std::vector<TensorRef> refs;
  for (const SharedTensor& tensor : tensors) refs.push_back(tensor.ref);
  return refs;
}

CastOptions ReadCastOptions(const JsonField& field) {
  CastOptions options;
  if (const JsonField round = field["round"])
    options.rounding = round.Take(ParseRounding(round.Text()));
  field["saturate"].Read(options.saturate);
  return options;
}

Storage ReadStorage(const JsonField& field) {
  Storage storage;
  if (const JsonField format = field["format"]) {
    storage.format =
        format.IsText() ? format.Text() : absl::StrCat(format.Integer());
    format.Take(Format::Parse(storage.format));
  }
  field["origin_format"].Read(storage.origin);
  field["reshape_type"].Read(storage.options.reshape_type);
  for (const NumericOption& option : kNumericOptions)
    field[option.name].Read(storage.options.*option.value);
  return storage;
}

Json ToJson(const Layout& layout) {
  const Storage storage = layout.storage();
  Json json = {{"dtype", Name(layout.type())},
               {"shape", ToJson(layout.shape())},
               {"origin_format", storage.origin},
               {"format", storage.format}};
  if (!storage.options.reshape_type.empty())
    json["reshape_type"] = storage.options.reshape_type;
  for (const NumericOption& option : kNumericOptions) {
    if (const auto& value = storage.options.*option.value)
      json[option.name] = *value;
  }
  json["storage_shape"] = ToJson(layout.storage_shape());
  json["bytes"] = layout.byte_size();
  return json;
}

}  // namespace npuref
