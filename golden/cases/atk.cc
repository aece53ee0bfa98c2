// ATK's JSON files, which list calls of aclnn with the ranges of their inputs.

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/golden/cases/aclnn_calls.h"
#include "npuref/golden/cases/case.h"
#include "npuref/golden/cases/case_file.h"

namespace npuref {
namespace {

// A value, perhaps in a list. Of a range, it is the lower end.
Json ValueOfAttribute(const JsonField& input) {
  const Json& value = input["range_values"].value();
  return value.is_array() && !value.empty() ? value[0] : value;
}

// A point of [low, high] that depends on the key alone.
double PointWithin(const JsonField& field, uint64_t key) {
  if (!field.IsList()) return RealOf(field);
  const std::vector<JsonField> ends = field.Items();
  if (ends.empty()) return RealOf(field);
  const double low = RealOf(ends.front());
  return low +
         (RealOf(ends.back()) - low) * static_cast<double>(key >> 11) * 0x1p-53;
}

void ReadValues(const JsonField& values, const std::string& seed,
                RowTensor& tensor) {
  if (values.IsObject()) {
    if (values["name"].Text() != "nd")
      values["name"].Fail("only nd, the normal distribution, is known");
    tensor.is_normal = true;
    tensor.range = {.low = PointWithin(values["mean"], StreamKey(0, seed)),
                    .high = PointWithin(values["std"], StreamKey(1, seed))};
  } else if (values) {
    const std::vector<JsonField> ends =
        values.IsList() ? values.Items() : std::vector{values};
    if (ends.empty() || ends.size() > 2)
      return values.Fail("expected a value, or [low, high]");
    tensor.range = {.low = RealOf(ends.front()), .high = RealOf(ends.back())};
  }
}

// Nothing for one that is left out.
std::optional<RowTensor> ReadAtkTensor(const JsonField& input,
                                       bool may_be_left_out,
                                       const std::string& case_name) {
  const JsonField values = input["range_values"];
  const Shape shape = input["shape"] ? input["shape"].List() : Shape();
  const bool is_empty = shape.empty() || std::ranges::count(shape, 0) > 0;
  if ((may_be_left_out && is_empty) || values.value() == Json::array({"null"}))
    return std::nullopt;
  RowTensor tensor = {.type = input["dtype"].Type(), .shape = shape};
  ReadValues(values, case_name + input["name"].Text(), tensor);
  return tensor;
}

absl::Status ReadArgument(const JsonField& input, const std::string& case_name,
                          AclnnCall& call) {
  if (input.IsList()) {
    for (const JsonField& item : input.Items()) {
      if (item["type"].Text() != "attrs")
        return Invalid("a list of tensors is not computed");
      Json& list = call.attributes[PlainName(item["name"].Text())];
      if (!list.is_array()) list = Json::array();
      list.push_back(ValueOfAttribute(item));
    }
  } else if (IsOneOf(input["type"].Text(), "attr attrs scalar")) {
    call.attributes[PlainName(input["name"].Text())] = ValueOfAttribute(input);
  } else if (input["type"].Text() != "tensor") {
    input["type"].Fail("expected tensor, attr or scalar");
  } else if (input["name"].Text() == "out") {
    const Shape shape = input["shape"] ? input["shape"].List() : Shape();
    call.outputs = {RowTensor{.type = input["dtype"].Type(),
                              .shape = shape,
                              .has_shape = !shape.empty()}};
  } else {
    // No call can do without its first two tensors.
    call.inputs.push_back(
        ReadAtkTensor(input, /*may_be_left_out=*/call.inputs.size() >= 2 ||
                                 !IsTrue(input["required"].value()),
                      case_name));
  }
  return absl::OkStatus();
}

absl::Status ReadAtkCase(const Json& item, CaseText& text) {
  // Its errors must not reach the other cases.
  const JsonField field = JsonField::Of(item, "");
  AclnnCall call = {.name = field["aclnn_name"].Text(), .is_from_atk = true};
  const JsonField id = field["id"];
  text.name =
      absl::StrCat("aclnn", absl::StripPrefix(call.name, "aclnn"), "_",
                   id.IsText() ? id.Text() : absl::StrCat(id.Integer()));
  NPUREF_RETURN_IF_ERROR(field.status());
  NPUREF_RETURN_IF_ERROR(CheckKnownCall(call.name));
  for (const JsonField& input : field["inputs"].Items())
    NPUREF_RETURN_IF_ERROR(ReadArgument(input, text.name, call));
  NPUREF_RETURN_IF_ERROR(field.status());
  NPUREF_ASSIGN_OR_RETURN(VendorRow row, RowOfCall(std::move(call)));
  return TranslateRow(std::move(row), text);
}

}  // namespace

absl::StatusOr<std::vector<CaseText>> ReadAtkCases(const JsonField& list) {
  if (std::ssize(list.value()) > CaseFile::kMaxCases)
    return Invalid("a file may have ", CaseFile::kMaxCases, " cases");
  std::vector<CaseText> cases;
  for (const Json& item : list.value()) {
    LeaveIfStopped();
    CaseText text = {.place = absl::StrCat("case ", cases.size() + 1)};
    text.skip_reason = ReadAtkCase(item, text).message();
    cases.push_back(std::move(text));
  }
  return cases;
}

}  // namespace npuref
