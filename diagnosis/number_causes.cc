// The right terms, in the wrong kind of number.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_format.h"
#include "npuref/base/data_type.h"
#include "npuref/base/text.h"
#include "npuref/diagnosis/evidence.h"
#include "npuref/diagnosis/hypotheses.h"
#include "npuref/kernels/cast.h"
#include "npuref/verdict/element.h"
#include "npuref/verdict/terms.h"

namespace npuref {
namespace {

using enum DataType;

// The share explained if `change` was applied to the values of both operands,
// or of one.
double ShareWithInputs(const Evidence& evidence,
                       absl::FunctionRef<void(std::vector<double>&)> change,
                       bool of_a = true, bool of_b = true) {
  return evidence.Share(
      [&](const Sample& s) {
        Terms terms = s.terms;
        if (of_a) change(terms.a);
        if (of_b && evidence.derivation().products) change(terms.b);
        return evidence.OfTerms(s, terms);
      },
      true);
}

// Casts to one type, and takes the bits as another.
void PassThrough(std::vector<double>& values, DataType type, Rounding rounding,
                 DataType read_as) {
  std::vector<std::byte> narrow(values.size() * 4);
  auto* wide = reinterpret_cast<std::byte*>(values.data());
  CastElements({kFloat64, type, {rounding}}, wide, std::ssize(values),
               narrow.data());
  CastElements({read_as, kFloat64}, narrow.data(), std::ssize(values), wide);
}

void KeepFractionBits(std::vector<double>& values, int bits,
                      Rounding rounding) {
  for (double& value : values) {
    if (value == 0 || !std::isfinite(value)) continue;
    const double place = std::ldexp(1, std::ilogb(value) - bits);
    value =
        place * (rounding == Rounding::kTrunc ? std::trunc(value / place)
                                              : std::nearbyint(value / place));
  }
}

}  // namespace

void OtherRounding(const Evidence& evidence, BestCause& best) {
  const CastOptions own = evidence.derivation().cast;
  for (const Rounding rounding :
       {Rounding::kRint, Rounding::kTrunc, Rounding::kFloor, Rounding::kCeil,
        Rounding::kRound, Rounding::kOdd}) {
    if (rounding == own.rounding) continue;
    const auto predict = [&](const Sample& s) {
      return Prediction{evidence.reader->Output(
          s.coordinate, s.sum, evidence.type(), {rounding, own.saturate})};
    };
    if (evidence.wrong.size() >= 3)
      best.Offer(evidence.Share(predict, true), "rounding",
                 "the output was rounded by ", Name(rounding), ", not ",
                 Name(own.rounding));
  }
}

void Overflow(const Evidence& evidence, BestCause& best) {
  const CastOptions own = evidence.derivation().cast;
  const DataType type = evidence.type();
  const bool integers = IsInteger(evidence.derivation().input_type());
  for (const DataType narrow :
       {type, kFloat16, integers ? kInt16 : type, integers ? kInt8 : type}) {
    for (const bool saturate : {true, false}) {
      if (narrow == type && saturate == own.saturate) continue;
      const double most = RoundedTo(narrow, INFINITY, {.saturate = true});
      const auto predict = [&](const Sample& s) {
        // Only what lies beyond the type's range changes.
        if (std::fabs(evidence.reader->Scaled(s.coordinate, s.sum)) <= most)
          return evidence.Moved(s.golden);
        return Prediction{
            RoundedTo(type, evidence.reader->Output(s.coordinate, s.sum, narrow,
                                                    {own.rounding, saturate}))};
      };
      if (saturate) {
        best.Offer(evidence.Share(predict, true), "saturation",
                   "the output saturated at the ends of ", Name(narrow));
      } else {
        best.Offer(evidence.Share(predict, true), "overflow",
                   "the output overflowed ", Name(narrow));
      }
    }
  }
}

void NarrowedInputs(const Evidence& evidence, BestCause& best) {
  const DataType own = evidence.derivation().input_type();
  if (!IsFloat(own)) return;
  for (const Rounding rounding : {Rounding::kRint, Rounding::kTrunc}) {
    const std::string_view verb =
        rounding == Rounding::kRint ? "rounded" : "truncated";
    for (const DataType type :
         {kFloat16, kBFloat16, kFloat8E4M3Fn, kFloat8E5M2}) {
      if (type == own || Bits(type) > Bits(own)) continue;
      best.Offer(ShareWithInputs(evidence,
                                 [&](std::vector<double>& values) {
                                   PassThrough(values, type, rounding, type);
                                 }),
                 "inputs-narrowed", "the inputs were ", verb, " to ",
                 Name(type), " first");
    }
    for (const int bits : {10, 11}) {
      if (Bits(own) < 32) continue;
      best.Offer(ShareWithInputs(evidence,
                                 [&](std::vector<double>& values) {
                                   KeepFractionBits(values, bits, rounding);
                                 }),
                 "inputs-narrowed", "the inputs were ", verb, " to ",
                 bits == 10 ? "tf32" : "hf32", " first");
    }
  }
}

void MisreadInputs(const Evidence& evidence, BestCause& best) {
  const DataType own = evidence.derivation().input_type();
  if (own != kFloat16 && own != kBFloat16) return;
  const DataType other = own == kFloat16 ? kBFloat16 : kFloat16;
  const auto misread = [&](std::vector<double>& values) {
    PassThrough(values, own, Rounding::kRint, other);
  };
  // A result that vanishes tells nothing.
  if (std::ranges::all_of(evidence.wrong,
                          [](const Sample& s) { return s.actual == 0; }))
    return;
  for (const auto& [of_a, of_b, which] : {std::tuple(true, true, "the inputs'"),
                                          {true, false, "the first input's"},
                                          {false, true, "the second input's"}})
    best.Offer(ShareWithInputs(evidence, misread, of_a, of_b), "dtype", which,
               " ", Name(own), " was read as ", Name(other));
}

void ConstantFactor(const Evidence& evidence, BestCause& best) {
  // The largest values give the most precise ratio.
  std::vector<std::pair<double, double>> ratios;
  for (const Sample& s : evidence.wrong) {
    if (std::isfinite(s.actual / s.golden) && std::isfinite(s.golden))
      ratios.emplace_back(std::fabs(s.golden), s.actual / s.golden);
  }
  if (ratios.size() < 4) return;
  std::ranges::sort(ratios, std::greater<>());
  ratios.resize(std::max<size_t>(ratios.size() / 4, 3));
  std::ranges::sort(ratios, {}, &std::pair<double, double>::second);
  const double factor = ratios[ratios.size() / 2].second;
  const auto predict = [&](const Sample& s) {
    const double rounding =
        Spacing(evidence.type(), s.actual) +
        std::fabs(factor) * Spacing(evidence.type(), s.golden);
    return Prediction{factor * s.golden,
                      std::fabs(factor) * evidence.noise + 2 * rounding};
  };
  if (factor != 0)
    best.Offer(evidence.Share(predict, false), "factor", "the values are ",
               absl::StrFormat("%.5g", factor), " times the golden");
}

}  // namespace npuref
