// TTK's tables, in which each row is a kernel's case or a call of aclnn.

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "npuref/base/float_mode.h"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/golden/cases/aclnn_calls.h"
#include "npuref/golden/cases/case.h"
#include "npuref/golden/cases/case_file.h"
#include "npuref/kernels/cast.h"
#include "npuref/serialization/csv_table.h"
#include "npuref/serialization/python_literal.h"

namespace npuref {
namespace {

using Columns = std::map<std::string, size_t>;
using RowTensors = std::vector<std::optional<RowTensor>>;

bool HoldsLists(const Json& list) {
  return std::ranges::any_of(list, &Json::is_array);
}

// The cells of one row. As with a JsonField, the first error is kept.
class TtkRow {
 public:
  TtkRow(const Columns& columns, const CsvRow& row)
      : columns_(columns), row_(row) {}

  std::string Text(const std::string& column) const {
    const auto found = columns_.find(column);
    if (found == columns_.end() || found->second >= row_.cells.size())
      return "";
    return std::string(absl::StripAsciiWhitespace(row_.cells[found->second]));
  }

  // An empty cell is null.
  Json Literal(const std::string& column) {
    const std::string text = Text(column);
    if (text.empty()) return nullptr;
    absl::StatusOr<Json> value = ParsePythonLiteral(text);
    status_.Update(Within(column, value.status()));
    return value.ok() ? *std::move(value) : Json();
  }

  // A list with an entry for each tensor. A bare entry is a list of one. With
  // `of_lists`, each entry is itself a list, as a shape or a range is.
  Json Entries(const std::string& column, bool of_lists) {
    const std::string text = Text(column);
    // A spreadsheet takes a leading apostrophe for its own mark, and drops it.
    if (!of_lists && !text.empty() && absl::ascii_isalpha(text[0]) &&
        text != "None")
      return Json::array({absl::StrReplaceAll(text, {{"'", ""}})});
    Json value = Literal(column);
    if (value.is_null()) return Json::array();
    const auto is_bare_value = [](const Json& entry) {
      return !entry.is_array() && !entry.is_null();
    };
    const bool is_one_entry =
        !value.is_array() ||
        (of_lists && std::ranges::any_of(value, is_bare_value));
    return is_one_entry ? Json::array({std::move(value)}) : value;
  }

  // Reads an entry, where the last of a short list repeats.
  template <typename Read>
  void WithEntry(const Json& entries, size_t index, const std::string& column,
                 const Read& read) {
    if (entries.empty() ||
        entries[std::min(index, entries.size() - 1)].is_null())
      return;
    const JsonField field =
        JsonField::Of(entries[std::min(index, entries.size() - 1)], column);
    read(field);
    status_.Update(field.status());
  }

  void Fail(const absl::Status& status) { status_.Update(status); }
  const absl::Status& status() const { return status_; }

 private:
  const Columns& columns_;
  const CsvRow& row_;
  absl::Status status_;
};

// The names of the columns that describe a list of tensors.
struct TensorColumns {
  static TensorColumns OfKernel(const std::string& side) {
    return {.shapes = side + "_shapes",
            .types = side + "_dtypes",
            .formats = side + "_formats",
            .logical_shapes = side + "_ori_shapes",
            .origin_formats = side + "_ori_formats"};
  }

