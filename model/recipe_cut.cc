#include "npuref/model/recipe_cut.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "npuref/base/buffer.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/sharding.h"
#include "npuref/serialization/file_kind.h"

namespace npuref {
namespace {

absl::StatusOr<std::optional<int>> AxisOf(std::optional<int64_t> axis,
                                          const ArrayInfo& part) {
  if (!axis) return std::nullopt;
  const int axes = part.shape.size();
  if (*axis >= -axes && *axis < axes)
    return static_cast<int>(*axis < 0 ? *axis + axes : *axis);
  return InTensor(part.name, Invalid("its shape is ", ToString(part.shape),
                                     ", which has no axis ", *axis));
}

absl::StatusOr<int64_t> CountPieces(const RecipePart& part, int64_t tp) {
  if (!part.units || *part.units % tp == 0) return tp;
  if (part.repeat && tp % *part.units == 0) return *part.units;
  return Invalid(
      "its ", *part.units, " units",
      part.units_variable.empty() ? "" : " (" + part.units_variable + ")",
      " cannot be shared by ", tp, " ranks: ",
      part.repeat ? "neither number divides the other"
                  : "the ranks must divide them");
}

absl::Status CheckMultiple(const RecipeRule& rule, int64_t length, int axis) {
  if (length * rule.packs % rule.multiple == 0) return absl::OkStatus();
  return Invalid("a rank's piece would have ", length * rule.packs,
                 " values along axis ", axis,
                 ", which would split a group or block of ", rule.multiple);
}

Shape Prepended(int64_t first, const Shape& rest) {
  Shape list = {first};
  for (const int64_t entry : rest) list.push_back(entry);
  return list;
}

}  // namespace

absl::StatusOr<RecipeCut::Part> RecipeCut::CutPart(const RecipeRule& rule,
                                                   const RecipePart& stated,
                                                   const Shape& shape) const {
  Part part = {.place = Slice::All(shape)};
  if (!cut_) return part;
  part.length = shape[*cut_];
  const int64_t padded = RoundUp(part.length, rule.pad);
  if (padded != 1) {
    part.fields = rule.fields;
    NPUREF_ASSIGN_OR_RETURN(part.pieces, CountPieces(stated, tp_));
  }
  if (padded % (part.fields * part.pieces) != 0) {
    return Invalid(
        "axis ", *cut_, " of its shape ", ToString(shape),
        padded == part.length ? "" : absl::StrCat(", padded to ", padded, ","),
        " cannot be cut into ",
        part.fields == 1 ? "" : absl::StrCat(part.fields, " fields of "),
        part.pieces, " equal pieces");
  }
  part.piece_length = padded / (part.fields * part.pieces);
  part.place.shape[*cut_] = padded / part.pieces;
  if (part.pieces > 1)
    NPUREF_RETURN_IF_ERROR(CheckMultiple(rule, part.piece_length, *cut_));
  return part;
}

absl::Status RecipeCut::Join(const RecipeRule& rule, Part& part) {
  const Shape& held = part.place.shape;
  const bool is_joined = join_ && rule.from.size() > 1;
  if (is_joined && cut_.value_or(*join_) == *join_)
    NPUREF_RETURN_IF_ERROR(CheckMultiple(rule, held[*join_], *join_));
  if (parts_.empty()) {
    joined_ = held;
    return absl::OkStatus();
  }
  if (!join_) {
    if (part.pieces == parts_[0].pieces) return absl::OkStatus();
    return Invalid("it must equal the rule's first part, but is cut into ",
                   part.pieces, " pieces and that into ", parts_[0].pieces);
  }
  Shape fitting = joined_;
  fitting[*join_] = held[*join_];
  if (fitting != held)
    return Invalid("its piece of ", ToString(held),
                   " cannot be joined to one of ", ToString(joined_),
                   " along axis ", *join_);
  part.place.offset[*join_] = joined_[*join_];
  joined_[*join_] += held[*join_];
  return absl::OkStatus();
}

absl::StatusOr<RecipeCut> RecipeCut::Make(const RecipeRule& rule,
                                          std::span<const ArrayInfo> parts,
                                          std::optional<int64_t> stacked,
                                          int64_t tp) {
  RecipeCut cut;
  cut.tp_ = tp;
  cut.stacked_ = stacked;
  cut.deal_ = rule.deal;
  const ArrayInfo& first = parts[0];
  NPUREF_ASSIGN_OR_RETURN(cut.cut_, AxisOf(rule.cut, first));
  NPUREF_ASSIGN_OR_RETURN(cut.join_, AxisOf(rule.join, first));
  if (stacked && first.shape.full())
    return InTensor(first.name, Invalid("it has too many axes to be stacked"));
  for (size_t i = 0; i < parts.size(); ++i) {
    const ArrayInfo& info = parts[i];
    const bool shapes_fit = rule.join ? info.shape.size() == first.shape.size()
                                      : info.shape == first.shape;
    if (info.type != first.type || !shapes_fit) {
      return InTensor(
          info.name,
          Invalid("it is ", Name(info.type), " ", ToString(info.shape),
                  ", and so cannot ", rule.join ? "be joined to " : "equal ",
                  Quoted(first.name), ", which is ", Name(first.type), " ",
                  ToString(first.shape)));
    }
    absl::StatusOr<Part> part = cut.CutPart(rule, rule.from[i], info.shape);
    NPUREF_RETURN_IF_ERROR(
        InTensor(info.name, part.ok() ? cut.Join(rule, *part) : part.status()));
    cut.parts_.push_back(*part);
  }
  // No rank's tensor is larger than the first's.
  NPUREF_RETURN_IF_ERROR(
      InTensor(first.name, CheckShape(cut.EmptyHolding(0).shape)));
  return cut;
}

RecipeCut::Run RecipeCut::RunOf(int64_t rank) const {
  const int64_t entries = stacked_.value_or(1);
  if (!deal_) return {.first = 0, .count = entries};
  const int64_t each = entries / tp_;
  const int64_t left_over = entries % tp_;
  return {.first = rank * each + std::min(rank, left_over),
          .count = each + (rank < left_over ? 1 : 0)};
}

Holding RecipeCut::EmptyHolding(int64_t rank) const {
  return Holding::OfShape(stacked_ ? Prepended(RunOf(rank % tp_).count, joined_)
                                   : joined_);
}

void RecipeCut::AddPieces(size_t source, size_t position, int64_t rank,
                          Holding& holding) const {
  rank %= tp_;
  const Run run = RunOf(rank);
  const int64_t entry =
      static_cast<int64_t>(position / parts_.size()) - run.first;
  if (entry < 0 || entry >= run.count) return;
  const Part& part = parts_[position % parts_.size()];
  const bool is_twin = !join_ && position % parts_.size() > 0;
  const auto add = [&](Piece::Kind kind, const Slice& box, Slice place) {
    if (ElementCount(place.shape) == 0 || (is_twin && kind == Piece::kPadding))
      return;
    if (stacked_)
      place = {.offset = Prepended(entry, place.offset),
               .shape = Prepended(1, place.shape)};
    holding.pieces.push_back({.source = source,
                              .box = box,
                              .place = place,
                              .kind = is_twin ? Piece::kTwin : kind});
  };
  if (!cut_) return add(Piece::kData, Slice::All(part.place.shape), part.place);

  const int axis = *cut_;
  const int64_t piece = rank / (tp_ / part.pieces);
  for (int64_t field = 0; field < part.fields; ++field) {
    Slice box = Slice::All(part.place.shape);
    box.offset[axis] = (field * part.pieces + piece) * part.piece_length;
    box.shape[axis] = std::clamp<int64_t>(part.length - box.offset[axis], 0,
                                          part.piece_length);
    Slice place = {.offset = part.place.offset, .shape = box.shape};
    place.offset[axis] += field * part.piece_length;
    add(Piece::kData, box, place);
    place.offset[axis] += box.shape[axis];
    place.shape[axis] = part.piece_length - box.shape[axis];
    add(Piece::kPadding, {}, place);
  }
}

}  // namespace npuref
