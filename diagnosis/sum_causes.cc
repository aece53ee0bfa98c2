// The sum has terms too few or too many.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/diagnosis/hypotheses.h"
#include "npuref/diagnosis/inference/k_weights.h"
#include "npuref/layout/views.h"
#include "npuref/verdict/element.h"

namespace npuref {
namespace {

// Wrong outputs with their products. They are taken where the rows and columns
// of a few cross, so that few lines are read.
std::vector<ProductsAndError> WrongSums(const Evidence& evidence) {
  constexpr int64_t kMostProducts = 1 << 21;
  constexpr size_t kLines = 48;
  const SumModel& model = *evidence.model;
  const Observed observed = evidence.Observe();
  const auto wanted = static_cast<size_t>(
      std::clamp<int64_t>(kMostProducts / model.depth(), 16, 576));
  std::vector<ProductsAndError> sums;
  std::set<int64_t> taken;
  const auto add = [&](const Place& place) {
    if (sums.size() == wanted || !observed.is_wrong(place) ||
        !taken
             .insert(
                 Ravel(model.CoordinateOf(place), evidence.layout().shape()))
             .second)
      return;
    const double error =
        observed.error(place).value / model.AffineOf(place).gain;
    Terms terms = model.TermsOf(place);
    if (!std::isfinite(error + terms.Sum())) return;
    for (int64_t k = 0; k < terms.size(); ++k) terms.a[k] *= terms.b[k];
    sums.push_back(
        {.products = std::move(terms.a), .start = terms.start, .error = error});
  };
  const size_t lines = std::min(kLines, observed.wrong.size());
  for (size_t shift = 0; shift < lines; ++shift) {
    for (size_t i = 0; i < lines; ++i) {
      Place place = observed.wrong[i];
      place.column = observed.wrong[(i + shift) % lines].column;
      add(place);
    }
  }
  for (const Place& place : observed.wrong) add(place);
  return sums;
}

// The k from `begin` up to `end` are in the sum so many times.
struct CountedRun {
  int64_t begin;
  int64_t end;
  double times;
};

std::vector<CountedRun> MiscountedRuns(const std::vector<double>& counts) {
  std::vector<CountedRun> runs;
  for (int64_t k = 0; k < std::ssize(counts); ++k) {
    if (counts[k] == 1) continue;
    if (runs.empty() || runs.back().end != k || runs.back().times != counts[k])
      runs.push_back({.begin = k, .end = k, .times = counts[k]});
    ++runs.back().end;
  }
  return runs;
}

std::string RunsText(const std::vector<CountedRun>& runs) {
  constexpr size_t kListed = 3;
  std::vector<std::string> texts;
  for (const CountedRun& run :
       std::span(runs).first(std::min(runs.size(), kListed))) {
    const bool is_single = run.end == run.begin + 1;
    texts.push_back(absl::StrCat(
        "k ", run.begin,
        is_single ? " was " : absl::StrCat(" to ", run.end - 1, " were "),
        run.times == 0 ? "dropped"
                       : absl::StrCat("counted ", run.times, " times")));
  }
  if (runs.size() > kListed)
    texts.push_back(absl::StrCat("and ", runs.size() - kListed,
                                 " more runs of k are miscounted"));
  return absl::StrJoin(texts, ", ");
}

// Whether the data would have shown if a run began or ended one k further.
bool HasSharpEnds(const std::vector<CountedRun>& runs,
                  const std::vector<bool>& is_visible) {
  const auto is_sharp = [&](int64_t cut) {
    return cut == 0 || cut == std::ssize(is_visible) ||
           (is_visible[cut - 1] && is_visible[cut]);
  };
  return std::ranges::all_of(runs, [&](const CountedRun& run) {
    return is_sharp(run.begin) && is_sharp(run.end);
  });
}

Confirmation ConfirmCounts(const Evidence& evidence,
                           const std::vector<double>& counts,
                           double start_count) {
  return evidence.Confirm([&](const Element& element) {
    const Place place = evidence.model->PlaceOf(element.coordinate);
    Terms terms = evidence.model->TermsOf(place);
    for (size_t k = 0; k < counts.size(); ++k) terms.a[k] *= counts[k];
    terms.start *= start_count;
    return evidence.model->PredictFrom(place, terms);
  });
}

// The value in a tensor's padding, or 0 if it has none.
double PaddingValue(const TensorRef& tensor) {
  const int64_t last = ElementCount(tensor.layout.storage_shape()) - 1;
  if (last < 0 || !IsWholeTensor(tensor.layout) ||
      tensor.layout.Coordinate(last))
    return 0;
  return ElementNumber(tensor.layout.type(), tensor.bytes, last);
}

}  // namespace

void MiscountedK(const Evidence& evidence, BestCause& best) {
  constexpr size_t kLeastSums = 4;
  if (!evidence.model) return;
  std::vector<ProductsAndError> sums = WrongSums(evidence);
  if (sums.size() < kLeastSums) return;
  const KWeights weights = FitKWeights(std::move(sums));
  const int64_t depth = evidence.model->depth();
  std::vector<double> counts;
  for (int64_t k = 0; k < depth; ++k) {
    counts.push_back(std::round(weights.of_k[k]) + 0.0);
    if (weights.of_k[k] < 0.6) best.suspect_ks.push_back(k);
  }
  const double start_count = std::round(weights.of_start);
  const std::vector<CountedRun> runs = MiscountedRuns(counts);
  if (runs.size() == 1 && runs[0].end - runs[0].begin == depth &&
      runs[0].times == 0)
    return;
  if (runs.empty() ||
      (runs.size() == 1 && runs[0].end - runs[0].begin == depth)) {
    // One weight for all of K is a factor, which spares the bias.
    const double factor = weights.of_k[depth / 2];
    const Confirmation confirmed =
        ConfirmCounts(evidence, std::vector<double>(depth, factor), 1);
    return best.Offer(
        confirmed.share, "factor",
        absl::StrFormat("the sums of products are %.5g times the golden's",
                        factor));
  }
  const Confirmation confirmed = ConfirmCounts(evidence, counts, start_count);
  if (!confirmed) return;
  const bool is_sharp = HasSharpEnds(runs, weights.is_visible);
  Json detail = {{"depth", depth}};
  for (const CountedRun& run : is_sharp ? runs : std::vector<CountedRun>())
    detail["weights"].push_back(
        {run.begin, run.end, static_cast<int64_t>(run.times)});
  const std::string rest =
      absl::StrCat(start_count == 1 ? ""
                                    : absl::StrCat(", and the bias was added ",
                                                   start_count + 0.0, " times"),
                   is_sharp ? "" : ", give or take a few k");
  if (runs.size() == 1 && runs[0].end == depth && runs[0].times == 0)
    return best.OfferWith(detail, confirmed.share, "k-tail", "the last ",
                          depth - runs[0].begin, " of ", depth,
                          " k were dropped", rest);
  best.OfferWith(detail, confirmed.share, "k-blocks", "of ", depth, " k, ",
                 RunsText(runs), rest);
}

void PaddingRead(const Evidence& evidence, BestCause& best) {
  const Derivation& derivation = evidence.derivation();
  if (!derivation.products) return;
  const double a = PaddingValue(derivation.operands[0]);
  const double b = PaddingValue(derivation.operands[1]);
  if (std::isnan(a) || std::isnan(b)) {
    // A NaN of all ones is the prefill.
    const Bytes got = evidence.findings->got->ref.bytes;
    const auto predict = [&](const Sample& s) {
      return Prediction{ElementBytes(evidence.type(), got, s.index)
                                    .find_first_not_of('\xFF') ==
                                std::string::npos
                            ? 0
                            : NAN};
    };
    return best.Offer(evidence.Share(predict, false), "padding-read",
                      "an input's padding was read: its NaN is in the sums");
  }
  if (a != 0 && b != 0) {
    const auto count = [&](const Sample& s) {
      return std::max(std::round((s.actual - s.golden) / (a * b)), 1.0);
    };
    const double share = evidence.Share(
        [&](const Sample& s) {
          return evidence.OfSum(s, s.sum + count(s) * a * b);
        },
        false);
    // Any integer is a multiple of a small product.
    if (std::fabs(a * b) > 8 * evidence.Moved(evidence.wrong[0].actual).slack +
                               (IsInteger(evidence.type()) ? 4 : 0))
      best.Offer(share, "padding-read",
                 "the inputs' padding was read: ", count(evidence.wrong[0]),
                 " of its products are in a sum");
  }
  // Against one operand's padding, the other's reads run on into data. The
  // error is then the same along each column, or each row.
  const Shape& shape = evidence.layout().shape();
  for (const int side : {0, 1}) {
    const int axis = shape.size() - 2 + side;
    if (!derivation.IsMatrixProduct() || (side == 0 ? a : b) == 0 ||
        shape[axis] < 2)
      continue;
    const auto predict = [&](const Sample& s) {
      Shape other = s.coordinate;
      other[axis] = (other[axis] + 1) % shape[axis];
      const double actual = evidence.ActualAt(other);
      return Prediction{
          s.golden + actual - evidence.GoldenAt(other),
          evidence.Moved(actual).slack + evidence.Moved(s.actual).slack};
    };
    best.Offer(evidence.Share(predict, false), "padding-read",
               "K was summed on into the padding of ", side == 0 ? "A" : "B");
  }
}

}  // namespace npuref
