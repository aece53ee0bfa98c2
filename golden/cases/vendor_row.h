// One case of the vendor's test files, as TTK and ATK both state it, and its
// translation into a case of our own. docs/vendor-cases.md says what is kept.

#ifndef NPUREF_GOLDEN_CASES_VENDOR_ROW_H_
#define NPUREF_GOLDEN_CASES_VENDOR_ROW_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"
#include "npuref/catalog/operator.h"
#include "npuref/golden/cases/case_file.h"
#include "npuref/golden/values/random_tensor.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

struct RowTensor {
  DataType type;
  // Logical.
  Shape shape;
  // For an output, whether it gives only its type.
  bool has_shape = true;
  std::string format;
  std::string origin_format;
  // If the row states it apart from the logical one.
  std::optional<Shape> stored_shape;
  // It is a view whose last two axes lie exchanged in memory.
  bool is_transposed = false;

  // Uniform values, or with `is_normal`, a mean and a deviation.
  std::optional<Range> range;
  bool is_normal = false;
  std::vector<double> included;

  // For an output, if the row has tolerances.
  std::string rule;
  // Where 4-bit elements were stated as words of a wider type, that type.
  std::optional<DataType> word_type;
};

// Keys are without capitals and underscores, as PlainName gives them.
using RowAttributes = std::map<std::string, Json>;

std::string PlainName(std::string_view name);

struct VendorRow {
  const Operator* op = nullptr;
  // By the operator's ports.
  std::vector<std::optional<RowTensor>> inputs;
  std::vector<std::optional<RowTensor>> outputs;
  RowAttributes attributes;
  // For each of the row's own inputs, its port, unless it was dropped.
  std::vector<std::optional<size_t>> port_of_input;
};

// Among the vendor's operators, without regard to case and underscores.
absl::StatusOr<const Operator*> VendorOperator(std::string_view name);

// Fills in the case's JSON and its files for a replay.
absl::Status TranslateRow(VendorRow row, CaseText& text);

// As Python has it: a text that is not empty is true.
bool IsTrue(const Json& value);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASES_VENDOR_ROW_H_
