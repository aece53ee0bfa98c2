#include "npuref/golden/case.h"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <numeric>
#include <set>
#include <utility>

#include <memory>
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/binding.h"
#include "npuref/layout/formula.h"
#include "npuref/layout/layout_internals.h"
#include "npuref/serialization/graph_json.h"
#include "npuref/verdict/element.h"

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

absl::StatusOr<TensorFile> OpenInputFile(const Case& spec,
                                         const CaseTensor& input,
                                         std::string& name) {
  const ArrayPath path = ArrayPath::OfInput(
      (std::filesystem::path(spec.path).parent_path() / input.file).string());
  name = path.name;
  ArrayHints hints = {input.type, input.shape};
  if (input.stored) {
    NPUREF_ASSIGN_OR_RETURN(
        const Layout layout,
        Layout::Make(*input.type, *input.shape, input.storage));
    hints.shape = layout.storage_shape();
  }
  return TensorFile::Open(path.file, hints);
}

void Flatten(const JsonField& field, std::vector<double>& numbers) {
  if (field.IsList()) {
    for (const JsonField& item : field.Items()) Flatten(item, numbers);
  } else if (!field.IsText()) {
    numbers.push_back(field.IsBool() ? static_cast<double>(field.Bool())
                                     : field.Number());
  } else if (!absl::SimpleAtod(field.Text(), &numbers.emplace_back())) {
    field.Fail("expected a number, nan or inf");
  }
}

// The values that a file or the case itself gives, as they lie there.
absl::StatusOr<SharedTensor> GivenValues(const Case& spec,
                                         const CaseTensor& input) {
  Array array;
  if (input.file.empty()) {
    const auto numbers = std::make_shared<std::vector<double>>();
    Flatten(input.field["values"], *numbers);
    array = {{DataType::kFloat64,
              {std::ssize(*numbers)},
              reinterpret_cast<const std::byte*>(numbers->data())},
             numbers};
  } else {
    NPUREF_ASSIGN_OR_RETURN(array, spec.FileOf(input));
  }
  const Shape& given = array.view.shape;
  Storage storage;
  if (input.stored) {
    NPUREF_ASSIGN_OR_RETURN(
        const Layout own,
        Layout::Make(*input.type, *input.shape, input.storage));
    storage = own.storage();
    // The values' type may have another default.
    if (LayoutInternals::binding(own).format.formula().Uses(Size::kC0) &&
        !storage.options.c0)
      storage.options.c0 = DefaultC0(*input.type);
  }
  NPUREF_ASSIGN_OR_RETURN(
      const Layout layout,
      Layout::Make(array.view.type, input.shape.value_or(given), storage));
  if (input.file.empty() || input.stored
          ? ElementCount(given) != ElementCount(layout.storage_shape())
          : given != layout.shape()) {
    return Invalid("shape is ", ToString(layout.storage_shape()), ", but ",
                   input.file.empty() ? "values" : input.file, " has ",
                   ToString(given));
  }
  return SharedTensor{{layout, array.view.bytes()}, array.owner};
}

// The whole input in its own format, or a part of it as a plain tensor.
absl::StatusOr<Tensor> MakeInput(const Case& spec, const CaseTensor& input,
                                 const Slice* part, ThreadPool* pool) {
  const Storage storage = part == nullptr ? input.storage : Storage();
  if (input.IsRandom()) {
    NPUREF_ASSIGN_OR_RETURN(
        const Layout layout,
        Layout::Make(*input.type, part == nullptr ? *input.shape : part->shape,
                     storage));
    const uint64_t key = StreamKey(spec.seed, input.name);
    const Shape offset =
        part == nullptr ? Shape(input.shape->size(), 0) : part->offset;
    if (input.kind != ValueKind::kUniform)
      return DrawnTensor(layout, {input.kind, key, input.range, *input.shape},
                         offset, pool);
    return RandomTensor(layout, key, input.range, pool,
                        part == nullptr ? std::nullopt : input.shape, offset);
  }
  NPUREF_ASSIGN_OR_RETURN(SharedTensor given, GivenValues(spec, input));
  TensorRef& values = given.ref;
  if (part != nullptr) {
    NPUREF_ASSIGN_OR_RETURN(values, Window(values, *part));
  }
  NPUREF_ASSIGN_OR_RETURN(
      const Layout layout,
      Layout::Make(input.type.value_or(values.layout.type()),
                   values.layout.shape(), storage));
  return Tensor::Copy(values, layout, {}, pool);
}

