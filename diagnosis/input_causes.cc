// An input's values were read from the wrong places, or by another encoding.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/text.h"
#include "npuref/diagnosis/hypotheses.h"
#include "npuref/diagnosis/inference/likely_maps.h"
#include "npuref/diagnosis/inference/map_search.h"
#include "npuref/diagnosis/inference/used_values.h"
#include "npuref/kernels/cast.h"
#include "npuref/verdict/element.h"

namespace npuref {
namespace {

// Among hundreds of maps, one would fit fewer elements by chance.
constexpr size_t kLeastWrongForMap = 8;

// Wrong elements that all hold one value fit any reading from outside a file,
// and so tell nothing.
bool HasVariedErrors(const Evidence& evidence) {
  return std::ranges::any_of(evidence.more_wrong, [&](const Element& element) {
    return element.actual != evidence.more_wrong[0].actual;
  });
}

// Tests a map of an input on another piece of the output.
class PieceCheck {
 public:
  PieceCheck(const Evidence& evidence, const OtherPiece& piece, size_t source)
      : piece_(piece),
        model_(*piece.derivation, evidence.type()),
        input_(
            SourceInput::AllOf(model_, evidence.context->inputs).at(source)) {}

  bool Holds(const FileValues& file, const IndexMap& map) const {
    constexpr int64_t kProbes = 12;
    if (!input_.IsKnown() || input_.layout().shape() != map.shape())
      return false;
    const Change change = {
        .source = &input_.source(),
        .apply = [&](const Place& place, std::span<double> values) {
          input_.CoordinatesFor(place).Gather(file, map, values);
        }};
    const Shape& shape = piece_.derivation->box.shape;
    for (int64_t probe = 0; probe <= kProbes; ++probe) {
      // From the last element, by a prime step.
      const Shape at = Unravel(
          ElementCount(shape) - 1 - probe * 2'654'435'761 % ElementCount(shape),
          shape);
      if (!Evidence::Matches(piece_.actual_at(at),
                             model_.Predict(model_.PlaceOf(at), {&change, 1})))
        return false;
    }
    return true;
  }

 private:
  const OtherPiece& piece_;
  const SumModel model_;
  const SourceInput input_;
};

// Tests what an input's file would give under other maps.
class Misreading {
 public:
  Misreading(const Evidence& evidence, const SourceInput& input)
      : evidence_(evidence),
        model_(*evidence.model),
        input_(input),
        file_(input.File()) {}

  // Each returns whether it has named the cause.
  bool TryLikelyMaps(BestCause& best) {
    const Shape extents = {model_.LineCount(Side::kA), model_.depth(),
                           model_.LineCount(Side::kB)};
    return VisitLikelyMaps(input_.layout(), extents,
                           [&](const IndexMap& map, const std::string& words) {
                             return TryMap(map, words, best);
                           });
  }

  bool TrySolvedMap(const SolvedInput& solved, BestCause& best) {
    const std::optional<IndexMap> own = IndexMap::Of(input_.layout());
    const std::optional<IndexMap> map =
        own ? SearchMap(solved.values, file_, *own) : std::nullopt;
    return map && map != own && TryMap(*map, /*words=*/"", best);
  }

  bool TryMovedRuns(const SolvedInput& solved, BestCause& best) const {
    const std::optional<IndexMap> own = IndexMap::Of(input_.layout());
    const std::optional<MovedValue> example =
        own ? FindMovedRuns(solved.values, file_, *own) : std::nullopt;
    if (!example) return false;
    const std::optional<Shape> source =
        example->from >= 0 && example->from < file_.size()
            ? input_.layout().Coordinate(example->from)
            : std::nullopt;
    best.OfferWith(
        {{"operand", input_.name()}}, 1, "operand-misread", "parts of ",
        input_.name(), " were read from its other places",
        source ? absl::StrCat(": ", ToString(example->at), " had the value of ",
                              ToString(*source))
               : "");
    return true;
  }

