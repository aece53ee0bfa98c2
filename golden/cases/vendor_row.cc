#include "npuref/golden/cases/vendor_row.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/catalog/catalog.h"
#include "npuref/layout/format.h"
#include "npuref/ops/packed_scale.h"
#include "npuref/serialization/python_literal.h"

namespace npuref {
namespace {

// The ends of a type's finite values, as far as float32 has them.
Range FiniteRangeOf(DataType type) {
  const DefaultFloatMode float_mode;
  float ends[] = {-FLT_MAX, FLT_MAX};
  RoundThrough(type, {.saturate = true}, 2, ends);
  if (!IsFloat(type) && Bits(type) >= 32)
    return {.low = ends[0] < 0 ? INT32_MIN : 0.0, .high = INT32_MAX};
  return {.low = ends[0], .high = ends[1]};
}

// Integers are cast as a quantiser casts, so that an infinity saturates. A
// narrow float would overflow to NaN.
void AddRange(const RowTensor& tensor, Json& json) {
  Range range = *tensor.range;
  std::vector<double> included = tensor.included;
  const Range finite = FiniteRangeOf(tensor.type);
  const bool is_constant =
      !(range.low < range.high) && !(range.high < range.low);
  if (range.high < range.low) std::swap(range.low, range.high);
  for (double* end : {&range.low, &range.high}) {
    if (!IsFloat(tensor.type))
      *end = std::isnan(*end) ? 0 : std::nearbyint(*end);
    if (!IsFloat(tensor.type) || (Bits(tensor.type) <= 8 && !std::isnan(*end)))
      *end = std::clamp(*end, finite.low, finite.high);
    if (is_constant || std::isfinite(*end)) continue;
    // Nothing is uniform up to infinity, so that only occurs.
    included.push_back(*end);
    *end = end == &range.low ? std::min(range.high, 0.0) - 1
                             : std::max(range.low, 0.0) + 1;
  }
  json["range"] = {JsonOfReal(range.low), JsonOfReal(range.high)};
  if (range.high - range.low > FLT_MAX) json["distribution"] = "real";
  for (const double value : included)
    json["include"].push_back(JsonOfReal(value));
}

void AddValues(const RowTensor& tensor, std::string_view port, Json& json) {
  if (tensor.word_type && IsFloat(tensor.type))
    json["range"] = {FiniteRangeOf(tensor.type).low,
                     FiniteRangeOf(tensor.type).high};
  const bool is_structured =
      port.starts_with("group_") ||
      (IsPackedScale(tensor.type) && port.ends_with("scale"));
  if (!tensor.range || tensor.word_type || is_structured) return;
  if (tensor.type == DataType::kFloat8E8M0 &&
      (tensor.is_normal || !(tensor.range->low > 0)))
    return;
  if (!tensor.is_normal) return AddRange(tensor, json);
  json.update({{"distribution", "normal"},
               {"range", {tensor.range->low, std::fabs(tensor.range->high)}}});
}

// Files name a plain format on tensors of any rank, and some that are no format
// at all, such as NCL.
std::string OriginOf(const RowTensor& tensor) {
  for (const std::string& name : {tensor.origin_format, tensor.format}) {
    const absl::StatusOr<Format> format = Format::Parse(name);
    if (format.ok() && format->plain() &&
        std::ssize(format->name()) == tensor.shape.size() && !format->nd())
      return std::string(format->name());
  }
  return "ND";
}

absl::Status AddStorage(const RowTensor& tensor, int64_t groups, Json& json) {
  Storage storage = {.format = OriginOf(tensor), .origin = OriginOf(tensor)};
  if (!tensor.format.empty() && !IsOneOf(tensor.format, "NCL NLC")) {
    NPUREF_ASSIGN_OR_RETURN(const Format format, Format::Parse(tensor.format));
    if (!format.plain() ||
        (!format.nd() && std::ssize(format.name()) == tensor.shape.size()))
      storage.format = format.name();
    if (format.formula().Uses(Size::kC0) && tensor.stored_shape &&
        !tensor.stored_shape->empty())
      storage.options.c0 = tensor.stored_shape->back();
    if (groups > 1 && TakesGroups(storage.format))
      storage.options.groups = groups;
  }
  if (storage.format != "ND") json["format"] = storage.format;
  if (storage.origin != "ND" && storage.origin != storage.format)
    json["origin_format"] = storage.origin;
  if (storage.options.c0) json["c0"] = *storage.options.c0;
  if (storage.options.groups) json["groups"] = *storage.options.groups;
  if (!tensor.stored_shape ||
      (storage.format == storage.origin && tensor.stored_shape == tensor.shape))
    return absl::OkStatus();
  NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                          Layout::Make(tensor.type, tensor.shape, storage));
  if (layout.storage_shape() == tensor.stored_shape) return absl::OkStatus();
  return Invalid("its stored shape is ", ToString(*tensor.stored_shape),
                 ", but it would be ", layout.ToString());
}

// The ports at which a 32-bit word stands for eight 4-bit elements.
bool HoldsNibbles(const Operator& op, std::string_view port, DataType type) {
  if (port == "weight" && op.name.starts_with("WeightQuant"))
    return type == DataType::kInt32 || type == DataType::kFloat32;
  if (type != DataType::kInt32) return false;
  if (op.name == "QuantBatchMatmulV3") return port == "x1" || port == "x2";
  if (op.name.starts_with("AscendAntiQuant")) return port == "x";
  return port == "y" &&
         IsOneOf(op.name, "AscendQuantV2 GroupQuant DynamicQuant");
}

void UnpackWords(RowTensor& tensor) {
  constexpr int64_t kNibblesOfWord = 8;
  tensor.word_type =
      std::exchange(tensor.type, IsFloat(tensor.type) ? DataType::kFloat4E2M1
                                                      : DataType::kInt4);
  for (Shape* shape :
       {&tensor.shape, tensor.stored_shape ? &*tensor.stored_shape : nullptr}) {
    if (shape != nullptr && !shape->empty())
      shape->back() =
          CappedProduct(std::max<int64_t>(shape->back(), 0), kNibblesOfWord);
  }
}

absl::StatusOr<Json> TensorJson(const VendorRow& row, std::string_view port,
                                RowTensor& tensor) {
  if (HoldsNibbles(*row.op, port, tensor.type)) UnpackWords(tensor);
  Json json = {{"name", port}, {"dtype", Name(tensor.type)}};
  if (!tensor.has_shape) return json;
  json["shape"] = ToJson(tensor.shape);
  const auto groups = row.attributes.find("groups");
  const bool is_grouped = port == "filter" && groups != row.attributes.end() &&
                          groups->second.is_number_integer();
  NPUREF_RETURN_IF_ERROR(Within(
      port, AddStorage(tensor, is_grouped ? groups->second.get<int64_t>() : 1,
                       json)));
  return json;
}

absl::Status AddInputs(VendorRow& row, Json& json) {
  Json& inputs = json["inputs"] = Json::array();
  for (size_t port = 0; port < row.inputs.size(); ++port) {
    if (!row.inputs[port]) continue;
    if (port >= row.op->inputs.size())
      return Invalid(row.op->name, " takes at most ", row.op->inputs.size(),
                     " inputs");
    const std::string_view name = row.op->inputs[port].name;
    NPUREF_ASSIGN_OR_RETURN(inputs[port],
                            TensorJson(row, name, *row.inputs[port]));
    if (const auto given = row.attributes.find(PlainName(name));
        given != row.attributes.end() && !given->second.is_null()) {
      inputs[port]["values"] = given->second.is_array()
                                   ? given->second
                                   : Json::array({given->second});
    } else {
      AddValues(*row.inputs[port], name, inputs[port]);
    }
  }
  return absl::OkStatus();
}

absl::Status AddOutputs(VendorRow& row, Json& json) {
  // Only DynamicQuantV2 has an output that it may not compute.
  const auto symmetrical = row.attributes.find("issymmetrical");
  const bool lacks_optional =
      symmetrical != row.attributes.end() && IsTrue(symmetrical->second);
  for (size_t port = 0; port < row.op->outputs.size(); ++port) {
    const Port& own = row.op->outputs[port];
    if (own.optional && lacks_optional) break;
    Json output = {{"name", own.name}};
    if (port < row.outputs.size() && row.outputs[port]) {
      RowTensor& tensor = *row.outputs[port];
      NPUREF_ASSIGN_OR_RETURN(output, TensorJson(row, own.name, tensor));
      if (!tensor.rule.empty() && IsFloat(tensor.type) &&
          Bits(tensor.type) >= 16)
        output["rule"] = tensor.rule;
    }
    json["outputs"].push_back(std::move(output));
  }
  return absl::OkStatus();
}

// Other attributes are ignored. An output's own type wins over one that an
// attribute names.
void AddOptions(const VendorRow& row, Json& json) {
  const bool has_type = !row.outputs.empty() && row.outputs[0];
  for (const Option& option : row.op->options) {
    const auto given = row.attributes.find(PlainName(option.name));
    if (given == row.attributes.end() || given->second.is_null() ||
        option.is_ignored)
      continue;
    if (option.kind == Option::kType && has_type) continue;
    json[option.name] = option.kind == Option::kSwitch
                            ? Json(IsTrue(given->second))
                            : given->second;
  }
}

void AddReplayFiles(const VendorRow& row, const Json& json, CaseText& text) {
  const auto file_of = [](std::string stem, const RowTensor* tensor,
                          std::string_view name) {
    if (tensor == nullptr) return ReplayFile{.stem = std::move(stem)};
    return ReplayFile{.stem = std::move(stem),
                      .tensor = std::string(name),
                      .word_type = std::string(
                          tensor->word_type ? Name(*tensor->word_type) : "")};
  };
  for (size_t i = 0; i < row.port_of_input.size(); ++i) {
    const std::optional<size_t> port = row.port_of_input[i];
    const bool is_there = port && row.inputs[*port];
    text.replay.push_back(file_of(absl::StrCat("input_", i),
                                  is_there ? &*row.inputs[*port] : nullptr,
                                  is_there ? row.op->inputs[*port].name : ""));
  }
  const RowTensor unstated = {};
  for (size_t port = 0;
       port < std::max(row.outputs.size(), json["outputs"].size()); ++port) {
    const bool is_computed = port < json["outputs"].size();
    const RowTensor* stated = port < row.outputs.size() && row.outputs[port]
                                  ? &*row.outputs[port]
                                  : &unstated;
    text.replay.push_back(
        file_of(absl::StrCat("golden_", port), is_computed ? stated : nullptr,
                is_computed ? row.op->outputs[port].name : ""));
  }
}

}  // namespace

std::string PlainName(std::string_view name) {
  return absl::AsciiStrToLower(absl::StrReplaceAll(name, {{"_", ""}}));
}

bool IsTrue(const Json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number()) return value.get<double>() != 0;
  return value.is_string() ? !value.get<std::string>().empty() : !value.empty();
}

absl::StatusOr<const Operator*> VendorOperator(std::string_view name) {
  const std::string plain = PlainName(name);
  for (const Operator* op : Catalog()) {
    if (op->IsVendors() && absl::EqualsIgnoreCase(op->name, plain)) return op;
  }
  return Invalid("operator ", Quoted(name), " is not one that npuref computes");
}

absl::Status TranslateRow(VendorRow row, CaseText& text) {
  Json json = {{"name", text.name}, {"op", row.op->name}};
  AddOptions(row, json);
  NPUREF_RETURN_IF_ERROR(AddInputs(row, json));
  NPUREF_RETURN_IF_ERROR(AddOutputs(row, json));
  AddReplayFiles(row, json, text);
  text.json = CompactJsonText(json);
  return absl::OkStatus();
}

}  // namespace npuref
