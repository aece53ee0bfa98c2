// msopst's case files, turned into cases of our own. docs/golden.md says what
// is kept.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "nlohmann/json.hpp"
#include "npuref/base/data_type.h"
#include "npuref/base/progress.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/catalog/catalog.h"
#include "npuref/catalog/common_options.h"
#include "npuref/golden/cases/case_file.h"
#include "npuref/golden/cases/msopst_tensor.h"
#include "npuref/golden/cases/tensor_name.h"
#include "npuref/serialization/json/json.h"
#include "npuref/verdict/rule.h"

namespace npuref {
namespace {

// GraphEngine's operators that we compute, and ours for them.
std::string OurOperator(const std::string& op) {
  const absl::StatusOr<const Operator*> ours =
      FindOperator(op, [](const Operator& entry) {
        return entry.can_be_case && entry.can_be_node && !entry.IsVendors();
      });
  return ours.ok() ? std::string((*ours)->name) : "";
}

void WarnOfUnknownKeys(const JsonField& field, std::string_view known,
                       Warnings& warnings) {
  for (const auto& [key, value] : field.Members()) {
    const std::string warning = absl::StrCat(
        "unknown key ", Quoted(key), " is ignored",
        key == "data_distribution" ? "; did you mean \"data_distribute\"?"
                                   : "");
    if (!IsOneOf(key, known) && std::ranges::count(warnings, warning) == 0 &&
        warnings.size() < 100)
      warnings.push_back(warning);
    if (key == "fuzz_impl" && value && !value.Text().empty())
      value.Fail("its script is not run here: write the values into the case");
  }
}

// Under our names, once the tensors are translated.
Json Attributes(const JsonField& list, const Json& made, bool built_in) {
  const std::map<std::string, std::string> renamed = {
      {"transpose_x1", "transpose_a"},
      {"adj_x1", "transpose_a"},
      {"transpose_x2", "transpose_b"},
      {"adj_x2", "transpose_b"},
      {"negative_slope", "alpha"}};
  Json attributes = Json::object();
  if (IsOneOf(made.value("op", ""), "LeakyReLU")) attributes["alpha"] = 0;
  const auto type_of_first = [&](const char* side) {
    return ParseDataType(made[side].empty() ? ""
                                            : made[side][0].value("dtype", ""))
        .value_or(DataType::kBool);
  };
  // The vendor's Cast truncates a float to an integer.
  if (IsOneOf(made.value("op", ""), "Cast") &&
      IsFloat(type_of_first("inputs")) && IsInteger(type_of_first("outputs")))
    attributes["round"] = "trunc";
  for (const JsonField& attr : list.ItemsIfAny()) {
    const std::string name = attr["name"].Text();
    const JsonField value = attr["value"];
    if (!value)
      value.Fail(absl::StrCat(
          "attribute ", Quoted(name),
          " has no value: this seems to be a template that was not filled in"));
    if (IsOneOf(name, "strides dilations") && value.IsList() &&
        value.Items().size() == 4 && !made["inputs"].empty()) {
      const std::string order =
          made["inputs"][0].value("origin_format", "") == "NHWC" ? "NHWC"
                                                                 : "NCHW";
      attributes[name] = {value.List()[static_cast<int>(order.find('H'))],
                          value.List()[static_cast<int>(order.find('W'))]};
    } else if (built_in && name == "offset_x") {
      if (value.Integer() != 0)
        value.Fail("only an offset_x of 0 is supported");
    } else if (built_in && IsOneOf(name, "enable_hf32 opImplMode")) {
      constexpr int64_t kHf32Mode = 0x40;
      const bool asks =
          value.IsBool()
              ? value.Bool()
              : value.Integer() == (name == "opImplMode" ? kHf32Mode : 1);
      if (asks && type_of_first("inputs") == DataType::kFloat32)
        attributes.update(
            {{"precision", "hf32"}, {"precision_round", "round"}});
    } else if (built_in && name == "dst_type") {
      if (Name(ReadType(value)) != made["outputs"][0].value("dtype", ""))
        value.Fail("dst_type is not the output's type, " +
                   made["outputs"][0].value("dtype", ""));
    } else if (!IsOneOf(name, "data_format src_format dst_format") &&
               !(name == "groups" &&
                 IsOneOf(made.value("op", ""), "TransData"))) {
      attributes[renamed.contains(name) ? renamed.at(name) : name] =
          value.value();
    }
  }
  return attributes;
}

class MsopstCase {
 public:
  MsopstCase(const JsonField& field, Warnings& warnings)
      : field_(field),
        op_(field["op"].Text()),
        for_mindspore_(field["st_mode"].value() == "ms_python_train") {
    for (const bool is_input : {true, false}) {
      for (const JsonField& tensor :
           field[is_input ? "input_desc" : "output_desc"].Items()) {
        WarnOfUnknownKeys(
            tensor,
            "name format type shape ori_format ori_shape typical_shape "
            "shape_range data_distribute value_range value is_const",
            warnings);
        (is_input ? inputs_ : outputs_)
            .emplace_back(tensor, is_input, for_mindspore_);
      }
    }
    if (outputs_.empty()) field["output_desc"].Fail("a case needs an output");
    for (const JsonField& attr : field["attr"].ItemsIfAny()) {
      if (attr["name"].Text() == "groups" && attr["value"])
        groups_ = attr["value"].Integer();
    }
  }