// Whether its first elements, up to many, are all one value.
bool SeemsConstant(const TensorRef& tensor) {
  const Layout& layout = tensor.layout;
  const int64_t count = ElementCount(layout.shape());
  const auto at = [&](int64_t index) {
    return ElementBytes(layout.type(), tensor.bytes,
                        *layout.Offset(Unravel(index, layout.shape())));
  };
  for (int64_t index = 1; index < std::min<int64_t>(count, 4096); ++index) {
    if (at(index) != at(0)) return false;
  }
  return count > 1;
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

absl::StatusOr<SharedTensor> Case::Input(const CaseTensor& input,
                                         ThreadPool* pool) const {
  absl::StatusOr<Tensor> tensor = MakeInput(*this, input, nullptr, pool);
  NPUREF_RETURN_IF_ERROR(input.field.Check(tensor.status()));
  return SharedTensor::Of(*std::move(tensor));
}

absl::StatusOr<Shape> Case::ShapeOf(const CaseTensor& input) const {
  if (input.shape) return *input.shape;
  std::string name;
  const absl::StatusOr<TensorFile> file = OpenInputFile(*this, input, name);
  const absl::StatusOr<size_t> index =
      file.ok() ? file->Find(name) : file.status();
  NPUREF_RETURN_IF_ERROR(input.field.Check(index.status()));
  return file->arrays()[*index].shape;
}

absl::StatusOr<Array> Case::FileOf(const CaseTensor& input) const {
  std::string name;
  NPUREF_ASSIGN_OR_RETURN(const TensorFile file,
                          OpenInputFile(*this, input, name));
  return file.Read(name);
}

absl::StatusOr<SharedTensor> Case::InputPart(const CaseTensor& input,
                                             const Slice& part,
                                             ThreadPool* pool) const {
  NPUREF_ASSIGN_OR_RETURN(const Shape shape, ShapeOf(input));
  absl::StatusOr<Tensor> tensor = MakeInput(*this, input, &part, pool);
  NPUREF_RETURN_IF_ERROR(input.field.Check(tensor.status()));
  SharedTensor shared = SharedTensor::Of(*std::move(tensor));
  // A window that reaches beyond its storage: the whole tensor, as the part
  // sees it.
  shared.ref.layout = LayoutInternals::Window(
      shared.ref.layout, Slice::All(shape).Within(part).offset, shape);
  return shared;
}

std::vector<std::string_view> CommonCaseKeys() {
  return {"op",     "name",    "seed",    "inputs", "outputs", "rule",
          "poison", "comment", "$schema", "sweep",  "as",      "attrs"};
}

CastOptions ReadCastOptions(const JsonField& field) {
  CastOptions options;
  if (const JsonField round = field["round"])
    options.rounding = round.Take(ParseRounding(round.Text()));
  field["saturate"].Read(options.saturate);
  return options;
}

absl::StatusOr<std::vector<SharedTensor>> GoldenJob::Inputs() const {
  std::vector<SharedTensor> tensors;
  for (const CaseTensor& input : spec.inputs) {
    NPUREF_ASSIGN_OR_RETURN(SharedTensor tensor, spec.Input(input, pool));
    if (input.IsRandom() && SeemsConstant(tensor.ref)) {
      warnings.push_back(absl::StrCat(
          "input ", Quoted(input.name), " is ",
          ElementValue(tensor.ref.layout.type(), tensor.ref.bytes, 0),
          " throughout, so it tests little: widen its range"));
    }
    if (!share) NPUREF_RETURN_IF_ERROR(writer.Add({input.name}, tensor.ref));
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

absl::StatusOr<std::vector<int64_t>> GoldenJob::Ranks(int64_t devices) const {
  NPUREF_ASSIGN_OR_RETURN(
      const Share::Range range,
      Within(spec.path, share.value_or(Share()).Of(devices)));
  std::vector<int64_t> ranks(range.size());
  std::iota(ranks.begin(), ranks.end(), range.begin);
  return ranks;
}

absl::Status GoldenJob::AddSlice(const GoldenName& name, const TensorRef& whole,
                                 const Slice& slice, const Storage& storage,
                                 const Shape& base) const {
  NPUREF_ASSIGN_OR_RETURN(const TensorRef window, Window(whole, slice));
  NPUREF_ASSIGN_OR_RETURN(
      const Layout layout,
      Within(name.File(),
             Layout::Make(whole.layout.type(), slice.shape, storage)));
  NPUREF_ASSIGN_OR_RETURN(const Tensor part,
                          Tensor::Copy(window, layout, {}, pool));
  Shape offset = slice.offset;
  for (int axis = 0; axis < base.size(); ++axis) offset[axis] += base[axis];
  return writer.Add(name, part.ref(), offset);
}

std::string RankFolder(int64_t rank) { return absl::StrCat("rank_", rank); }

}  // namespace npuref
