// The options that several operators have, and their readers. As with all
// reading of JSON, an error goes to the field's document.

#ifndef NPUREF_CATALOG_COMMON_OPTIONS_H_
#define NPUREF_CATALOG_COMMON_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "npuref/base/data_type.h"
#include "npuref/catalog/operator.h"
#include "npuref/ops/reduction.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

// Shorter ways to write the commonest kinds of option.
constexpr Option SwitchOption(std::string_view name, std::string_view help) {
  return {.name = name, .kind = Option::kSwitch, .help = help};
}

constexpr Option ValueOption(std::string_view name, Option::Kind kind,
                             std::string_view help,
                             std::string_view by_default = "") {
  return {.name = name,
          .kind = kind,
          .value_name = "VALUE",
          .help = help,
          .by_default = by_default};
}

constexpr Option IgnoredOption(std::string_view name, Option::Kind kind) {
  Option option = ValueOption(name, kind, "It changes no value");
  option.is_ignored = true;
  return option;
}

constexpr Port OptionalPort(std::string_view name, std::string_view help) {
  return {.name = name, .help = help, .optional = true};
}

// ReadCastTo reads these two.
inline constexpr Option kRoundOption = {
    .name = "round",
    .kind = Option::kText,
    .value_name = "MODE",
    .help = "How the output is rounded: rint, floor, ceil, round, trunc or odd",
    .by_default = "rint, or round for hifloat8",
    .choices = "rint floor ceil round trunc odd"};
inline constexpr Option kSaturateOption = {
    .name = "saturate",
    .kind = Option::kSwitch,
    .help = "Clamp overflow to the largest finite value, and turn NaN into 0"};
inline constexpr Option kCastOptions[] = {kRoundOption, kSaturateOption};

CastOptions ReadCastTo(DataType type, const JsonField& options);

// Adds them to a manifest.
void DescribeCast(CastOptions cast, Json& manifest);

inline constexpr Option kUnitOption = {
    .name = "unit",
    .kind = Option::kText,
    .value_name = "UNIT",
    .help =
        "How products are summed: fp32, int32, exact, a preset such as h100, "
        "or such as "
        "block=16,align=25,result=23,round=trunc"};
inline constexpr Option kPrecisionOption = {
    .name = "precision",
    .kind = Option::kText,
    .value_name = "NAME",
    .help = "Round float32 operands to tf32 or hf32 first",
    .choices = "tf32 hf32"};

// Adds the unit, the precision and the cast that a product came to.
void DescribeArithmetic(const Contraction& sums, Json& manifest);

inline constexpr Option kDevicesOption = {
    .name = "devices",
    .kind = Option::kInteger,
    .value_name = "N",
    .help = "The number of ranks",
    .by_default = "as many as the cuts or the input have"};
inline constexpr Option kReduceOrderOption = {
    .name = "reduce_order",
    .kind = Option::kText,
    .value_name = "ORDER",
    .help = "In which ranks are reduced: rank, ring or halving-doubling",
    .by_default = "rank"};
inline constexpr Option kReduceTypeOption = {
    .name = "reduce_dtype",
    .kind = Option::kText,
    .value_name = "TYPE",
    .help = "The type in which the ranks' values are reduced",
    .by_default = "their own"};

// Reads the last two.
Reduction ReadReduction(const JsonField& options);

// For Operator::guess_options. `flags` are those that would settle it.
absl::StatusOr<std::string> OnlyReading(
    const std::vector<std::string>& readings, std::string_view flags);

// The type that GraphEngine gives this number.
std::optional<DataType> TypeOfNumber(int64_t number);
// For an option of kind kType.
DataType ReadType(const JsonField& field);

// The same, or `otherwise` if it is absent or -1.
DataType ReadType(const JsonField& field, DataType otherwise);

// For an option of kind kNumber, which may also be "inf", "-inf" or "nan".
float ReadFloat(const JsonField& field, float otherwise);

// The vendor's `round_mode`, in either case. Its "round" is the nearest value,
// unless `round_is_away` makes that break ties away from zero.
Rounding ReadRoundMode(const JsonField& field, DataType to,
                       bool round_is_away = false);

// An axis that may count from the end.
absl::StatusOr<int> ReadAxis(const JsonField& field, int64_t otherwise,
                             const Shape& shape);

}  // namespace npuref

#endif  // NPUREF_CATALOG_COMMON_OPTIONS_H_