  void Expand(std::vector<CaseText>& cases) const {
    if (!field_.status().ok()) return;
    const MsopstTensor* lead = &outputs_[0];
    for (const MsopstTensor& input : inputs_)
      lead = input.count() > lead->count() ? &input : lead;
    for (const std::vector<MsopstTensor>* tensors : {&inputs_, &outputs_}) {
      for (const MsopstTensor& tensor : *tensors) {
        if (!tensor.HasListsOf(*lead) &&
            !(tensor.count() == 1 && tensor.IsOmitted({})))
          return tensor.field().Fail(
              "all tensors need equally many formats, shapes and types");
      }
    }
    if (lead->count() > CaseFile::kMaxCases - std::ssize(cases))
      return field_.Fail(
          absl::StrCat("a file may make ", CaseFile::kMaxCases, " cases"));
    for (int64_t index = 0; index < lead->count() && field_.status().ok();
         ++index)
      cases.push_back(SubCase(*lead, index));
  }

 private:
  // A tensor with fewer combinations than the leading one follows its format,
  // shape and type.
  static MsopstTensor::Position PositionOf(const MsopstTensor& tensor,
                                           const MsopstTensor& lead,
                                           int64_t index) {
    if (!tensor.HasListsOf(lead)) return {};
    if (tensor.count() == lead.count()) return tensor.At(index);
    const MsopstTensor::Position at = lead.At(index);
    return {at.format, at.shape, at.type};
  }

  std::string SubCaseName(const MsopstTensor& lead, int64_t index) const {
    const std::string name =
        absl::StrReplaceAll(field_["case_name"].Text(), {{"/", "_"}});
    const MsopstTensor& output = outputs_[0];
    const MsopstTensor::Position at = PositionOf(output, lead, index);
    const bool several = lead.count() > 1;
    if (for_mindspore_)
      return absl::StrCat(name, several ? "_sub_" : "_case_", index + 1, "_",
                          output.Type(at));
    return absl::StrCat(name, several ? "_sub_case_" : "_case_",
                        absl::Dec(index + 1, absl::kZeroPad3), "_",
                        output.FormatName(at), "_", output.Type(at));
  }

  CaseText SubCase(const MsopstTensor& lead, int64_t index) const {
    CaseText text = {SubCaseName(lead, index)};
    Json json = {{"name", text.name},
                 {"op", op_},
                 {"inputs", Json::array()},
                 {"outputs", Json::array()}};
    std::set<std::string> names;
    for (const bool is_input : {true, false}) {
      const std::vector<MsopstTensor>& tensors = is_input ? inputs_ : outputs_;
      for (size_t i = 0; i < tensors.size(); ++i) {
        const MsopstTensor::Position at = PositionOf(tensors[i], lead, index);
        if (tensors[i].IsOmitted(at)) continue;
        if (is_input && i >= 3 && !OurOperator(op_).empty())
          tensors[i].field().Fail("offset_w is not supported");
        std::string name;
        tensors[i].field()["name"].Read(name);
        if (!CheckTensorName(name).ok() || !names.insert(name).second)
          name = absl::StrCat(is_input ? "input_" : "output_", i);
        Json tensor = {{"name", name}};
        tensor.update(tensors[i].Translate(at, groups_));
        json[is_input ? "inputs" : "outputs"].push_back(std::move(tensor));
        if (is_input) {
          text.inputs[name] =
              absl::StrCat("test_data/data/", text.name, "_input_", i, ".bin");
        } else {
          text.goldens[name] = absl::StrCat("test_data/data/expect/", text.name,
                                            "_expect_output_", i, "_",
                                            tensors[i].Type(at), ".bin");
          text.results[name] = absl::StrCat(text.name, "_output_", i, ".bin");
        }
      }
    }
    if (json["outputs"].empty())
      field_["output_desc"].Fail("a case needs an output");
    if (!field_.status().ok()) return text;
    if (!OurOperator(op_).empty()) json["as"] = OurOperator(op_);
    json["attrs"] = Attributes(field_["attr"], json, json.contains("as"));
    if (const JsonField threshold = field_["error_threshold"]) {
      const std::vector<JsonField> numbers = threshold.Items();
      if (numbers.size() != 2) threshold.Fail("expected [threshold, share]");
      if (numbers.size() == 2)
        json["rule"] =
            threshold
                .Take(Rule::Parse(absl::StrCat("msopst:", numbers[0].Number(),
                                               ",", numbers[1].Number())))
                .ToString();
    }
    text.json = CompactJsonText(json);
    return text;
  }

  JsonField field_;
  std::string op_;
  bool for_mindspore_;
  std::vector<MsopstTensor> inputs_;
  std::vector<MsopstTensor> outputs_;
  int64_t groups_ = 1;
};

}  // namespace

void ExpandMsopst(const JsonField& field, std::vector<CaseText>& cases,
                  Warnings& warnings) {
  if (const JsonField flag = field["compile_flag"];
      flag && (flag.value() != "" || !field["op"]))
    return;
  WarnOfUnknownKeys(
      field,
      "case_name op compile_flag input_desc output_desc attr "
      "calc_expect_func_file "
      "error_threshold st_mode run_torch_api fuzz_impl fuzz_case_num",
      warnings);
  if (const JsonField script = field["calc_expect_func_file"];
      script && !script.Text().empty())
    warnings.push_back(absl::StrCat(
        Quoted(script.Text()),
        " is not run; to use its results, see --inputs-only and --expected"));
  MsopstCase(field, warnings).Expand(cases);
}

}  // namespace npuref
