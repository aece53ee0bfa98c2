#include "npuref/golden/case.h"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <numeric>
#include <set>
#include <utility>

#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/layout_internals.h"

namespace npuref {
namespace {

CaseTensor ReadCaseTensor(const JsonField& field, bool is_input) {
  field.AllowOnly(is_input ? TensorKeys({"file", "range", "role"})
                           : TensorKeys({}));
  CaseTensor tensor = {field, field["name"].Text()};
  field["name"].Check(CheckTensorName(tensor.name)).IgnoreError();
  if (field["dtype"]) tensor.type = field["dtype"].Type();
  if (field["shape"]) tensor.shape = field["shape"].List();
  tensor.storage = ReadStorage(field);
  field["file"].Read(tensor.file);
  if (const JsonField range = field["range"]) {
    const std::vector<JsonField> ends = range.Items();
    if (ends.size() == 2) tensor.range = {ends[0].Number(), ends[1].Number()};
    if (ends.size() != 2) range.Fail("expected [low, high]");
    if (!tensor.file.empty())
      range.Fail("an input has a file or a range, not both");
  }
  if (is_input && tensor.file.empty() && !(tensor.type && tensor.shape)) {
    field.Fail("an input needs a dtype and a shape, or a file");
  }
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

absl::StatusOr<Array> ReadInputFile(const Case& spec, const CaseTensor& input) {
  const ArrayPath path = ArrayPath::OfInput(
      (std::filesystem::path(spec.path).parent_path() / input.file).string());
  NPUREF_ASSIGN_OR_RETURN(
      const TensorFile file,
      TensorFile::Open(path.file, {input.type, input.shape}));
  NPUREF_ASSIGN_OR_RETURN(Array array, file.Read(path.name));
  if (input.shape && input.shape != array.view.shape) {
    return Invalid("shape is ", ToString(*input.shape), ", but ", input.file,
                   " has ", ToString(array.view.shape));
  }
  return array;
}

// The whole input in its own format, or a part of it as a plain tensor.
absl::StatusOr<Tensor> MakeInput(const Case& spec, const CaseTensor& input,
                                 const Slice* part, ThreadPool* pool) {
  const Storage storage = part == nullptr ? input.storage : Storage();
  if (input.file.empty()) {
    NPUREF_ASSIGN_OR_RETURN(
        const Layout layout,
        Layout::Make(*input.type, part == nullptr ? *input.shape : part->shape,
                     storage));
    const uint64_t key = StreamKey(spec.seed, input.name);
    if (part == nullptr) return RandomTensor(layout, key, input.range, pool);
    return RandomTensor(layout, key, input.range, pool, input.shape,
                        part->offset);
  }
  NPUREF_ASSIGN_OR_RETURN(const Array array, ReadInputFile(spec, input));
  NPUREF_ASSIGN_OR_RETURN(TensorRef values, TensorRef::Of(array.view));
  if (part != nullptr) {
    NPUREF_ASSIGN_OR_RETURN(values, Window(values, *part));
  }
  NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                          Layout::Make(input.type.value_or(array.view.type),
                                       values.layout.shape(), storage));
  return Tensor::Copy(values, layout, {}, pool);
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

absl::StatusOr<Case> Case::Load(const std::string& path) {
  NPUREF_ASSIGN_OR_RETURN(const JsonField root, JsonField::Load(path));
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
  keys.insert(keys.end(), {"op", "seed", "inputs", "outputs", "comment"});
  root.AllowOnly(keys);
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
  const absl::StatusOr<Array> array = ReadInputFile(*this, input);
  NPUREF_RETURN_IF_ERROR(input.field.Check(array.status()));
  return array->view.shape;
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
    if (!only_rank)
      NPUREF_RETURN_IF_ERROR(writer.Add({input.name}, tensor.ref));
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

absl::StatusOr<std::vector<int64_t>> GoldenJob::Ranks(int64_t devices) const {
  if (only_rank && (*only_rank < 0 || *only_rank >= devices)) {
    return Invalid(spec.path, ": there is no rank ", *only_rank, " among its ",
                   devices);
  }
  std::vector<int64_t> ranks(only_rank ? 1 : devices);
  std::iota(ranks.begin(), ranks.end(), only_rank.value_or(0));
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
