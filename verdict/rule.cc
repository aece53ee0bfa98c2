#include "npuref/verdict/rule.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/kernels/cast.h"
#include "npuref/kernels/float_encoding.h"
#include "npuref/verdict/vendor_rules.h"

namespace npuref {
namespace {

struct RuleForm {
  std::string_view name;
  std::array<std::string_view, 5> keys;
  std::array<double, 5> defaults;
};

constexpr double kByType = NAN;

// In the order of the enumeration.
constexpr RuleForm kRuleForms[] = {
    {"exact"},
    {"ulp", {"limit"}, {1}},
    {"close", {"rtol", "atol", "share"}, {1e-3, 1e-3, 1e-3}},
    {"two-counts", {"limit"}, {1e-3}},
    {"msopst", {"threshold", "share"}, {0.01, 0.05}},
    {"metrics"},
    {"bound"},
    {"statistical"},
    {"ratio", {"limit"}, {4}},
    {"residual"},
    {"cann-mixed",
     {"rtol", "atol", "share", "cap"},
     {kByType, kByType, 0.01, kByType}},
    {"cann-relative", {"threshold"}, {kByType}},
    {"cann-ratio",
     {"mare", "mere", "rmse", "small", "error"},
     {10, 2, 2, kByType, kByType}},
    {"ttk-close", {"rtol", "atol", "share"}, {kByType, 1e-8, kByType}},
    {"ttk-mix",
     {"rtol", "atol", "share", "cap"},
     {kByType, kByType, 0.01, kByType}},
    {"ttk-relative", {"threshold"}, {kByType}},
    {"ttk-requant", {"limit", "share"}, {1, kByType}},
    {"ttk-quant", {"limit"}, {1}}};

// Takes the level from the front of what follows "cann-ratio:", and the
// reference from its end, since a unit's text has commas of its own.
absl::Status TakeLevelAndReference(std::string_view& items, Rule& rule) {
  constexpr std::string_view kLevels[] = {"L0", "L1", "L2"};
  constexpr double kRatios[][3] = {{10, 2, 2}, {5, 1.5, 1.5}, {2, 1.2, 1.2}};
  const std::pair<std::string_view, std::string_view> around =
      absl::StrSplit(items, absl::MaxSplits("reference=", 1));
  if (around.first != items)
    rule.reference = absl::StripAsciiWhitespace(around.second);
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(around.first, absl::MaxSplits(',', 1));
  NPUREF_ASSIGN_OR_RETURN(
      rule.level,
      FindName("level", absl::StripAsciiWhitespace(parts.first), kLevels));
  std::ranges::copy(kRatios[rule.level], rule.numbers.begin());
  items = parts.second;
  return absl::OkStatus();
}

// A finite value's place among those of its type, counted from zero.
int64_t Ordinal(DataType type, double value) {
  const double size = std::fabs(value);
  uint64_t code = 0;
  CastElements({DataType::kFloat64, type},
               reinterpret_cast<const std::byte*>(&size), 1,
               reinterpret_cast<std::byte*>(&code));
  if (type == DataType::kHiFloat8)
    code = std::ranges::find(npuref::kHiFloat8.code_of_ordinal, code) -
           npuref::kHiFloat8.code_of_ordinal.begin();
  return value < 0 ? -static_cast<int64_t>(code) : static_cast<int64_t>(code);
}

double Ulps(DataType type, double a, double b) {
  if (!IsFloat(type)) return std::fabs(a - b);
  const auto [low, high] = std::minmax({Ordinal(type, a), Ordinal(type, b)});
  return static_cast<double>(static_cast<uint64_t>(high) -
                             static_cast<uint64_t>(low));
}

}  // namespace

absl::StatusOr<Rule> Rule::Parse(std::string_view text) {
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(text, absl::MaxSplits(absl::ByAnyChar(":="), 1));
  std::vector<std::string_view> names;
  for (const RuleForm& form : kRuleForms) names.push_back(form.name);
  NPUREF_ASSIGN_OR_RETURN(
      const Kind kind,
      ParseChoice<Kind>("rule", absl::StripAsciiWhitespace(parts.first),
                        names));
  const RuleForm& form = kRuleForms[kind];
  Rule rule = {kind, form.defaults};
  std::string_view items = parts.second;
  if (kind == kCannRatio)
    NPUREF_RETURN_IF_ERROR(
        Within("rule " + Quoted(text), TakeLevelAndReference(items, rule)));
  size_t place = 0;
  for (std::string_view item :
       absl::StrSplit(items, ',', absl::SkipWhitespace())) {
    if (const size_t equals = item.find('=');
        equals != std::string_view::npos) {
      place =
          std::ranges::find(
              form.keys, absl::StripAsciiWhitespace(item.substr(0, equals))) -
          form.keys.begin();
      item.remove_prefix(equals + 1);
    }
    if (place >= form.keys.size() || form.keys[place].empty())
      return Invalid(
          "rule ", Quoted(text), " is not of the form ",
          Rule{kind, form.defaults}.ToString(/*with_open_figures=*/true));
    const bool is_share =
        form.keys[place] == "share" || kind == kMsopst || kind == kTwoCounts;
    double& number = rule.numbers[place];
    if (!absl::SimpleAtod(item, &number) ||
        !(number >= 0 && number <= (is_share ? 1 : 1e300)))
      return Invalid("rule ", Quoted(text), ": ", form.keys[place],
                     " must be a number from 0", is_share ? " to 1" : "");
    ++place;
  }
  return rule;
}

std::string Rule::ToString(bool with_open_figures) const {
  const RuleForm& form = kRuleForms[kind];
  std::vector<std::string> items;
  if (kind == kCannRatio) items.push_back(absl::StrCat("L", level));
  for (size_t i = 0; i < form.keys.size() && !form.keys[i].empty(); ++i) {
    if (!std::isnan(numbers[i])) {
      items.push_back(absl::StrCat(form.keys[i], "=", numbers[i]));
    } else if (with_open_figures) {
      items.push_back(absl::StrCat(form.keys[i], "=NUMBER"));
    }
  }
  if (kind == kCannRatio) items.push_back("reference=" + reference);
  return absl::StrCat(form.name, items.empty() ? "" : ":",
                      absl::StrJoin(items, ","));
}

float Rule::MsopstError(double actual, double golden) const {
  const auto x = static_cast<float>(actual);
  const auto g = static_cast<float>(golden);
  const auto threshold = static_cast<float>(numbers[0]);
  const float distance = std::fabs(x - g);
  if (distance < threshold || threshold == 0) return distance;
  return distance /
         (std::max({std::fabs(x), std::fabs(g), 0x1p-14F / threshold}) + 1e-9F);
}

bool Rule::Accepts(DataType type, double actual, double golden) const {
  if (IsVendors()) return IsWithinVendorsLimit(*this, type, actual, golden);
  const double distance = std::fabs(actual - golden);
  switch (kind) {
    case kUlp:
      return Ulps(type, actual, golden) <= numbers[0];
    case kClose:
      return distance <= numbers[1] + numbers[0] * std::fabs(golden);
    case kTwoCounts:
      return distance <= numbers[0] ||
             distance /
                     (std::max(std::fabs(actual), std::fabs(golden)) + 1e-9) <=
                 numbers[0];
    case kMsopst:
      return MsopstError(actual, golden) <= static_cast<float>(numbers[0]);
    case kMetrics:
      return distance <= 0.05 * std::fabs(golden);
    default:
      return distance == 0;
  }
}

double Rule::Share() const {
  switch (kind) {
    case kClose:
    case kCannMixed:
    case kTtkClose:
    case kTtkMix:
      return numbers[2];
    case kTwoCounts:
      return numbers[0];
    case kMsopst:
    case kTtkRequant:
      return numbers[1];
    default:
      return kind == kMetrics ? 1 : 0;
  }
}

}  // namespace npuref