  std::string shapes;
  std::string types;
  std::string formats;
  std::string logical_shapes;
  std::string origin_formats;
};

RowTensors ReadTensors(TtkRow& row, const TensorColumns& columns) {
  const Json shapes = row.Entries(columns.shapes, /*of_lists=*/true);
  const Json logical_shapes =
      row.Entries(columns.logical_shapes, /*of_lists=*/true);
  const Json types = row.Entries(columns.types, /*of_lists=*/false);
  const Json formats = row.Entries(columns.formats, /*of_lists=*/false);
  const Json origins = row.Entries(columns.origin_formats, /*of_lists=*/false);
  RowTensors tensors(shapes.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (shapes[i].is_null() || shapes[i] == Json::array({0})) continue;
    if (HoldsLists(shapes[i]))
      row.Fail(Invalid("a list of tensors is not computed"));
    std::optional<DataType> type;
    row.WithEntry(types, i, columns.types,
                  [&](const JsonField& field) { type = field.Type(); });
    if (!type) row.Fail(Invalid(columns.types, ": tensor ", i, " has no type"));
    RowTensor& tensor = tensors[i].emplace(
        RowTensor{.type = type.value_or(DataType::kFloat32)});
    row.WithEntry(shapes, i, columns.shapes,
                  [&](const JsonField& field) { tensor.shape = field.List(); });
    row.WithEntry(formats, i, columns.formats, [&](const JsonField& field) {
      tensor.format = field.Text();
    });
    row.WithEntry(
        origins, i, columns.origin_formats,
        [&](const JsonField& field) { tensor.origin_format = field.Text(); });
    if (!columns.logical_shapes.empty()) tensor.stored_shape = tensor.shape;
    if (i < logical_shapes.size())
      row.WithEntry(
          logical_shapes, i, columns.logical_shapes,
          [&](const JsonField& field) { tensor.shape = field.List(); });
  }
  return tensors;
}

void ReadRanges(TtkRow& row, RowTensors& tensors) {
  constexpr Range kByDefault = {.low = -2, .high = 2};
  const Json ranges = row.Entries("input_data_ranges", /*of_lists=*/true);
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i]) continue;
    RowTensor& tensor = *tensors[i];
    tensor.range = kByDefault;
    row.WithEntry(ranges, i, "input_data_ranges", [&](const JsonField& field) {
      const std::vector<JsonField> numbers = field.Items();
      if (numbers.size() < 2) return field.Fail("expected (low, high)");
      if (numbers[0]) tensor.range->low = RealOf(numbers[0]);
      if (numbers[1]) tensor.range->high = RealOf(numbers[1]);
      for (const JsonField& number : std::span(numbers).subspan(2))
        tensor.included.push_back(RealOf(number));
    });
  }
}

void ReadTolerances(TtkRow& row, RowTensors& outputs) {
  const Json tolerances =
      row.Entries("precision_tolerances", /*of_lists=*/true);
  // A spreadsheet may write one number with a decimal comma.
  const std::string absolute = row.Text("absolute_precision");
  const bool is_one_number =
      !absolute.empty() && absl::ascii_isdigit(absolute[0]);
  const Json floors =
      is_one_number ? Json::array({absl::StrReplaceAll(absolute, {{",", "."}})})
                    : row.Entries("absolute_precision", /*of_lists=*/false);
  for (size_t i = 0; i < outputs.size(); ++i) {
    double floor = 1e-8;
    row.WithEntry(floors, i, "absolute_precision",
                  [&](const JsonField& field) { floor = RealOf(field); });
    row.WithEntry(
        tolerances, i, "precision_tolerances", [&](const JsonField& field) {
          const std::vector<JsonField> numbers = field.Items();
          if (outputs[i] && numbers.size() >= 2 && numbers[0] && numbers[1])
            outputs[i]->rule =
                absl::StrFormat("close:%.9g,%.9g,%.9g", RealOf(numbers[0]),
                                floor, RealOf(numbers[1]));
        });
  }
}

RowAttributes ReadAttributes(TtkRow& row) {
  const Json dict = row.Literal("attributes");
  if (!dict.is_null() && !dict.is_object())
    row.Fail(Invalid("attributes: expected a dict"));
  RowAttributes attributes;
  for (auto item = dict.begin(); dict.is_object() && item != dict.end(); ++item)
    attributes[PlainName(item.key())] = *item;
  return attributes;
}

