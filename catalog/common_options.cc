#include "npuref/catalog/common_options.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/kernels/nearest_rounding.h"
#include "npuref/ops/gemm/unit.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {

void DescribeCast(CastOptions cast, Json& manifest) {
  manifest["round"] = Name(cast.rounding);
  manifest["saturate"] = cast.saturate;
}

void DescribeArithmetic(const Contraction& sums, Json& manifest) {
  manifest["unit"] = ToString(sums.arithmetic.unit);
  if (const OperandSteps& steps = sums.b.steps; steps.fraction_bits < 23) {
    manifest["precision"] = steps.fraction_bits == 10 ? "tf32" : "hf32";
    manifest["precision_round"] = Name(steps.fraction_rounding);
  }
  DescribeCast(sums.out_cast, manifest);
}

Reduction ReadReduction(const JsonField& options) {
  Reduction reduction;
  if (const JsonField order = options[kReduceOrderOption.name])
    reduction.order = order.Take(Reduction::ParseOrder(order.Text()));
  if (const JsonField type = options[kReduceTypeOption.name])
    reduction.type = type.Type();
  return reduction;
}

absl::StatusOr<std::string> OnlyReading(
    const std::vector<std::string>& readings, std::string_view flags) {
  if (readings.size() == 1) return readings[0];
  if (readings.empty())
    return Invalid(
        "no reading of its attributes gives the output's shape: state ", flags);
  return Invalid("the shapes fit both ", readings[0], " and ", readings[1],
                 ": state ", flags);
}

std::optional<DataType> TypeOfNumber(int64_t number) {
  using enum DataType;
  struct Numbered {
    int64_t number;
    DataType type;
  };
  static constexpr Numbered kNumbers[] = {
      {0, kFloat32},     {1, kFloat16},       {2, kInt8},
      {3, kInt32},       {4, kUint8},         {6, kInt16},
      {7, kUint16},      {8, kUint32},        {9, kInt64},
      {10, kUint64},     {11, kFloat64},      {12, kBool},
      {27, kBFloat16},   {29, kInt4},         {34, kHiFloat8},
      {35, kFloat8E5M2}, {36, kFloat8E4M3Fn}, {37, kFloat8E8M0},
      {40, kFloat4E2M1}, {41, kFloat4E1M2}};
  const Numbered* found =
      std::ranges::find(kNumbers, number, &Numbered::number);
  if (found == std::end(kNumbers)) return std::nullopt;
  return found->type;
}

DataType ReadType(const JsonField& field) {
  if (field.IsText()) return field.Type();
  const std::optional<DataType> type = TypeOfNumber(field.Integer());
  if (!type)
    field.Fail(absl::StrCat("no type has the number ", field.Integer()));
  return type.value_or(DataType::kFloat32);
}

DataType ReadType(const JsonField& field, DataType otherwise) {
  const bool is_stated = field && (field.IsText() || field.Integer() != -1);
  return is_stated ? ReadType(field) : otherwise;
}

CastOptions ReadCastTo(DataType type, const JsonField& options) {
  CastOptions cast = ReadCastOptions(options);
  if (!options[kRoundOption.name]) cast.rounding = NearestRounding(type);
  return cast;
}

float ReadFloat(const JsonField& field, float otherwise) {
  if (!field) return otherwise;
  const DefaultFloatMode float_mode;
  double number = 0;
  if (!field.IsText() || !absl::SimpleAtod(field.Text(), &number))
    number = field.Number();
  return static_cast<float>(number);
}

Rounding ReadRoundMode(const JsonField& field, DataType to,
                       bool round_is_away) {
  if (!field || field.Text().empty()) return NearestRounding(to);
  // In the order of the enumeration.
  constexpr std::string_view kNames[] = {"rint", "floor", "ceil", "round",
                                         "trunc"};
  const auto mode =
      field.Take(ParseChoice<Rounding>("mode", field.Text(), kNames));
  const bool is_nearest =
      mode == Rounding::kRint || (mode == Rounding::kRound && !round_is_away);
  return is_nearest ? NearestRounding(to) : mode;
}

absl::StatusOr<int> ReadAxis(const JsonField& field, int64_t otherwise,
                             const Shape& shape) {
  const int64_t axis = field ? field.Integer() : otherwise;
  if (axis < -shape.size() || axis >= shape.size())
    return Invalid("axis ", axis, " is not one of shape ", ToString(shape));
  return static_cast<int>(axis < 0 ? axis + shape.size() : axis);
}

}  // namespace npuref
