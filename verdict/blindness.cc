#include "npuref/verdict/blindness.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/data_type.h"
#include "npuref/base/float_mode.h"
#include "npuref/base/shape.h"
#include "npuref/verdict/rule.h"
#include "npuref/verdict/terms.h"

namespace npuref {
namespace {

constexpr int64_t kTrials = 16;

// The product of middle size among those that are not zero, or 0.
double TypicalProduct(const Terms& terms) {
  std::vector<double> products;
  for (int64_t k = 0; k < terms.size(); ++k) {
    if (const double product = terms.a[k] * terms.b[k];
        product != 0 && std::isfinite(product))
      products.push_back(product);
  }
  if (products.empty()) return 0;
  const auto middle = products.begin() + std::ssize(products) / 2;
  std::ranges::nth_element(products, middle, {},
                           [](double product) { return std::fabs(product); });
  return *middle;
}

}  // namespace

std::optional<std::string> BlindnessWarning(const Expectation& expectation) {
  const int64_t elements = ElementCount(expectation.golden.layout.shape());
  if (expectation.reference == nullptr ||
      !expectation.reference->computation().IsProduct() || elements == 0)
    return std::nullopt;
  const Rule& rule = expectation.rule;
  const std::string blind = absl::StrCat("rule ", rule.ToString(),
                                         " could not see one dropped product");
  if (rule.Share() * static_cast<double>(elements) >= 1)
    return blind + ": it lets some elements be wrong";
  const DefaultFloatMode float_mode;
  const absl::StatusOr<TermReader> reader =
      TermReader::Make(expectation.reference->computation());
  if (!reader.ok() || rule.kind == Rule::kRatio) return std::nullopt;
  const DataType type = expectation.golden.layout.type();
  int trials = 0;
  int missed = 0;
  for (int64_t i = 0; i < kTrials; ++i) {
    const Shape at =
        expectation.WholeCoordinate((2 * i + 1) * elements / (2 * kTrials));
    const Terms terms = reader->At(at);
    const double sum = terms.Sum();
    const double product = TypicalProduct(terms);
    // An activation hides a product from every rule.
    if (!std::isfinite(sum) ||
        reader->Scaled(at, sum) == reader->Scaled(at, sum - product))
      continue;
    const auto output = [&](double value) {
      return reader->Output(at, value, type,
                            reader->computation().options.out_cast);
    };
    const double error = rule.NeedsComputation()
                             ? reader->Error(terms, rule.kind == Rule::kBound)
                             : 0;
    const auto [low, high] =
        std::minmax({output(sum - error), output(sum + error)});
    const double dropped = output(sum - product);
    ++trials;
    missed += (dropped >= low && dropped <= high) ||
                      rule.Accepts(type, dropped, output(sum))
                  ? 1
                  : 0;
  }
  if (2 * missed <= trials) return std::nullopt;
  return absl::StrCat(blind, " of typical size, in ", missed, " of ", trials,
                      " trials",
                      rule.kind == Rule::kBound
                          ? "; try rule statistical, or name the device's unit"
                          : "");
}

}  // namespace npuref
