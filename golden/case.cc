#include "npuref/golden/case.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/serialization/graph_json.h"

namespace npuref {
namespace {

void ReadSource(const JsonField& field, CaseTensor& tensor) {
  field["file"].Read(tensor.file);
  field["stored"].Read(tensor.stored);
  if (const JsonField kind = field["distribution"])
    tensor.kind = kind.Take(ParseValueKind(kind.Text()));
  if (const JsonField range = field["range"]) {
    const std::vector<JsonField> ends = range.Items();
    if (ends.size() == 2) tensor.range = {ends[0].Number(), ends[1].Number()};
    if (ends.size() != 2) range.Fail("expected [low, high]");
  }
  for (const char* key : {"range", "distribution", "values"}) {
    if (field[key] && !tensor.file.empty())
      field[key].Fail(absl::StrCat("an input has a file or ",
                                   key[0] == 'v' ? "" : "a ", key,
                                   ", not both"));
  }
  if (field["values"] && (field["range"] || field["distribution"]))
    field["values"].Fail("an input has values or is random, not both");
  if ((tensor.file.empty() || tensor.stored) && !(tensor.type && tensor.shape))
    field.Fail("an input needs a dtype and a shape, or a file");
}

CaseTensor ReadCaseTensor(const JsonField& field, bool is_input) {
  std::vector<std::string_view> keys = {"tensor_map"};
  if (is_input) {
    keys.emplace_back("role");
    std::ranges::copy(ValueSourceKeys(), std::back_inserter(keys));
  }
  field.AllowOnly(TensorKeys(keys));
  CaseTensor tensor = {field, field["name"].Text()};
  field["name"].Check(CheckTensorName(tensor.name)).IgnoreError();
  if (field["dtype"]) tensor.type = field["dtype"].Type();
  if (field["shape"]) tensor.shape = field["shape"].List();
  tensor.storage = ReadStorage(field);
  if (is_input) ReadSource(field, tensor);
  return tensor;
}

std::vector<CaseTensor> ReadCaseTensors(const JsonField& list,
                                        bool are_inputs) {
  std::vector<CaseTensor> tensors;
  std::set<std::string> names;
  for (const JsonField& field : list.Items()) {
    tensors.push_back(ReadCaseTensor(field, are_inputs));
    if (!names.insert(tensors.back().name).second)
      field["name"].Fail(Quoted(tensors.back().name) + " is used twice");
  }
  return tensors;
}

}  // namespace

absl::StatusOr<Layout> CaseTensor::OutputLayout(
    DataType computed_type, const Shape& computed_shape) const {
  if (shape && shape != computed_shape) {
    field["shape"].Fail(absl::StrCat("it is ", ToString(*shape),
                                     ", but the result has ",
                                     ToString(computed_shape)));
  }
  absl::StatusOr<Layout> layout =
      Layout::Make(computed_type, computed_shape, storage);
  NPUREF_RETURN_IF_ERROR(field.Check(layout.status()));
  return layout;
}

absl::StatusOr<Case> Case::Read(const JsonField& root,
                                const std::string& path) {
  Case spec = {path, root, root["op"].Text()};
  if (root["seed"]) spec.seed = root["seed"].Unsigned();
  root["exact_sums"].Read(spec.exact_sums);
  spec.inputs = ReadCaseTensors(root["inputs"], true);
  if (IsOneOf(spec.op, "Graph")) {
    // Its parameters are made as inputs are, and its outputs are names of
    // nodes.
    if (root["parameters"])
      std::ranges::move(ReadCaseTensors(root["parameters"], true),
                        std::back_inserter(spec.inputs));
  } else {
    spec.outputs = ReadCaseTensors(root["outputs"], false);
  }
  NPUREF_RETURN_IF_ERROR(root.status());
  return spec;
}

absl::Status Case::Expect(std::vector<std::string_view> keys,
                          size_t least_inputs, size_t most_inputs,
                          size_t output_count) const {
  std::ranges::copy(CommonCaseKeys(), std::back_inserter(keys));
  root.AllowOnly(keys);
  for (const std::vector<CaseTensor>* tensors : {&inputs, &outputs}) {
    for (const CaseTensor& tensor : *tensors) {
      if (tensor.field["tensor_map"])
        tensor.field["tensor_map"].Fail(
            "it is only for an operator that you compute yourself");
    }
  }
  if (inputs.size() < least_inputs || inputs.size() > most_inputs) {
    root["inputs"].Fail(absl::StrCat(
        op, " takes ", least_inputs,
        most_inputs == least_inputs ? "" : absl::StrCat(" to ", most_inputs),
        ", not ", inputs.size()));
  }
  if (outputs.size() != output_count)
    root["outputs"].Fail(
        absl::StrCat(op, " gives ", output_count, ", not ", outputs.size()));
  return root.status();
}

std::vector<std::string_view> CommonCaseKeys() {
  return {"op",   "name",   "seed",      "inputs",  "outputs",
          "rule", "poison", "comment",   "$schema", "sweep",
          "as",   "attrs",  "exact_sums"};
}

}  // namespace npuref
