#include "npuref/golden/cases/case.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/serialization/graph_json.h"
#include "npuref/verdict/rule.h"

namespace npuref {
namespace {

void ReadSource(const JsonField& field, CaseTensor& tensor) {
  field["file"].Read(tensor.file);
  field["stored"].Read(tensor.stored);
  if (const JsonField kind = field["distribution"])
    tensor.kind = kind.Take(ParseValueKind(kind.Text()));
  if (const JsonField range = field["range"]) {
    const std::vector<JsonField> ends = range.Items();
    if (ends.size() == 2)
      tensor.range = {.low = RealOf(ends[0]), .high = RealOf(ends[1])};
    if (ends.size() != 2) range.Fail("expected [low, high]");
  }
  for (const JsonField& value : field["include"].ItemsIfAny())
    tensor.included.push_back(RealOf(value));
  const std::pair<const char*, const char*> other_sources[] = {
      {"include", "values to include"},
      {"range", "a range"},
      {"distribution", "a distribution"},
      {"values", "values"}};
  for (const auto& [key, source] : other_sources) {
    if (field[key] && !tensor.file.empty())
      field[key].Fail(
          absl::StrCat("an input has a file or ", source, ", not both"));
  }
  if (field["values"] &&
      (field["range"] || field["distribution"] || field["include"]))
    field["values"].Fail("an input has values or is random, not both");
  if ((tensor.file.empty() || tensor.stored) && !(tensor.type && tensor.shape))
    field.Fail("an input needs a dtype and a shape, or a file");
}

CaseTensor ReadCaseTensor(const JsonField& field, bool is_input) {
  std::vector<std::string_view> keys = {"tensor_map",
                                        is_input ? "role" : "rule"};
  if (is_input) std::ranges::copy(ValueSourceKeys(), std::back_inserter(keys));
  if (const JsonField rule = field["rule"]; rule && !is_input)
    rule.Take(Rule::Parse(rule.Text()));
  field.AllowOnly(TensorKeys(keys));
  CaseTensor tensor = {.field = field, .name = field["name"].Text()};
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
  int64_t nulls = 0;
  for (const JsonField& field : list.Items()) {
    if (are_inputs && !field) {
      ++nulls;
      continue;
    }
    tensors.push_back(ReadCaseTensor(field, are_inputs));
    tensors.back().nulls_before = std::exchange(nulls, 0);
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
  Case spec = {.path = path, .root = root, .op = root["op"].Text()};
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

void CaseTensor::StackRanks(int64_t ranks) {
  rank_storage = std::exchange(storage, Storage());
  // Without a shape, the file has the stacked one.
  if (!shape || shape->full()) return;
  Shape stacked = {ranks};
  for (const int64_t extent : *shape) stacked.push_back(extent);
  shape = stacked;
}

std::vector<std::string_view> CommonCaseKeys() {
  return {"op",   "name",   "seed",      "inputs",  "outputs",
          "rule", "poison", "comment",   "$schema", "sweep",
          "as",   "attrs",  "exact_sums"};
}

}  // namespace npuref
