// The right terms, in the wrong kind of number.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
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
                       absl::FunctionRef<void(std::vector<double>&)> change) {
  const auto share = [&](bool of_a, bool of_b) {
    return evidence.Share(
        [&](const Sample& s) {
          Terms terms = s.terms;
          if (of_a) change(terms.a);
          if (of_b && evidence.derivation().products) change(terms.b);
          return evidence.OfTerms(s, terms);
        },
        true);
  };
  return std::max({share(true, true), share(true, false), share(false, true)});
}

void PassThrough(std::vector<double>& values, DataType type,
                 Rounding rounding) {
  std::vector<std::byte> narrow(values.size() * 4);
  auto* wide = reinterpret_cast<std::byte*>(values.data());
  CastElements({kFloat64, type, {rounding}}, wide, std::ssize(values),
               narrow.data());
  CastElements({type, kFloat64}, narrow.data(), std::ssize(values), wide);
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
                                   PassThrough(values, type, rounding);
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

}  // namespace npuref
