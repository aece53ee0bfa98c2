#include "npuref/golden/cases/msopst_tensor.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/buffer.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/golden/values/distributions.h"
#include "npuref/golden/values/random_tensor.h"
#include "npuref/layout/format.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/storage.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

// One value, or a list of them. With `nested`, a value is itself a list.
std::vector<JsonField> Choices(const JsonField& field, bool nested) {
  if (!field.IsList()) return {field};
  std::vector<JsonField> items = field.Items();
  return items.empty() || (nested && !items[0].IsList()) ? std::vector{field}
                                                         : items;
}

bool IsDynamic(const Shape& shape) {
  return std::ranges::any_of(
      shape, [](int64_t extent) { return extent == -1 || extent == -2; });
}

// As numpy makes integers of a list.
Json Truncated(Json values) {
  if (values.is_number_float() && std::fabs(values.get<double>()) < 0x1p63) {
    const auto whole = static_cast<int64_t>(values.get<double>());
    return whole < 0 ? Json(whole) : Json(static_cast<uint64_t>(whole));
  }
  if (values.is_array()) {
    for (Json& item : values) item = Truncated(std::move(item));
  }
  return values;
}

// The tensor that fills a stored shape with no padding, where that is clear.
std::optional<std::pair<Shape, std::string>> Unblocked(std::string_view format,
                                                       Shape stored) {
  const int rank = stored.size();
  if (format == "NC1HWC0" && rank == 5)
    return std::pair(Shape{stored[0], CappedProduct(stored[1], stored[4]),
                           stored[2], stored[3]},
                     "NCHW");
  if (format != "FRACTAL_NZ" || rank < 4) return std::nullopt;
  const int64_t rows = CappedProduct(stored[rank - 3], stored[rank - 2]);
  stored[rank - 3] = CappedProduct(stored[rank - 4], stored[rank - 1]);
  stored[rank - 4] = rows;
  stored.pop_back();
  stored.pop_back();
  return std::pair(stored, "ND");
}

}  // namespace

MsopstTensor::MsopstTensor(const JsonField& field, bool is_input,
                           bool for_mindspore)
    : field_(field),
      is_input_(is_input),
      for_mindspore_(for_mindspore),
      formats_(for_mindspore ? std::vector{field}
                             : Choices(field["format"], false)),
      shapes_(Choices(field["shape"], true)),
      types_(Choices(field["type"], false)),
      distributions_(Choices(field["data_distribute"], false)),
      ranges_(Choices(field["value_range"], true)) {
  if (!is_input || field["value"]) distributions_ = ranges_ = {field};
  if (static_cast<bool>(field["ori_format"]) !=
      static_cast<bool>(field["ori_shape"]))
    field.Fail("ori_format and ori_shape go together");
  if (field["ori_shape"] &&
      (Choices(field["ori_format"], false).size() != formats_.size() ||
       Choices(field["ori_shape"], true).size() != shapes_.size()))
    field.Fail(
        "ori_format and ori_shape need as many entries as format and shape");
  if (field["value"] && count() > 1)
    field["value"].Fail(
        "with a value, each of the tensor's lists must have one entry");
}

int64_t MsopstTensor::count() const {
  int64_t product = 1;
  for (const auto* list :
       {&formats_, &shapes_, &types_, &distributions_, &ranges_})
    product = CappedProduct(product, std::ssize(*list));
  return product;
}

MsopstTensor::Position MsopstTensor::At(int64_t index) const {
  Shape sizes = {std::ssize(formats_), std::ssize(shapes_), std::ssize(types_),
                 std::ssize(distributions_), std::ssize(ranges_)};
  if (for_mindspore_) std::swap(sizes[1], sizes[2]);
  Shape at = Unravel(index, sizes);
  if (for_mindspore_) std::swap(at[1], at[2]);
  const auto place = [&](int list) { return static_cast<size_t>(at[list]); };
  return {place(0), place(1), place(2), place(3), place(4)};
}

bool MsopstTensor::HasListsOf(const MsopstTensor& other) const {
  return formats_.size() == other.formats_.size() &&
         shapes_.size() == other.shapes_.size() &&
         types_.size() == other.types_.size();
}