  // For an operand whose k of one block came from another block. That needs no
  // more rows than the block is long.
  bool TryOtherBlock(std::span<const int64_t> ks, BestCause& best) {
    constexpr int64_t kLeastBlock = 8;
    const std::optional<IndexMap> own = IndexMap::Of(input_.layout());
    const int64_t length = std::ssize(ks);
    if (!own || model_.contraction().pixels || length < kLeastBlock ||
        ks.back() - ks[0] != length - 1)
      return false;
    const InputCoordinates line =
        CoordinatesFor(model_.PlaceOf(evidence_.more_wrong[0].coordinate));
    const Shape first = line.At(ks[0]);
    const auto axis = static_cast<int>(
        std::ranges::mismatch(first, line.At(ks[1])).in1 - first.begin());
    if (axis == first.size() ||
        line.At(ks.back())[axis] != first[axis] + length - 1)
      return false;
    const std::vector<int64_t>& terms = own->axes[axis];
    // The first block, and those near by.
    std::set<int64_t> starts = {0};
    for (int64_t blocks = -8; blocks <= 2; ++blocks)
      starts.insert(first[axis] + blocks * length);
    for (const int64_t from : starts) {
      if (from < 0 || from + length > std::ssize(terms) || from == first[axis])
        continue;
      IndexMap map = *own;
      std::copy_n(terms.begin() + from, length,
                  map.axes[axis].begin() + first[axis]);
      const Change change = ReadingBy(map);
      const Confirmation confirmed = evidence_.Confirm({&change, 1});
      if (!confirmed) continue;
      best.OfferWith({{"operand", input_.name()}}, confirmed.share,
                     "operand-misread", "for k ", first[axis], " to ",
                     first[axis] + length - 1, ", ", input_.name(),
                     " had its values of k ", from, " to ", from + length - 1);
      return true;
    }
    return false;
  }

  // Offers the first map that explained the wrong elements, but not the right
  // ones.
  bool OfferPartialMap(BestCause& best) const {
    if (partial_)
      best.OfferWith({{"operand", input_.name()}}, partial_->first,
                     "operand-misread", input_.name(), " was read ",
                     partial_->second, ", for these elements");
    return partial_.has_value();
  }

  // For a vector of the output's columns that was applied to its rows, or the
  // reverse.
  bool TryOtherAxis(BestCause& best) const {
    const Source& source = input_.source();
    const std::optional<IndexMap> own = IndexMap::Of(input_.layout());
    if (source.IsAlongK() || !own) return false;
    const int64_t lines =
        model_.FirstLine(source.side) + model_.LineCount(source.side);
    for (const bool wraps : {false, true}) {
      const Change change = {
          .source = &source,
          .apply = [&](const Place& place, std::span<double> values) {
            Place turned = place;
            const int64_t line = place.Line(Opposite(source.side));
            turned.Line(source.side) = line % lines;
            input_.CoordinatesFor(turned).Gather(file_, *own, values);
            if (line >= lines && !wraps) values[0] = 0;
          }};
      const Confirmation confirmed = evidence_.Confirm({&change, 1});
      if (!confirmed) continue;
      best.OfferWith({{"operand", input_.name()}}, confirmed.share,
                     "operand-misread", input_.name(),
                     " was applied along the output's ",
                     source.side == Side::kB ? "rows, not its columns"
                                             : "columns, not its rows");
      return true;
    }
    return false;
  }

 private:
  const InputCoordinates& CoordinatesFor(const Place& place) {
    constexpr size_t kMostKept = 16;
    const Source& source = input_.source();
    const bool has_own_line = source.IsAlongK();
    const Shape key = {model_.BatchIndex(place.batch), place.Line(source.side),
                       has_own_line ? 0 : place.Line(Opposite(source.side))};
    const auto kept = std::ranges::find(kept_, key, &KeptLine::first);
    if (kept != kept_.end()) return kept->second;
    // The first lines are those that refute nearly every map.
    if (kept_.size() == kMostKept) kept_.pop_back();
    return kept_.emplace_back(key, input_.CoordinatesFor(place)).second;
  }

  Change ReadingBy(const IndexMap& map) {
    return {
        .source = &input_.source(),
        .apply = [this, &map](const Place& place, std::span<double> values) {
          CoordinatesFor(place).Gather(file_, map, values);
        }};
  }

  bool HoldsInOtherPieces(const IndexMap& map) {
    const std::vector<OtherPiece>& pieces = evidence_.context->other_pieces;
    for (size_t i = 0; i < pieces.size(); ++i) {
      if (i == piece_checks_.size())
        piece_checks_.push_back(std::make_unique<PieceCheck>(
            evidence_, pieces[i], &input_ - evidence_.inputs.data()));
      if (!piece_checks_[i]->Holds(file_, map)) return false;
    }
    return true;
  }

