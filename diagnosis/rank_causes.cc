// Work that was not done, or was done by the wrong rank.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/tensor_view.h"
#include "npuref/diagnosis/evidence.h"
#include "npuref/diagnosis/hypotheses.h"
#include "npuref/layout/layout.h"
#include "npuref/ops/derivation.h"
#include "npuref/verdict/element.h"

namespace npuref {
namespace {

// How many parts of each sum are computed apart.
int64_t ReducedParts(const Derivation& derivation) {
  if (derivation.over_ranks) return derivation.operands[0].layout.shape()[0];
  if (!derivation.products) return 1;
  const CutsOfK& cuts = derivation.products->cuts;
  return cuts.ranks > 1 ? cuts.ranks : cuts.split_k;
}

// Whether an element next to it, along any axis, is wrong too.
bool HasWrongNeighbour(const Evidence& evidence, const Sample& sample) {
  const Shape& shape = evidence.layout().shape();
  int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; stride *= shape[axis--]) {
    for (const int64_t step : {-1, 1}) {
      const int64_t next = sample.coordinate[axis] + step;
      if (next >= 0 && next < shape[axis] &&
          evidence.findings->failed[sample.index + step * stride] != 0)
        return true;
    }
  }
  return false;
}

// Whether the elements that hold `filling` are just those whose golden lies on
// one side of it, as after a ReLU.
bool IsClampedAt(const Evidence& evidence, double filling) {
  constexpr int64_t kLeastRight = 6;
  const double side = evidence.wrong[0].golden > filling ? 1 : -1;
  const auto is_beyond = [&](const Sample& s) {
    return side * (s.golden - filling) > evidence.Moved(filling).slack;
  };
  const auto is_within = [&](const Sample& s) {
    return side * (s.golden - filling) < 0;
  };
  return std::ranges::all_of(evidence.wrong,
                             [&](const Sample& s) { return !is_within(s); }) &&
         4 * std::ranges::count_if(evidence.right, is_beyond) <
             std::ssize(evidence.right) / 2 &&
         std::ranges::count_if(evidence.right, is_within) >= kLeastRight;
}

// A sample's coordinate within a rank's slice, if it lies there.
std::optional<Shape> InSlice(const Sample& sample, const RankGolden& rank) {
  const Shape& shape = rank.golden.layout.shape();
  if (rank.offset.size() != sample.coordinate.size() ||
      shape.size() != rank.offset.size())
    return std::nullopt;
  Shape at = sample.coordinate;
  for (int axis = 0; axis < at.size(); ++axis) {
    at[axis] -= rank.offset[axis];
    if (at[axis] < 0 || at[axis] >= shape[axis]) return std::nullopt;
  }
  return at;
}

double GoldenAt(const RankGolden& rank, const Shape& at) {
  const Layout& layout = rank.golden.layout;
  const absl::StatusOr<int64_t> offset = layout.Offset(at);
  return offset.ok() ? ElementNumber(layout.type(), rank.golden.bytes, *offset)
                     : NAN;
}

// The ranks whose result this tensor could be. Each wrong rank is diagnosed, so
// among many, a few elements choose those that are worth a closer look.
std::vector<const RankGolden*> SuspectRanks(const Evidence& evidence) {
  constexpr size_t kSuspects = 8;
  constexpr size_t kProbes = 8;
  const RankContext& ranks = *evidence.ranks;
  std::vector<const RankGolden*> suspects;
  for (const RankGolden& rank : ranks.all) suspects.push_back(&rank);
  if (ranks.own.empty() || suspects.size() <= kSuspects) return suspects;
  std::vector<double> distances(suspects.size());
  for (size_t probe = 0; probe < kProbes; ++probe) {
    const Sample& sample =
        evidence.wrong[probe * evidence.wrong.size() / kProbes];
    std::vector<double>& values = ranks.values_at[sample.index];
    while (values.size() < ranks.all.size())
      values.push_back(GoldenAt(ranks.all[values.size()], sample.coordinate));
    const double per_size = 1 / (std::fabs(sample.actual) + 0x1p-126);
    for (size_t rank = 0; rank < values.size(); ++rank) {
      const double distance =
          std::fabs(values[rank] - sample.actual) * per_size;
      distances[rank] += distance < 1 ? distance : 1;
    }
  }
  std::ranges::partial_sort(suspects, suspects.begin() + kSuspects, {},
                            [&](const RankGolden* rank) {
                              return distances[rank - ranks.all.data()];
                            });
  suspects.resize(kSuspects);
  return suspects;
}

}  // namespace