absl::StatusOr<VendorRow> ReadKernelRow(TtkRow& row) {
  VendorRow kernel;
  NPUREF_ASSIGN_OR_RETURN(kernel.op, VendorOperator(row.Text("op_name")));
  kernel.inputs = ReadTensors(row, TensorColumns::OfKernel("input"));
  kernel.outputs = ReadTensors(row, TensorColumns::OfKernel("output"));
  // TTK can work the shapes out.
  const Json types = kernel.outputs.empty()
                         ? row.Entries("output_dtypes", /*of_lists=*/false)
                         : Json::array();
  for (size_t i = 0; i < types.size(); ++i) {
    std::optional<RowTensor>& output = kernel.outputs.emplace_back();
    row.WithEntry(types, i, "output_dtypes", [&](const JsonField& field) {
      output = RowTensor{.type = field.Type(), .has_shape = false};
    });
  }
  kernel.attributes = ReadAttributes(row);
  ReadRanges(row, kernel.inputs);
  ReadTolerances(row, kernel.outputs);
  for (size_t port = 0; port < kernel.inputs.size(); ++port)
    kernel.port_of_input.emplace_back(port);
  return kernel;
}

// Whether these are the strides of a row-major array of that shape.
bool AreDenseStrides(const Shape& strides, const Shape& shape) {
  int64_t dense = 1;
  for (int axis = shape.size() - 1; axis >= 0;
       dense = CappedProduct(dense, std::max<int64_t>(shape[axis--], 0))) {
    if (shape[axis] != 1 && strides[axis] != dense) return false;
  }
  return true;
}

void ReadView(const JsonField& field, RowTensor& tensor) {
  Shape strides = field.List();
  Shape shape = tensor.shape;
  if (strides.empty() ||
      (strides.size() == shape.size() && AreDenseStrides(strides, shape)))
    return;
  tensor.is_transposed = strides.size() == shape.size() && shape.size() >= 2;
  for (Shape* list : {&strides, &shape}) {
    if (tensor.is_transposed)
      std::swap((*list)[list->size() - 2], list->back());
  }
  if (!tensor.is_transposed || !AreDenseStrides(strides, shape))
    field.Fail(
        "a view that is neither contiguous nor transposed is not computed");
}

void ReadViews(TtkRow& row, RowTensors& tensors) {
  const Json strides = row.Entries("tensor_view_strides", /*of_lists=*/true);
  const Json offsets = row.Entries("tensor_view_offsets", /*of_lists=*/false);
  const Json storages = row.Entries("tensor_storage_shapes", /*of_lists=*/true);
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i]) continue;
    RowTensor& tensor = *tensors[i];
    if (i < strides.size())
      row.WithEntry(strides, i, "tensor_view_strides",
                    [&](const JsonField& field) { ReadView(field, tensor); });
    row.WithEntry(offsets, i, "tensor_view_offsets",
                  [](const JsonField& field) {
                    if (field.Integer() != 0)
                      field.Fail("a view with an offset is not computed");
                  });
    if (i < storages.size() && tensor.format.starts_with("FRACTAL"))
      row.WithEntry(
          storages, i, "tensor_storage_shapes",
          [&](const JsonField& field) { tensor.stored_shape = field.List(); });
  }
}

absl::StatusOr<VendorRow> ReadCallRow(TtkRow& row) {
  AclnnCall call = {.name = row.Text("api_name")};
  if (!call.name.starts_with("aclnn"))
    return Invalid(Quoted(call.name),
                   " is a framework's test, and no call of aclnn");
  RowTensors tensors = ReadTensors(row, {.shapes = "tensor_view_shapes",
                                         .types = "tensor_dtypes",
                                         .formats = "tensor_formats"});
  ReadRanges(row, tensors);
  ReadViews(row, tensors);
  NPUREF_RETURN_IF_ERROR(row.status());
  Json written = row.Entries("output_tensor_indexes", /*of_lists=*/false);
  if (written.empty())
    written.push_back(IsInPlace(call.name) ? 0 : std::ssize(tensors) - 1);
  for (int64_t i = 0; i < std::ssize(tensors); ++i) {
    const auto is_its_index = [&](const Json& index) {
      return index == i || index == i - std::ssize(tensors);
    };
    const bool is_output = std::ranges::any_of(written, is_its_index);
    if (is_output && tensors[i] && tensors[i]->is_transposed)
      return Invalid("an output's view is not contiguous");
    if (is_output) call.outputs.push_back(tensors[i]);
    if (!is_output || (IsInPlace(call.name) && i == 0))
      call.inputs.push_back(tensors[i]);
  }
  call.attributes = ReadAttributes(row);
  ReadTolerances(row, call.outputs);
  return RowOfCall(std::move(call));
}