  // Whether the outputs depend on every stride of a map. Where inputs are
  // sparse or constant, other strides would give the same.
  bool IsDetermined(const IndexMap& map) {
    const IndexMap::Digits digits = *map.ToDigits();
    for (size_t axis = 0; axis < digits.size(); ++axis) {
      const int64_t extent = std::ssize(map.axes[axis]);
      if (extent == 1) continue;
      std::vector<IndexMap> others;
      for (size_t digit = 0; digit < digits[axis].size(); ++digit) {
        IndexMap::Digits changed = digits;
        changed[axis][digit].stride = digits[axis][digit].stride == 0 ? 1 : 0;
        others.push_back(IndexMap::OfDigits(map.shape(), map.offset, changed));
      }
      // The far half of the axis has to count, too.
      std::vector<int64_t>& terms = others.emplace_back(map).axes[axis];
      for (int64_t index = extent / 2; index < extent; ++index)
        terms[index] = terms[index] == 0 ? 1 : 0;
      const auto gives_the_same = [&](const IndexMap& other) {
        const Change change = ReadingBy(other);
        return evidence_.Confirm({&change, 1}).everywhere &&
               HoldsInOtherPieces(other);
      };
      if (std::ranges::any_of(others, gives_the_same)) return false;
    }
    return true;
  }

  // A map that only reorders K is the same as the other operand in the opposite
  // order.
  bool OnlyReordersK(const IndexMap& map) {
    const std::optional<IndexMap> own = IndexMap::Of(input_.layout());
    if (!own || input_.source().kind != Source::kFactor ||
        model_.contraction().pixels)
      return false;
    return std::ranges::all_of(
        std::span(evidence_.more_wrong).first(kLeastWrongForMap),
        [&](const Element& element) {
          const InputCoordinates& line =
              CoordinatesFor(model_.PlaceOf(element.coordinate));
          std::set<int64_t> places;
          std::set<int64_t> own_places;
          for (int64_t k = 0; k < line.size(); ++k) {
            places.insert(map.At(line.At(k).begin()));
            own_places.insert(own->At(line.At(k).begin()));
          }
          return places == own_places;
        });
  }

  bool TryMap(const IndexMap& map, std::string words, BestCause& best) {
    const Change change = ReadingBy(map);
    const Confirmation confirmed = evidence_.Confirm({&change, 1});
    if (!confirmed) return false;
    if (words.empty()) words = MapInWords(map, input_.layout());
    if (!confirmed.everywhere || !HoldsInOtherPieces(map)) {
      if (!partial_) partial_ = {confirmed.share, words};
      return false;
    }
    Json detail = {{"operand", input_.name()}};
    std::string caveat;
    if (map.ToDigits() && IsDetermined(map)) {
      detail["map"] = map.ToJson();
    } else {
      caveat = ", or in some way that gives the same on these inputs";
    }
    if (OnlyReordersK(map))
      caveat +=
          "; the other operand with its k in the opposite order would give the "
          "same";
    best.OfferWith(detail, confirmed.share, "operand-misread", input_.name(),
                   " was read ", words, caveat);
    return true;
  }

  using KeptLine = std::pair<Shape, InputCoordinates>;