bool MsopstTensor::IsOmitted(const Position& at) const {
  return IsOneOf(FormatName(at), "UNDEFINED RESERVED") ||
         IsOneOf(Type(at), "UNDEFINED RESERVED");
}

Shape MsopstTensor::StoredShape(const Position& at) const {
  Shape shape = shapes_[at.shape].List();
  // Of several typical shapes, msopst uses only the first.
  if (IsDynamic(shape))
    shape = Choices(field_["typical_shape"], true)[0].List();
  return shapes_[at.shape].Check(CheckShape(shape)).ok() ? shape : Shape();
}

void MsopstTensor::AddValues(const Position& at, DataType type,
                             Json& json) const {
  if (const JsonField value = field_["value"]) {
    json[value.IsText() ? "file" : "values"] =
        IsFloat(type) || type == DataType::kBool ? value.value()
                                                 : Truncated(value.value());
    json["stored"] = true;
    return;
  }
  if (type == DataType::kBool) return;
  const JsonField& named = distributions_[at.distribution];
  const std::string kind = named ? named.Text() : "uniform";
  if (named.Take(ParseValueKind(kind)) > ValueKind::kSoftmax)
    named.Fail(Quoted(kind) + " is not one of msopst's");
  Range range = {0.1, 1.0};
  if (const JsonField& ends = ranges_[at.range]) {
    if (ends.Items().size() != 2) return ends.Fail("expected [low, high]");
    range = {ends.Items()[0].Number(), ends.Items()[1].Number()};
    if (range.high < range.low) ends.Fail("its high end is below its low one");
  }
  if (IsOneOf(kind, "normal laplace beta"))
    range.high = std::fabs(range.high) + 1e-4;
  if (IsOneOf(kind, "beta")) range.low = std::fabs(range.low) + 1e-4;
  // Like msopst, draw real numbers and truncate them.
  const bool plain = IsFloat(type) && range.high - range.low < 1e38 &&
                     std::fabs(range.low) < 1e38;
  json["distribution"] = IsOneOf(kind, "uniform") && !plain ? "real" : kind;
  json["range"] = {range.low, range.high};
}

Json MsopstTensor::Translate(const Position& at, int64_t groups) const {
  const DataType type = types_[at.type].Type();
  const Shape stored = StoredShape(at);
  const absl::StatusOr<Format> format = Format::Parse(FormatName(at));
  if (!formats_[at.format].Check(format.status()).ok()) return Json::object();
  Shape shape = stored;
  Storage storage = {std::string(format->name())};
  if (groups > 1 && TakesGroups(storage.format))
    storage.options.groups = groups;
  const std::string origin =
      field_["ori_format"]
          ? Choices(field_["ori_format"], false)[at.format].Text()
          : FormatName(at);
  const bool has_origin = !IsOneOf(origin, FormatName(at));
  if (has_origin) shape = Choices(field_["ori_shape"], true)[at.shape].List();
  const auto unblocked = Unblocked(storage.format, stored);
  if (has_origin && !(IsDynamic(shape) && unblocked)) {
    storage.origin = origin;
    field_["ori_format"].Take(Format::Parse(origin));
  } else if (unblocked) {
    std::tie(shape, storage.origin) = *unblocked;
  } else if (!format->plain()) {
    field_.Fail(absl::StrCat("a tensor in ", storage.format,
                             " needs a plain ori_format, and its ori_shape"));
  }
  // These files also call a tensor NCHW that has another rank.
  if (format->plain() && shape == stored &&
      std::ssize(storage.format) != shape.size())
    storage = {};
  if (!CheckShape(shape).ok() && format->plain()) shape = stored;
  const std::optional<Storage> fit = FitC0(type, shape, storage, stored);
  if (!fit) {
    const absl::StatusOr<Layout> layout = Layout::Make(type, shape, storage);
    shapes_[at.shape].Fail(
        layout.ok() ? absl::StrCat("it is ", ToString(stored),
                                   ", but ori_shape gives ", layout->ToString())
                    : layout.status().message());
    return Json::object();
  }
  Json json = ToJson(*Layout::Make(type, shape, *fit));
  json.erase("storage_shape");
  json.erase("bytes");
  if (is_input_) AddValues(at, type, json);
  return json;
}

}  // namespace npuref
