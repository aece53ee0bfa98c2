// The values of a case's inputs: seeded, from a file, or from the case itself.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/base/thread_pool.h"
#include "npuref/golden/cases/case.h"
#include "npuref/golden/cases/stored_bits.h"
#include "npuref/golden/values/distributions.h"
#include "npuref/golden/values/random_tensor.h"
#include "npuref/layout/binding.h"
#include "npuref/layout/formula.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/layout_internals.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/storage.h"
#include "npuref/layout/tensor.h"
#include "npuref/layout/views.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/stored_shape.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {
namespace {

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
  return TensorFile::OpenFor(path, hints);
}

absl::StatusOr<Layout> StatedOrFiledLayout(const Case& spec,
                                           const CaseTensor& input) {
  if (input.type && input.shape)
    return Layout::Make(*input.type, *input.shape, input.storage);
  std::string name;
  NPUREF_ASSIGN_OR_RETURN(const TensorFile file,
                          OpenInputFile(spec, input, name));
  NPUREF_ASSIGN_OR_RETURN(const size_t index, file.Find(name));
  const ArrayInfo& array = file.arrays()[index];
  return Layout::Make(input.type.value_or(array.type),
                      input.shape.value_or(array.shape), input.storage);
}

// Adds the numbers of lists that are nested as `shape` is, from `axis` on.
void Flatten(const JsonField& field, const Shape& shape, int axis,
             std::vector<JsonField>& leaves) {
  if (axis == shape.size() && !field.IsList()) return leaves.push_back(field);
  if (axis == shape.size() || !field.IsList() ||
      std::ssize(field.value()) != shape[axis]) {
    field.Fail(absl::StrCat("values must be one flat list, or be nested as ",
                            ToString(shape)));
    return;
  }
  for (const JsonField& item : field.Items())
    Flatten(item, shape, axis + 1, leaves);
}

// The extents of nested lists, going by the first item of each.
Shape NestingOf(const Json& values) {
  Shape shape;
  for (const Json* list = &values; list->is_array() && shape.size() < kMaxRank;
       list = &list->front()) {
    shape.push_back(std::ssize(*list));
    if (list->empty()) break;
  }
  return shape;
}

// Fails unless a listed value, on its way through float64, rounds to a number
// of that integer type.
void CheckIntegerFits(const JsonField& leaf, DataType type) {
  const double value = std::nearbyint(RealOf(leaf));
  const bool is_signed = Info(type).kind == TypeKind::kSigned;
  const double end = std::ldexp(1, Bits(type) - (is_signed ? 1 : 0));
  const bool fits = value >= (is_signed ? -end : 0) && value < end;
  if (!fits) {
    leaf.Fail(absl::StrCat(Name(type), " cannot hold ",
                           CompactJsonText(leaf.value())));
  } else if (leaf.value().is_number_integer() && std::fabs(value) >= 0x1p53) {
    leaf.Fail(
        "so large a number is kept exactly only in a list of integers alone");
  }
}

// As float64, but for 64-bit integers, which that would round.
Array ListedValues(const CaseTensor& input) {
  std::vector<JsonField> leaves;
  // Values in the stored order need only be nested evenly.
  const JsonField values = input.field["values"];
  const Shape nesting = NestingOf(values.value());
  const bool follows_shape = nesting.size() > 1 && input.shape && !input.stored;
  Flatten(values, follows_shape ? *input.shape : nesting, 0, leaves);
  const bool exact = std::ranges::all_of(leaves, [&](const JsonField& leaf) {
    const Json& value = leaf.value();
    if (input.type == DataType::kUint64) return value.is_number_unsigned();
    return input.type == DataType::kInt64 && value.is_number_integer() &&
           (!value.is_number_unsigned() || value.get<int64_t>() >= 0);
  });
  const auto words = std::make_shared<std::vector<uint64_t>>();
  for (const JsonField& leaf : leaves) {
    if (!exact && input.type && IsInteger(*input.type))
      CheckIntegerFits(leaf, *input.type);
    words->push_back(exact ? leaf.value().get<uint64_t>()
                           : std::bit_cast<uint64_t>(RealOf(leaf)));
  }
  return {{exact && !leaves.empty() ? *input.type : DataType::kFloat64,
           {std::ssize(*words)},
           reinterpret_cast<const std::byte*>(words->data())},
          words};
}