  const Evidence& evidence_;
  const SumModel& model_;
  const SourceInput& input_;
  const FileValues file_;
  std::vector<KeptLine> kept_;
  std::vector<std::unique_ptr<PieceCheck>> piece_checks_;
  // Its share, and its words.
  std::optional<std::pair<double, std::string>> partial_;
};

// Takes the bits of values of `type` as another type's.
Change Reinterpreted(const Source& source, DataType type, DataType read_as) {
  return {.source = &source,
          .apply = [=](const Place&, std::span<double> values) {
            std::vector<std::byte> bits(values.size() * ItemSize(type));
            auto* wide = reinterpret_cast<std::byte*>(values.data());
            CastElements({DataType::kFloat64, type}, wide, std::ssize(values),
                         bits.data());
            CastElements({read_as, DataType::kFloat64}, bits.data(),
                         std::ssize(values), wide);
          }};
}

struct Encoding {
  std::string name;
  Change change;
};

std::vector<Encoding> OtherEncodings(const Source& source, DataType type) {
  std::vector<Encoding> encodings;
  for (const TypeInfo& other : kTypes) {
    if (other.bits == Bits(type) && other.type != type &&
        (IsFloat(other.type) || IsInteger(other.type)))
      encodings.push_back({.name = std::string(other.name),
                           .change = Reinterpreted(source, type, other.type)});
  }
  if (Info(type).kind != TypeKind::kSigned || Bits(type) > 8) return encodings;
  const double codes = std::ldexp(1, Bits(type));
  for (const double zero : {0.0, codes / 2}) {
    encodings.push_back(
        {.name = zero == 0 ? "unsigned"
                           : absl::StrCat("unsigned with a zero at ", zero),
         .change = {.source = &source,
                    .apply = [=](const Place&, std::span<double> values) {
                      for (double& value : values)
                        value += (value < 0 ? codes : 0) - zero;
                    }}});
  }
  return encodings;
}

std::optional<DataType> StoredType(const Evidence& evidence,
                                   const SourceInput& input) {
  const Contraction& sums = evidence.model->contraction();
  if (input.source().kind == Source::kFactor)
    return (input.source().side == Side::kA ? sums.a : sums.b).type();
  return input.IsKnown() ? std::optional(input.layout().type()) : std::nullopt;
}

// For a small type: whether each of its values was read as one other value,
// wherever it stood.
bool TryDecodingTable(const Evidence& evidence, const SourceInput& input,
                      const SolvedInput& solved, BestCause& best) {
  constexpr size_t kLeastUses = 4;
  const DataType type = *StoredType(evidence, input);
  std::map<double, const UsedValue*> table;
  for (const UsedValue& used : solved.values) {
    if (Bits(type) > 8 || std::isnan(used.given)) return false;
    const UsedValue*& known =
        table.try_emplace(used.given, &used).first->second;
    if (std::fabs(known->value - used.value) > known->slack + used.slack)
      return false;
    if (used.slack < known->slack) known = &used;
  }
  if (solved.values.size() < kLeastUses * table.size() ||
      table.size() < kLeastUses)
    return false;
  const auto decoded = [&](double value) {
    const auto entry = table.find(value);
    if (entry == table.end()) return value;
    const double whole = std::round(entry->second->value);
    return IsInteger(type) && entry->second->Matches(whole)
               ? whole
               : entry->second->value;
  };
  const Change change = {.source = &input.source(),
                         .apply = [&](const Place&, std::span<double> values) {
                           for (double& value : values) value = decoded(value);
                         }};
  const Confirmation confirmed = evidence.Confirm({&change, 1});
  const auto example = std::ranges::find_if(
      table, [](const auto& entry) { return entry.second->IsChanged(); });
  if (!confirmed || example == table.end()) return false;
  best.OfferWith({{"operand", input.name()}}, confirmed.share, "dtype", "the ",
                 Name(type), " of ", input.name(),
                 " was read by another encoding: ", example->first, " as ",
                 decoded(example->first), ", for one");
  return true;
}

// The sets of k to solve an operand for, the smallest first: a ragged end, the
// blocks that the fit of weights suspects, and all.
std::vector<std::vector<int64_t>> SuspectSets(
    int64_t depth, const std::vector<int64_t>& suspects) {
  std::set<std::vector<int64_t>> sets;
  const auto add_from = [&](int64_t first) {
    std::vector<int64_t> ks(depth - first);
    std::iota(ks.begin(), ks.end(), first);
    sets.insert(std::move(ks));
  };
  if (depth <= kMostSolvedK) add_from(0);
  for (const int64_t tile : {8, 16, 32, 64}) {
    add_from((depth - 1) / tile * tile);
    if (tile <= 16) add_from(std::max<int64_t>(depth - tile, 0));
    // A suspect stretch may be a few k too long, so a tile counts if a good
    // part of it is suspect.
    std::vector<int64_t> tiles(CeilDiv(depth, tile));
    for (const int64_t k : suspects) ++tiles[k / tile];
    for (const int64_t least : {int64_t{1}, tile / 2}) {
      std::vector<int64_t> ks;
      for (int64_t k = 0; k < depth; ++k) {
        if (tiles[k / tile] >= least) ks.push_back(k);
      }
      if (tile <= 32 && 2 * std::ssize(ks) <= depth) sets.insert(std::move(ks));
    }
  }
  std::vector<std::vector<int64_t>> sorted(sets.begin(), sets.end());
  std::ranges::stable_sort(
      sorted, {}, [](const std::vector<int64_t>& ks) { return ks.size(); });
  return sorted;
}

// Returns whether an operand's solved values are its own, from other places or
// by another encoding.
bool ExplainSolved(const Evidence& evidence, const SourceInput& input,
                   const SolvedInput& solved, BestCause& best) {
  if (input.IsKnown()) {
    Misreading misreading(evidence, input);
    if (misreading.TrySolvedMap(solved, best) ||
        misreading.OfferPartialMap(best) ||
        misreading.TryMovedRuns(solved, best))
      return true;
  }
  return TryDecodingTable(evidence, input, solved, best);
}

bool OfferPartialMap(const std::deque<Misreading>& misreadings,
                     BestCause& best) {
  return std::ranges::any_of(misreadings, [&](const Misreading& misreading) {
    return misreading.OfferPartialMap(best);
  });
}

// For values that are none of the operand's.
void DescribeOtherValues(const Evidence& evidence, const SourceInput& input,
                         const SolvedInput& solved, BestCause& best) {
  constexpr int64_t kLongestTail = 64;
  const int64_t depth = evidence.model->depth();
  const int64_t tail = solved.changed_ks.contains(depth - 1)
                           ? depth - *solved.changed_ks.begin()
                           : 0;
  const std::string letter = input.source().side == Side::kA ? "A" : "B";
  // An operand of unrelated values may have its first few right by chance.
  if (tail > 0 && tail <= kLongestTail && depth - tail >= 8) {
    return best.OfferWith({{"operand", input.name()}}, 1, "k-tail", "the last ",
                          tail, " of ", depth, " k are spoilt: ", letter,
                          " had other values there");
  }
  best.Note(letter == "A" ? "the output is some other A times B"
                          : "the output is A times some other B");
}

}  // namespace

void OtherEncoding(const Evidence& evidence, BestCause& best) {
  if (!evidence.model || !HasVariedErrors(evidence)) return;
  // By source. The first two are the operands, which may have been mistaken
  // alike.
  std::vector<std::vector<Encoding>> all;
  for (const SourceInput& input : evidence.inputs) {
    const std::optional<DataType> type = StoredType(evidence, input);
    all.push_back(type ? OtherEncodings(input.source(), *type)
                       : std::vector<Encoding>());
  }
  for (const Encoding& of_a : all[0]) {
    const auto of_b = std::ranges::find(all[1], of_a.name, &Encoding::name);
    if (of_b == all[1].end()) continue;
    const Change both[] = {of_a.change, of_b->change};
    best.Offer(evidence.Confirm(both).share, "dtype", "the inputs' ",
               Name(evidence.derivation().input_type()), " was read as ",
               of_a.name);
  }
  for (size_t i = 0; i < all.size(); ++i) {
    const SourceInput& input = evidence.inputs[i];
    for (const Encoding& encoding : all[i]) {
      best.OfferWith({{"operand", input.name()}},
                     evidence.Confirm({&encoding.change, 1}).share, "dtype",
                     "the ", Name(*StoredType(evidence, input)), " of ",
                     input.name(), " was read as ", encoding.name);
    }
  }
}

void MisreadLineValues(const Evidence& evidence, BestCause& best) {
  if (!HasVariedErrors(evidence)) return;
  for (const SourceInput& input : evidence.inputs) {
    if (input.source().kind == Source::kFactor || !input.IsKnown() ||
        evidence.more_wrong.size() < kLeastWrongForMap)
      continue;
    if (ElementCount(input.layout().shape()) == 1) continue;
    Misreading misreading(evidence, input);
    if (misreading.TryOtherAxis(best) || misreading.TryLikelyMaps(best)) return;
    const std::optional<SolvedInput> solved =
        SolveLineValues(*evidence.model, input, evidence.Observe());
    if ((solved && misreading.TrySolvedMap(*solved, best)) ||
        misreading.OfferPartialMap(best) ||
        (solved && misreading.TryMovedRuns(*solved, best)))
      return;
  }
}

void MisreadOperand(const Evidence& evidence, BestCause& best) {
  if (!evidence.model || evidence.more_wrong.size() < kLeastWrongForMap ||
      !HasVariedErrors(evidence))
    return;
  const SumModel& model = *evidence.model;
  const Observed observed = evidence.Observe();
  // B comes first: it is the one that kernels pack and reorder.
  const SourceInput* const operands[] = {&evidence.inputs[1],
                                         evidence.inputs.data()};
  std::deque<Misreading> misreadings;
  for (const SourceInput* input : operands) {
    if (!input->IsKnown()) continue;
    Misreading& misreading = misreadings.emplace_back(evidence, *input);
    if (misreading.TrySolvedMap(ReadTracedFactors(model, *input, observed),
                                best) ||
        misreading.TryLikelyMaps(best))
      return;
  }
  for (const std::vector<int64_t>& ks :
       SuspectSets(model.depth(), best.suspect_ks)) {
    for (Misreading& misreading : misreadings) {
      if (misreading.TryOtherBlock(ks, best)) return;
    }
    for (const SourceInput* input : operands) {
      const std::optional<SolvedInput> solved =
          SolveFactors(model, *input, observed, ks);
      if (!solved) continue;
      if (!ExplainSolved(evidence, *input, *solved, best) &&
          !OfferPartialMap(misreadings, best))
        DescribeOtherValues(evidence, *input, *solved, best);
      return;
    }
  }
  OfferPartialMap(misreadings, best);
}

}  // namespace npuref
