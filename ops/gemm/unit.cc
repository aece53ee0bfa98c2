#include "npuref/ops/gemm/unit.h"

#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/kernels/float_encoding.h"

namespace npuref {
namespace {

constexpr std::string_view kNames[] = {"fp32", "int32", "exact", "h100"};
constexpr int kH100Name = 3;

// Each reproduces the captures in tests/ops/captures.
absl::StatusOr<Unit> H100(DataType inputs) {
  switch (inputs) {
    case DataType::kFloat16:
    case DataType::kBFloat16:
      return Unit{Unit::kBlockFused, 16, 25, 23, Rounding::kTrunc};
    case DataType::kFloat32:
      return Unit{Unit::kBlockFused, 8, 25, 23, Rounding::kTrunc};
    default:
      return Invalid("no H100 capture is of ", Name(inputs), " inputs");
  }
}

absl::Status ReadParameter(const std::string& key, const std::string& value,
                           Unit& unit) {
  const auto number = [&](int most, int& out) {
    if (absl::SimpleAtoi(value, &out) && out >= 1 && out <= most)
      return absl::OkStatus();
    return Invalid(key, " is ", Quoted(value), "; it must be from 1 to ", most,
                   key == "align" ? ", or exact" : "");
  };
  if (key == "block") return number(Unit::kMaxBlock, unit.block);
  if (key == "result") return number(23, unit.result);
  if (key == "align")
    return value == "exact" ? absl::OkStatus()
                            : number(Unit::kMaxAlign, unit.align);
  if (key != "round")
    return Invalid("unknown parameter ", Quoted(key),
                   "; there are block, align, result and round");
  if (value != "trunc" && value != "rint")
    return Invalid("round is ", Quoted(value), "; it must be trunc or rint");
  unit.rounding = value == "rint" ? Rounding::kRint : Rounding::kTrunc;
  return absl::OkStatus();
}

absl::StatusOr<Unit> ParseBlockFused(std::string_view text) {
  std::map<std::string, std::string> given;
  const auto clean = [](std::string_view word) {
    return absl::AsciiStrToLower(absl::StripAsciiWhitespace(word));
  };
  for (const std::string_view item :
       absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(item, absl::MaxSplits('=', 1));
    if (!given.emplace(clean(parts.first), clean(parts.second)).second) {
      return Invalid(Quoted(parts.first), " is given twice");
    }
  }
  Unit unit = {.kind = Unit::kBlockFused, .rounding = Rounding::kTrunc};
  for (const auto& [key, value] : given)
    NPUREF_RETURN_IF_ERROR(ReadParameter(key, value, unit));
  if (!given.contains("block") || !given.contains("align"))
    return Invalid("it needs both block and align");
  return unit;
}

absl::StatusOr<Unit> ParseAny(std::string_view text, DataType inputs) {
  if (absl::StrContains(text, '='))
    return Within("unit " + Quoted(text), ParseBlockFused(text));
  const absl::StatusOr<int> name =
      FindName("unit", absl::StripAsciiWhitespace(text), kNames);
  if (!name.ok())
    return Invalid(name.status().message(),
                   ", or a text like block=16,align=25");
  if (*name != kH100Name) return Unit{static_cast<Unit::Kind>(*name)};
  return IsInteger(inputs) ? Unit{Unit::kInt32} : H100(inputs);
}

}  // namespace

absl::StatusOr<Unit> ParseUnit(std::string_view text, DataType inputs) {
  if (text.empty()) return Unit{IsInteger(inputs) ? Unit::kInt32 : Unit::kFp32};
  NPUREF_ASSIGN_OR_RETURN(const Unit unit, ParseAny(text, inputs));
  if (unit.kind != Unit::kExact &&
      (unit.kind == Unit::kInt32) != IsInteger(inputs)) {
    return Invalid("unit ", Quoted(text), " is not for ", Name(inputs),
                   " inputs");
  }
  return unit;
}

std::string ToString(const Unit& unit) {
  if (unit.kind != Unit::kBlockFused) return std::string(kNames[unit.kind]);
  return absl::StrCat(
      "block=", unit.block, ",align=",
      unit.align == Unit::kExactAlign ? "exact" : absl::StrCat(unit.align),
      ",result=", unit.result, ",round=", Name(unit.rounding));
}

bool IsFloatFactor(DataType type) {
  return IsFloat(type) && Bits(type) <= 32 && type != DataType::kFloat8E8M0;
}

Precision PrecisionOf(DataType type) {
  if (IsInteger(type)) return {Bits(type) - 1, Bits(type) - 1};
  // At its most precise. It has no subnormals.
  if (type == DataType::kHiFloat8)
    return {.fraction_bits = 3, .min_exponent = -22};
  const FloatEncoding encoding = EncodingOf(type);
  return {encoding.fraction_bits, encoding.min_exponent()};
}

}  // namespace npuref