// The only scalars of the calls that we compute are beta and alpha, in that
// order but for Addmv.
void AddScalarFiles(TtkRow& row, const RowAttributes& attributes,
                    CaseText& text) {
  const DefaultFloatMode float_mode;
  const Json types = row.Entries("scalar_dtypes", /*of_lists=*/false);
  const bool has_alpha_first = row.Text("api_name").ends_with("Addmv");
  for (size_t i = 0; i < 2 && !types.empty(); ++i) {
    const auto given =
        attributes.find((i == 0) == has_alpha_first ? "alpha" : "beta");
    if (given == attributes.end()) return;
    row.WithEntry(types, i, "scalar_dtypes", [&](const JsonField& field) {
      const DataType type = field.Type();
      if (!IsFloat(type) && !IsInteger(type))
        return field.Fail("expected a type of numbers");
      const double value = RealOf(JsonField::Of(given->second, ""));
      std::string bytes(ItemSize(type), '\0');
      CastElements({.from = DataType::kFloat64, .to = type},
                   reinterpret_cast<const std::byte*>(&value), 1,
                   reinterpret_cast<std::byte*>(bytes.data()));
      text.replay.push_back({.stem = absl::StrCat("scalar_", i),
                             .word_type = std::string(Name(type)),
                             .scalar = bytes});
    });
  }
}

absl::Status ReadTtkCase(TtkRow& row, CaseText& text) {
  if (const Json enabled = row.Literal("is_enabled");
      !enabled.is_null() && !IsTrue(enabled))
    return Invalid("it is disabled");
  const bool is_kernel = row.Text("api_name").empty();
  absl::StatusOr<VendorRow> read =
      is_kernel ? ReadKernelRow(row) : ReadCallRow(row);
  if (read.ok() && !is_kernel) AddScalarFiles(row, read->attributes, text);
  NPUREF_RETURN_IF_ERROR(row.status());
  NPUREF_RETURN_IF_ERROR(read.status());
  return TranslateRow(*std::move(read), text);
}

}  // namespace

absl::StatusOr<std::vector<CaseText>> ReadTtkTable(std::string_view table) {
  NPUREF_ASSIGN_OR_RETURN(std::vector<CsvRow> rows,
                          ParseCsv(table, CaseFile::kMaxCases + 1));
  if (!rows.empty() && !rows[0].fault.empty())
    return Invalid("its first row cannot be read: ", rows[0].fault);
  Columns columns;
  for (size_t i = 0; !rows.empty() && i < rows[0].cells.size(); ++i) {
    const std::string name =
        absl::AsciiStrToLower(absl::StripAsciiWhitespace(rows[0].cells[i]));
    if (!name.empty() && !columns.emplace(name, i).second)
      return Invalid("two columns are named ", Quoted(name));
  }
  if (!columns.contains("testcase_name") ||
      (!columns.contains("op_name") && !columns.contains("api_name")))
    return Invalid(
        "its first row must name the columns, with testcase_name and either "
        "op_name or api_name among them");
  std::vector<CaseText> cases;
  for (CsvRow& cells : std::span(rows).subspan(1)) {
    LeaveIfStopped();
    TtkRow row(columns, cells);
    CaseText text = {.name = row.Text("testcase_name"),
                     .place = absl::StrCat("line ", cells.line)};
    const auto surplus =
        std::span(cells.cells)
            .subspan(std::min(rows[0].cells.size(), cells.cells.size()));
    if (cells.fault.empty() &&
        !std::ranges::all_of(surplus, &std::string::empty))
      cells.fault =
          "it has more cells than the first row, as if a cell with commas "
          "lacks its quotes";
    text.skip_reason =
        cells.fault.empty() ? ReadTtkCase(row, text).message() : cells.fault;
    cases.push_back(std::move(text));
    cells = {};
  }
  return cases;
}

}  // namespace npuref