void UnwrittenTiles(const Evidence& evidence, BestCause& best) {
  const DataType type = evidence.type();
  const Bytes got = evidence.findings->got->ref.bytes;
  const int64_t example = evidence.wrong[evidence.wrong.size() / 2].index;
  const std::string filling = ElementBytes(type, got, example);
  const bool one_byte =
      filling.find_first_not_of(filling[0]) == std::string::npos;
  const auto same = std::ranges::count_if(evidence.wrong, [&](const Sample& s) {
    return ElementBytes(type, got, s.index) == filling &&
           HasWrongNeighbour(evidence, s);
  });
  const double share =
      static_cast<double>(same) / static_cast<double>(evidence.wrong.size());
  // A device computes NaN and infinity, but seldom one of a repeated byte.
  const double value = ElementNumber(type, got, example);
  if (same < 4 || share < Evidence::kEnough ||
      (!one_byte && !std::isfinite(value)))
    return;
  if (IsClampedAt(evidence, value)) {
    return best.Note(absl::StrCat(
        "every value ", evidence.wrong[0].golden > value ? "above " : "below ",
        ElementValue(type, got, example),
        " was replaced by that, as by a ReLU or a clamp"));
  }
  best.Offer(share, "unwritten", "these elements were not written: all hold ",
             ElementValue(type, got, example), " (",
             ElementBits(type, got, example), ")");
}

void SwappedRanks(const Evidence& evidence, BestCause& best) {
  const RankContext& ranks = *evidence.ranks;
  // For each rank whose slice is wrong, how many samples each other one
  // explains.
  std::map<const RankGolden*, std::map<const RankGolden*, int>> votes;
  const auto own = std::ranges::find(ranks.all, ranks.own, &RankGolden::name);
  const std::vector<const RankGolden*> suspects = SuspectRanks(evidence);
  for (const Sample& sample : evidence.wrong) {
    const auto holds_it = [&](const RankGolden& rank) {
      return InSlice(sample, rank).has_value();
    };
    const auto home =
        ranks.own.empty() ? std::ranges::find_if(ranks.all, holds_it) : own;
    if (home == ranks.all.end()) continue;
    const Shape at =
        ranks.own.empty() ? *InSlice(sample, *home) : sample.coordinate;
    for (const RankGolden* other : suspects) {
      if (other->golden.layout.shape() == home->golden.layout.shape() &&
          Evidence::Explains(sample, evidence.Moved(GoldenAt(*other, at))))
        ++votes[&*home][other];
    }
  }
  int explained = 0;
  std::vector<std::string> moves;
  for (const auto& [home, others] : votes) {
    const auto& [source, count] = *std::ranges::max_element(
        others, {}, [](const auto& vote) { return vote.second; });
    explained += count;
    if (moves.size() < 4)
      moves.push_back(
          absl::StrCat(home->name, " has the result of ", source->name));
  }
  const double share = explained / static_cast<double>(evidence.wrong.size());
  // With as many ranks as samples, one would fit each by chance.
  if (share >= Evidence::kEnough && explained >= 3 &&
      explained >= 2 * std::ssize(votes))
    best.Offer(share, "ranks-swapped", absl::StrJoin(moves, ", "),
               votes.size() > moves.size() ? ", and more" : "");
}

void WrongReduce(const Evidence& evidence, BestCause& best) {
  const int64_t parts = ReducedParts(evidence.derivation());
  const int64_t depth = evidence.wrong[0].terms.size();
  if (parts < 2) return;
  const int64_t step = CeilDiv(depth, parts);
  // The sum times `whole`, with one rank's part times `own` added. Which rank's
  // may differ from place to place.
  const auto share = [&](double whole, double own) {
    return evidence.Share(
        [&](const Sample& s) {
          Prediction prediction = {};
          for (int64_t k = 0; k < depth; k += step) {
            prediction = evidence.OfSum(
                s, whole * s.sum +
                       own * ((k == 0 ? s.terms.start : 0) +
                              s.terms.Products(k, std::min(depth, k + step))));
            prediction.slack *= std::max(whole, 1.0);
            if (Evidence::Explains(s, prediction)) break;
          }
          return prediction;
        },
        false);
  };
  best.Offer(share(0, 1), "reduce-missing",
             "the reduce is missing: it is one rank's partial sum of ", parts);
  best.Offer(share(1, -1), "reduce-missing", "the reduce lacks one of its ",
             parts, " partial sums");
  best.Offer(share(static_cast<double>(parts), 0), "reduce-doubled",
             "the reduce over ", parts, " ranks was applied twice");
  best.Offer(share(2, 0), "reduce-doubled", "the reduced sum was added twice");
  best.Offer(share(1, 1), "reduce-doubled", "one of the ", parts,
             " partial sums was added twice");
}

}  // namespace npuref
