#include "npuref/layout/format.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "npuref/base/status.h"

namespace npuref {
namespace {

absl::Status CheckRange(const NumericOption& option, int64_t value) {
  if (value < 1 || value > option.most) {
    return Invalid(option.name, " is ", value, "; it must be from 1 to ",
                   option.most);
  }
  if (option.value == &FormatOptions::c0 &&
      !std::has_single_bit<uint64_t>(value)) {
    return Invalid("c0 is ", value, "; it must be a power of two");
  }
  return absl::OkStatus();
}

absl::Status HasNoKnownLayout(std::string_view name) {
  return Invalid(
      "the layout of format ", name,
      " is not known, so a tensor in it can only be copied as it is stored");
}

}  // namespace

struct Format::Definition {
  FormatEntry entry;
  Formula formula;
  Formula grouped_formula;
};

const FormatEntry& Format::entry() const { return definition_->entry; }

const Formula& Format::formula() const {
  return options_.groups > 1 ? definition_->grouped_formula
                             : definition_->formula;
}

const Format* Format::Find(std::string_view name) {
  static const auto* const kByName = [] {
    auto* formats = new absl::flat_hash_map<std::string, Format>;
    for (const FormatEntry& entry : FormatTable()) {
      Format format;
      format.definition_ = std::make_shared<Definition>(Definition{
          entry, *Formula::Parse(entry.formula),
          Formula::Parse(entry.grouped_formula).value_or(Formula())});
      formats->emplace(absl::AsciiStrToUpper(entry.name), format);
      for (const std::string_view alias :
           absl::StrSplit(entry.aliases, ' ', absl::SkipEmpty())) {
        formats->emplace(absl::AsciiStrToUpper(alias), format);
      }
    }
    return formats;
  }();
  const std::string upper = absl::AsciiStrToUpper(name);
  const auto found = kByName->find(absl::StripPrefix(upper, "FORMAT_"));
  return found == kByName->end() ? nullptr : &found->second;
}

absl::StatusOr<Format> Format::FromNumber(int64_t number) {
  const std::string_view name = NameOfFormatNumber(number & 0xFF);
  if (number >> 28 != 0 || name.empty())
    return Invalid("unknown format number ", number);
  if (Find(name) == nullptr) return HasNoKnownLayout(name);
  Format format = *Find(name);
  FormatOptions options;
  if (const int64_t groups = number >> 8 & 0xFFFF; groups != 0)
    options.groups = groups;
  // GraphEngine sets the C0 bits on plain formats too, where they mean nothing.
  if (number >> 24 != 0 && !format.plain())
    options.c0 = 1 << ((number >> 24) - 1);
  NPUREF_RETURN_IF_ERROR(Within(absl::StrCat("format number ", number),
                                Apply(options, {&format, 1})));
  return format;
}

absl::StatusOr<Format> Format::FromFormula(std::string_view text) {
  auto definition = std::make_shared<Definition>();
  NPUREF_ASSIGN_OR_RETURN(definition->formula, Within("format " + Quoted(text),
                                                      Formula::Parse(text)));
  const Formula& formula = definition->formula;
  for (const Formula::Term& term : formula.terms) {
    if (term.size > Size::kH0) {
      return Invalid("format ", Quoted(text),
                     ": a size must be a number, C0 or H0");
    }
  }
  definition->entry = {formula.text, -1, Family::kCustom, formula.text};
  Format format;
  format.definition_ = std::move(definition);
  return format;
}

absl::StatusOr<Format> Format::Parse(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (const Format* known = Find(text)) return *known;
  int64_t number = 0;
  if (absl::SimpleAtoi(text, &number) ||
      (text.starts_with("0x") && absl::SimpleHexAtoi(text, &number))) {
    return FromNumber(number);
  }
  if (text.find_first_of(",/%(") != std::string_view::npos)
    return FromFormula(text);
  if (const std::string formula = FormulaOfTag(text); !formula.empty()) {
    return FromFormula(formula);
  }
  for (int other = 0; other <= 0xFF && !text.empty(); ++other) {
    if (NameOfFormatNumber(other) == text) return HasNoKnownLayout(text);
  }
  return Invalid("unknown format ", Quoted(text),
                 "; `npuref formats` lists them");
}

std::optional<int64_t> Format::Number() const {
  if (entry().number < 0 || options_.h0) return std::nullopt;
  const int64_t c0_bits = std::bit_width<uint64_t>(options_.c0.value_or(0));
  return entry().number | options_.groups.value_or(0) << 8 | c0_bits << 24;
}

bool Format::Takes(std::optional<int64_t> FormatOptions::* option) const {
  if (option == &FormatOptions::groups) return !entry().grouped_formula.empty();
  const Formula& formula = definition_->formula;
  if (option == &FormatOptions::c0) return formula.Uses(Size::kC0);
  if (option == &FormatOptions::h0) return formula.Uses(Size::kH0);
  return formula.Uses(option == &FormatOptions::input_size ? Size::kInputSize
                                                           : Size::kHiddenSize);
}

absl::Status Format::Apply(const FormatOptions& options,
                           std::span<Format> formats) {
  const auto applies_to_none = [&](std::string_view option, const auto& value) {
    const auto name = [](std::string* out, const Format& f) {
      out->append(f.name());
    };
    return Invalid(option, " ", value, " does not apply to ",
                   absl::StrJoin(formats, " or ", name));
  };
  for (const NumericOption& option : kNumericOptions) {
    if (!(options.*option.value)) continue;
    const int64_t value = *(options.*option.value);
    NPUREF_RETURN_IF_ERROR(CheckRange(option, value));
    // Every tensor has one group, so saying so is never wrong.
    bool used = option.value == &FormatOptions::groups && value == 1;
    for (Format& format : formats) {
      used |= option.value == &FormatOptions::c0 &&
              format.entry().fixed_c0 == value;
      if (!format.Takes(option.value)) continue;
      std::optional<int64_t>& own = format.options_.*option.value;
      if (own && own != value) {
        return Invalid(option.name, " ", value, " conflicts with the ", *own,
                       " in the format number of ", format.name());
      }
      own = value;
      used = true;
    }
    if (!used) return applies_to_none(option.name, value);
  }
  if (options.reshape_type.empty()) return absl::OkStatus();
  bool used = false;
  for (Format& format : formats) {
    if (format.formula().matrix) continue;
    format.options_.reshape_type = absl::AsciiStrToUpper(options.reshape_type);
    used = true;
  }
  return used ? absl::OkStatus()
              : applies_to_none("reshape_type", Quoted(options.reshape_type));
}

bool TakesGroups(std::string_view format) {
  const absl::StatusOr<Format> parsed = Format::Parse(format);
  return parsed.ok() && !parsed->entry().grouped_formula.empty();
}

}  // namespace npuref