// The values that a file or the case itself gives, as they lie there.
absl::StatusOr<SharedTensor> GivenValues(const Case& spec,
                                         const CaseTensor& input) {
  Array array;
  if (input.file.empty()) {
    array = ListedValues(input);
    NPUREF_RETURN_IF_ERROR(input.field.status());
  } else {
    NPUREF_ASSIGN_OR_RETURN(array, spec.FileOf(input));
    if (input.stored && MayBeBitsOf(array.view.type, *input.type))
      array.view.type = *input.type;
  }
  const Shape& given = array.view.shape;
  Storage storage;
  if (input.stored) {
    NPUREF_ASSIGN_OR_RETURN(
        const Layout own,
        Layout::Make(*input.type, *input.shape, input.storage));
    NPUREF_RETURN_IF_ERROR(Within(input.file, CheckC0(own, given)));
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

// The part at `offset` of a random input.
absl::StatusOr<Tensor> DrawInput(const CaseTensor& input, const Layout& layout,
                                 uint64_t key, const Shape& offset,
                                 ThreadPool* pool) {
  const Shape& whole = *input.shape;
  if (input.formula)
    return FormulaTensor(layout, input.formula, key, whole, offset, pool);
  if (input.IsConstant() && !std::isfinite(input.range->low) &&
      IsFloat(layout.type())) {
    const auto constant = [value = input.range->low](
                              const Shape&, ElementWords&) { return value; };
    return FormulaTensor(layout, constant, key, whole, offset, pool);
  }
  if (input.kind != ValueKind::kUniform)
    return DrawnTensor(
        layout,
        {.kind = input.kind, .key = key, .range = input.range, .shape = whole},
        offset, pool);
  return RandomTensor(layout, key, input.range, pool,
                      layout.shape() == whole ? std::nullopt : input.shape,
                      offset);
}

// They lie at equal steps from a seeded place.
absl::Status IncludeValues(const CaseTensor& input, uint64_t key,
                           const Shape& offset, Tensor& part) {
  const int64_t count = ElementCount(*input.shape);
  const int64_t listed = std::min(std::ssize(input.included), count);
  const Slice held = {.offset = offset, .shape = part.layout().shape()};
  for (int64_t i = 0; i < listed && !input.formula; ++i) {
    const Slice element = {
        .offset = Unravel(
            (static_cast<int64_t>(key % count) + i * (count / listed)) % count,
            *input.shape),
        .shape = Shape(offset.size(), 1)};
    if (ElementCount(element.Overlap(held).shape) == 0) continue;
    NPUREF_ASSIGN_OR_RETURN(
        const TensorRef value,
        TensorRef::Of(
            {.type = DataType::kFloat64,
             .shape = element.shape,
             .data = reinterpret_cast<const std::byte*>(&input.included[i])}));
    NPUREF_RETURN_IF_ERROR(part.Paste(value, element.Within(held).offset,
                                      {.saturate = IsInteger(*input.type)}));
  }
  return absl::OkStatus();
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
    NPUREF_ASSIGN_OR_RETURN(Tensor drawn,
                            DrawInput(input, layout, key, offset, pool));
    NPUREF_RETURN_IF_ERROR(IncludeValues(input, key, offset, drawn));
    return drawn;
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

}  // namespace

double RealOf(const JsonField& field) {
  if (field.IsBool()) return field.Bool() ? 1 : 0;
  if (!field.IsText()) return field.Number();
  double number = 0;
  if (!absl::SimpleAtod(field.Text(), &number))
    field.Fail("expected a number, nan or inf");
  return number;
}

absl::StatusOr<SharedTensor> Case::Input(const CaseTensor& input,
                                         ThreadPool* pool) const {
  absl::StatusOr<Tensor> tensor = MakeInput(*this, input, nullptr, pool);
  NPUREF_RETURN_IF_ERROR(input.field.Check(tensor.status()));
  return SharedTensor::Of(*std::move(tensor));
}

absl::StatusOr<std::string> Case::FileChecksumOf(
    const CaseTensor& input) const {
  const absl::StatusOr<Array> array = FileOf(input);
  NPUREF_RETURN_IF_ERROR(input.field.Check(array.status()));
  return absl::StrCat(Name(array->view.type), ToString(array->view.shape),
                      Checksum(array->view.bytes()));
}

absl::StatusOr<Layout> Case::LayoutOf(const CaseTensor& input) const {
  absl::StatusOr<Layout> layout = StatedOrFiledLayout(*this, input);
  NPUREF_RETURN_IF_ERROR(input.field.Check(layout.status()));
  return layout;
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
  NPUREF_ASSIGN_OR_RETURN(const Layout whole, LayoutOf(input));
  const Shape& shape = whole.shape();
  absl::StatusOr<Tensor> tensor = MakeInput(*this, input, &part, pool);
  NPUREF_RETURN_IF_ERROR(input.field.Check(tensor.status()));
  SharedTensor shared = SharedTensor::Of(*std::move(tensor));
  // A window that reaches beyond its storage: the whole tensor, as the part
  // sees it.
  shared.ref.layout = UncheckedSlice(
      shared.ref.layout, Slice::All(shape).Within(part).offset, shape);
  return shared;
}

}  // namespace npuref
