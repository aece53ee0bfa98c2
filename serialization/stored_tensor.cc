#include "npuref/serialization/stored_tensor.h"

#include <utility>

#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/layout_internals.h"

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
  return ReadTensor(path, hints, [&](DataType type, const Shape& shape) {
    return Layout::Make(type, shape, storage);
  });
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
