#include "npuref/ops/gemm/unit.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/kernels/float_encoding.h"
#include "npuref/ops/gemm/unit_presets.h"

namespace npuref {
namespace {

// Each is in the order of its enumeration.
constexpr std::string_view kKindNames[] = {"fp32", "int32", "exact"};
constexpr std::string_view kOrderNames[] = {"rising", "interleaved", "swapped"};

// A unit's text in lower case: perhaps a name, and then KEY=VALUE items.
struct UnitText {
  static absl::StatusOr<UnitText> Split(std::string_view text) {
    const auto clean = [](std::string_view word) {
      return absl::AsciiStrToLower(absl::StripAsciiWhitespace(word));
    };
    UnitText split;
    for (const std::string_view item :
         absl::StrSplit(text, ',', absl::SkipWhitespace())) {
      const std::pair<std::string_view, std::string_view> parts =
          absl::StrSplit(item, absl::MaxSplits('=', 1));
      const bool is_first = split.name.empty() && split.keys.empty();
      if (is_first && parts.first == item) {
        split.name = clean(item);
      } else if (!split.keys.emplace(clean(parts.first), clean(parts.second))
                      .second) {
        return Invalid(Quoted(parts.first), " is given twice");
      }
    }
    return split;
  }

  std::string name;
  std::map<std::string, std::string> keys;
};

absl::Status ReadParameter(const std::string& key, const std::string& value,
                           Unit& unit) {
  const auto number = [&](int most, int& out) {
    if (absl::SimpleAtoi(value, &out) && out >= 1 && out <= most)
      return absl::OkStatus();
    return Invalid(key, " is ", Quoted(value), "; it must be from 1 to ", most,
                   key == "align" ? ", or exact" : "");
  };
  // Whether the value is the second of the two.
  const auto is_other = [&](std::string_view usual,
                            std::string_view other) -> absl::StatusOr<bool> {
    if (value == usual || value == other) return value == other;
    return Invalid(key, " is ", Quoted(value), "; it must be ", usual, " or ",
                   other);
  };
  const bool is_fp32 = unit.kind == Unit::kFp32;
  if (!IsOneOf(key, is_fp32 ? "order span flush"
                            : "block align result round order span sum")) {
    return Invalid(
        "unknown parameter ", Quoted(key),
        is_fp32
            ? "; fp32 takes order, span and flush"
            : "; there are block, align, result, round, order, span and sum");
  }
  if (key == "block") return number(Unit::kMaxBlock, unit.block);
  if (key == "result") return number(23, unit.result);
  if (key == "span") return number(Unit::kMaxSpan, unit.span);
  if (key == "align")
    return value == "exact" ? absl::OkStatus()
                            : number(Unit::kMaxAlign, unit.align);
  if (key == "round") {
    NPUREF_ASSIGN_OR_RETURN(const bool rint, is_other("trunc", "rint"));
    unit.rounding = rint ? Rounding::kRint : Rounding::kTrunc;
  } else if (key == "order") {
    const Unit::Order other = is_fp32 ? Unit::kSwapped : Unit::kInterleaved;
    NPUREF_ASSIGN_OR_RETURN(const bool reorders,
                            is_other("rising", kOrderNames[other]));
    unit.order = reorders ? other : Unit::kRising;
  } else if (key == "sum") {
    NPUREF_ASSIGN_OR_RETURN(unit.sums_float16, is_other("float32", "float16"));
  } else {
    NPUREF_ASSIGN_OR_RETURN(unit.flushes, is_other("no", "yes"));
  }
  return absl::OkStatus();
}

// Of an fp32 unit, or without a name, of a block-fused one.
absl::StatusOr<Unit> UnitOfParameters(const UnitText& text) {
  Unit unit = text.name.empty() ? Unit{.kind = Unit::kBlockFused,
                                       .rounding = Rounding::kTrunc}
                                : Unit();
  for (const auto& [key, value] : text.keys)
    NPUREF_RETURN_IF_ERROR(ReadParameter(key, value, unit));
  const auto has = [&](const char* key) { return text.keys.contains(key); };
  if (text.name.empty() && (!has("block") || !has("align")))
    return Invalid("it needs both block and align");
  if (unit.order == Unit::kInterleaved && unit.block % 2 != 0)
    return Invalid("order=interleaved needs an even block, not ", unit.block);
  if (unit.span % unit.Group() != 0)
    return Invalid("span is ", unit.span, "; it must be a multiple of ",
                   unit.Group());
  if (!unit.sums_float16) return unit;
  if (has("result") || has("round"))
    return Invalid("sum=float16 replaces result and round: leave them out");
  unit.result = 10;
  unit.rounding = Rounding::kRint;
  return unit;
}

absl::StatusOr<Unit> UnitOfPreset(const UnitText& text, DataType inputs) {
  const bool sums_float16 = !text.keys.empty();
  if (sums_float16 && text.keys != decltype(text.keys){{"sum", "float16"}})
    return Invalid(
        "only sum=float16 may follow a preset; `npuref units` spells out its "
        "parameters");
  if (IsInteger(inputs) && !sums_float16) return Unit{.kind = Unit::kInt32};
  for (const UnitPreset& preset : UnitPresets()) {
    const std::string_view captured =
        sums_float16 ? preset.inputs_of_float16_sum : preset.inputs;
    if (!IsOneOf(text.name, preset.names) || !IsOneOf(Name(inputs), captured))
      continue;
    UnitText spelt = *UnitText::Split(preset.parameters);
    if (sums_float16) {
      spelt.keys.erase("result");
      spelt.keys["sum"] = "float16";
    }
    return UnitOfParameters(spelt);
  }
  return Invalid("no ", absl::AsciiStrToUpper(text.name), " capture is of ",
                 Name(inputs), " inputs",
                 sums_float16 ? " with a float16 sum" : "",
                 "; `npuref units` lists what there is");
}

absl::StatusOr<Unit> ParseAny(std::string_view whole, DataType inputs) {
  const std::string place = "unit " + Quoted(whole);
  NPUREF_ASSIGN_OR_RETURN(const UnitText text,
                          Within(place, UnitText::Split(whole)));
  if (IsOneOf(text.name, "fp32") || text.name.empty())
    return Within(place, UnitOfParameters(text));
  if (NamesPreset(whole)) return Within(place, UnitOfPreset(text, inputs));
  std::vector<std::string_view> names = UnitPresetNames();
  names.insert(names.begin(), std::begin(kKindNames), std::end(kKindNames));
  const absl::StatusOr<int> kind = FindName("unit", text.name, names);
  if (!kind.ok())
    return Invalid(kind.status().message(),
                   ", or a text like block=16,align=25");
  if (!text.keys.empty())
    return Invalid(place, ": ", text.name, " takes no parameters");
  return Unit{.kind = static_cast<Unit::Kind>(*kind)};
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
  std::string text;
  if (unit.kind != Unit::kBlockFused) {
    text = kKindNames[unit.kind];
  } else {
    text = absl::StrCat(
        "block=", unit.block, ",align=",
        unit.align == Unit::kExactAlign ? "exact" : absl::StrCat(unit.align));
    if (!unit.sums_float16)
      absl::StrAppend(&text, ",result=", unit.result,
                      ",round=", Name(unit.rounding));
  }
  if (unit.order != Unit::kRising)
    absl::StrAppend(&text, ",order=", kOrderNames[unit.order]);
  if (unit.span != 0) absl::StrAppend(&text, ",span=", unit.span);
  if (unit.sums_float16) text += ",sum=float16";
  if (unit.flushes) text += ",flush=yes";
  return text;
}

bool NamesPreset(std::string_view text) {
  const absl::StatusOr<UnitText> split = UnitText::Split(text);
  return split.ok() && std::ranges::count(UnitPresetNames(), split->name) != 0;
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
