#include "npuref/verdict/vendor_rules.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/kernels/cast.h"
#include "npuref/verdict/element.h"

namespace npuref {
namespace {

// The places of the rules' numbers.
enum ToleranceNumber : uint8_t { kRtol, kAtol, kShareOutside, kCap };
enum RatioNumber : uint8_t {
  kMareRatio,
  kMereRatio,
  kRmseRatio,
  kSmall,
  kSmallError
};
enum LimitNumber : uint8_t { kLimit, kShareOfBytes };

// The names of the output types that have figures, and a rule's figures for
// each: 0 where the vendor gives none.
constexpr std::string_view kFigureColumns[] = {
    "float16", "bfloat16", "float32", "hf32", "float8_e4m3fn", "float8_e5m2"};

struct VendorFigure {
  Rule::Kind rule;
  size_t place;
  std::array<double, std::size(kFigureColumns)> by_type;
};

// clang-format off
constexpr VendorFigure kVendorFigures[] = {
    {Rule::kCannMixed,    kRtol,         {0x1p-10, 0x1p-7,  0x1p-13, 0x1p-10, 0x1p-3, 0x1p-2}},
    {Rule::kCannMixed,    kAtol,         {0x1p-10, 0x1p-7,  0x1p-13, 0x1p-10, 0x1p-3, 0x1p-2}},
    {Rule::kCannMixed,    kCap,          {0.1,     0.1,     0.01,    0.1,     1,      1}},
    {Rule::kCannRelative, kLimit,        {0x1p-10, 0x1p-7,  0x1p-13, 0x1p-11, 0x1p-3, 0x1p-2}},
    {Rule::kCannRatio,    kSmall,        {0x1p-11, 0x1p-8,  0x1p-14, 0x1p-12, 0x1p-4, 0x1p-3}},
    {Rule::kCannRatio,    kSmallError,   {0x1p-16, 0x1p-16, 0x1p-30, 0x1p-28, 0x1p-6, 0x1p-5}},
    // TTK goes by the output's type alone, so hf32 is float32 to it.
    {Rule::kTtkClose,     kRtol,         {1e-3,    1e-3,    1e-4,    1e-4}},
    {Rule::kTtkClose,     kShareOutside, {1e-3,    1e-3,    1e-4,    1e-4}},
    {Rule::kTtkMix,       kRtol,         {0x1p-9,  0x1p-6,  0x1p-10, 0x1p-10}},
    {Rule::kTtkMix,       kAtol,         {0x1p-9,  0x1p-6,  0x1p-16, 0x1p-16}},
    {Rule::kTtkMix,       kCap,          {0.1,     1,       0.01,    0.01}},
    {Rule::kTtkRelative,  kLimit,        {0x1p-10, 0x1p-7,  0x1p-13, 0x1p-13, 0x1p-3, 0x1p-2}}};
// clang-format on

// MARE may be this many times the limit on MERE.
constexpr double kMarePerMere = 10;

double VendorsRelativeError(double value, double golden) {
  return std::fabs(value - golden) / (std::fabs(golden) + 1e-7);
}

// An 8-bit type's byte for the value, read as int8.
int SignedByteOf(DataType type, double value) {
  std::byte code{};
  CastElements({DataType::kFloat64, type},
               reinterpret_cast<const std::byte*>(&value), 1, &code);
  const int byte = static_cast<int>(code);
  return byte < 128 ? byte : byte - 256;
}

bool IsSameValue(double a, double b) {
  return a == b || (std::isnan(a) && std::isnan(b));
}

// The standard does not say what it is where the reference has no error. Here
// the device must then have none either.
double RatioOfErrors(double device, double reference) {
  return device == 0 ? 0 : device / reference;
}

}  // namespace

absl::StatusOr<Rule> WithFiguresFor(const VendorOutput& output, Rule rule) {
  const DataType type = output.type;
  const auto steps = [](double limit) {
    return Rule{.kind = Rule::kUlp, .numbers = {limit}};
  };
  if (rule.kind == Rule::kTtkRequant) {
    if (std::isnan(rule.numbers[kShareOfBytes]))
      rule.numbers[kShareOfBytes] = IsFloat(type) ? 0.001 : 0;
    if (Bits(type) == 8) return rule;
    return Invalid("rule ttk-requant is for 8-bit types, not ", Name(type));
  }
  // Float64 does not hold the widest integers.
  if (rule.kind == Rule::kTtkQuant)
    return IsInteger(type) && Bits(type) == 64 ? steps(rule.numbers[kLimit])
                                               : rule;
  if (!IsFloat(type))
    return steps(rule.kind == Rule::kCannRatio && output.is_quantised ? 1 : 0);
  if (rule.kind >= Rule::kTtkClose &&
      (Bits(type) == 4 || type == DataType::kFloat8E8M0))
    return steps(0);

  const size_t column =
      std::ranges::find(kFigureColumns, output.is_hf32 ? "hf32" : Name(type)) -
      kFigureColumns;
  for (const VendorFigure& figure : kVendorFigures) {
    if (figure.rule != rule.kind || !std::isnan(rule.numbers[figure.place]))
      continue;
    if (column == figure.by_type.size() || figure.by_type[column] == 0) {
      return Invalid("the vendor has no figures for ", Name(type),
                     ": state them, as in rule ",
                     rule.ToString(/*with_open_figures=*/true));
    }
    rule.numbers[figure.place] = figure.by_type[column];
  }
  return rule;
}

bool IsWithinVendorsLimit(const Rule& rule, DataType type, double actual,
                          double golden) {
  const double distance = std::fabs(actual - golden);
  switch (rule.kind) {
    case Rule::kCannMixed:
    case Rule::kTtkClose:
    case Rule::kTtkMix:
      return distance <=
             rule.numbers[kAtol] + rule.numbers[kRtol] * std::fabs(golden);
    case Rule::kCannRelative:
    case Rule::kTtkRelative:
      return VendorsRelativeError(actual, golden) <
             kMarePerMere * rule.numbers[kLimit];
    case Rule::kTtkRequant:
      return std::abs(SignedByteOf(type, actual) -
                      SignedByteOf(type, golden)) <= rule.numbers[kLimit];
    case Rule::kTtkQuant:
      return distance <= rule.numbers[kLimit];
    default:
      // A ratio's limit depends on the whole tensor.
      return distance == 0;
  }
}

void VendorTally::Errors::Add(double value, double golden) {
  const double relative = VendorsRelativeError(value, golden);
  ++count;
  relative_sum += relative;
  mare = std::max(mare, relative);
  squares += (value - golden) * (value - golden);
}

double VendorTally::Errors::Mere() const {
  return count == 0 ? 0 : relative_sum / static_cast<double>(count);
}

double VendorTally::Errors::Rmse() const {
  return count == 0 ? 0 : std::sqrt(squares / static_cast<double>(count));
}

bool VendorTally::IsSpecial(const VendorElement& element) const {
  return !std::isfinite(element.actual) || !std::isfinite(element.golden);
}

bool VendorTally::AcceptsSpecial(const VendorElement& element) const {
  return IsSameValue(element.actual, element.golden) ||
         (rule_.MeasuresTrueError() && !std::isfinite(element.actual) &&
          IsSameValue(element.actual, RoundedTo(type_, element.golden))) ||
         (rule_.kind == Rule::kCannRatio &&
          IsSameValue(element.actual, element.reference));
}

void VendorTally::AddForRatio(double value, double golden,
                              Errors& errors) const {
  if (!std::isfinite(value)) return;
  if (std::fabs(golden) >= rule_.numbers[kSmall]) {
    errors.Add(value, golden);
  } else if (std::fabs(value - golden) > rule_.numbers[kSmallError]) {
    ++errors.small_misses;
  }
}

void VendorTally::Add(const VendorElement& element) {
  const auto [actual, golden, reference] = element;
  ++elements_;
  if (IsSpecial(element)) {
    wrong_specials_ += AcceptsSpecial(element) ? 0 : 1;
  } else if (rule_.kind == Rule::kCannRatio) {
    AddForRatio(actual, golden, device_);
    AddForRatio(reference, golden, reference_);
  } else {
    device_.Add(actual, golden);
    outside_ += IsWithinVendorsLimit(rule_, type_, actual, golden) ? 0 : 1;
    if (std::fabs(actual - golden) > largest_error_) {
      largest_error_ = std::fabs(actual - golden);
      golden_of_largest_ = golden;
    }
  }
}

int64_t VendorTally::MostSmallMisses() const {
  return 2 * std::max<int64_t>(reference_.small_misses, 1);
}

double VendorTally::ShareOutside() const {
  return outside_ == 0
             ? 0
             : static_cast<double>(outside_) / static_cast<double>(elements_);
}

double VendorTally::CapOnLargestError() const {
  if (rule_.kind == Rule::kTtkMix) return rule_.numbers[kCap];
  if (rule_.kind != Rule::kCannMixed) return INFINITY;
  return std::max(rule_.numbers[kCap],
                  32 * Spacing(type_, RoundedTo(type_, golden_of_largest_)));
}

bool VendorTally::Accepts(const VendorElement& element) const {
  if (IsSpecial(element)) return AcceptsSpecial(element);
  const auto [actual, golden, reference] = element;
  const double distance = std::fabs(actual - golden);
  if (rule_.kind != Rule::kCannRatio) {
    const bool breaks_cap =
        distance == largest_error_ && distance > CapOnLargestError();
    return !breaks_cap && IsWithinVendorsLimit(rule_, type_, actual, golden);
  }
  if (std::fabs(golden) < rule_.numbers[kSmall])
    return distance <= rule_.numbers[kSmallError] ||
           device_.small_misses <= MostSmallMisses();
  return RatioOfErrors(VendorsRelativeError(actual, golden), reference_.mare) <=
         rule_.numbers[kMareRatio];
}

Metrics VendorTally::Figures() const {
  Metrics figures = {{"mere", device_.Mere()},
                     {"mare", device_.mare},
                     {"rmse", device_.Rmse()}};
  if (rule_.kind == Rule::kCannRatio) {
    figures.insert(
        figures.end(),
        {{"mere_ratio", RatioOfErrors(device_.Mere(), reference_.Mere())},
         {"mare_ratio", RatioOfErrors(device_.mare, reference_.mare)},
         {"rmse_ratio", RatioOfErrors(device_.Rmse(), reference_.Rmse())},
         {"small_misses", device_.small_misses},
         {"small_misses_of_reference", reference_.small_misses}});
  } else if (rule_.kind != Rule::kCannRelative &&
             rule_.kind != Rule::kTtkRelative) {
    figures.insert(figures.end(), {{"share_outside", ShareOutside()},
                                   {"max_error", largest_error_}});
  }
  return figures;
}

std::vector<std::string> VendorTally::Faults() const {
  std::vector<std::string> faults;
  const auto at_most = [&](std::string_view what, double value, double limit) {
    if (!(value <= limit))
      faults.push_back(
          absl::StrCat(what, " is ", value, ", and may be at most ", limit));
  };
  const auto below = [&](std::string_view what, double value, double limit) {
    if (!(value < limit))
      faults.push_back(
          absl::StrCat(what, " is ", value, ", and must be below ", limit));
  };
  at_most("the count of wrong infinities and NaN",
          static_cast<double>(wrong_specials_), 0);
  if (rule_.kind == Rule::kCannRatio) {
    at_most("the ratio of MARE", RatioOfErrors(device_.mare, reference_.mare),
            rule_.numbers[kMareRatio]);
    at_most("the ratio of MERE",
            RatioOfErrors(device_.Mere(), reference_.Mere()),
            rule_.numbers[kMereRatio]);
    at_most("the ratio of RMSE",
            RatioOfErrors(device_.Rmse(), reference_.Rmse()),
            rule_.numbers[kRmseRatio]);
    at_most("the count of wrong small values",
            static_cast<double>(device_.small_misses),
            static_cast<double>(MostSmallMisses()));
  } else if (rule_.kind == Rule::kCannRelative ||
             rule_.kind == Rule::kTtkRelative) {
    below("MERE", device_.Mere(), rule_.numbers[kLimit]);
    below("MARE", device_.mare, kMarePerMere * rule_.numbers[kLimit]);
  } else {
    at_most("the share outside the tolerance", ShareOutside(), rule_.Share());
    at_most("the largest error", largest_error_, CapOnLargestError());
  }
  return faults;
}

}  // namespace npuref
