#include "npuref/golden/derived_judge.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/layout/sharding.h"
#include "npuref/ops/gemm/held_tensor.h"
#include "npuref/verdict/element.h"

namespace npuref {
namespace {

// A device is right if it passes by any of the alternatives.
absl::StatusOr<Comparison> JudgeByAnyAlternative(
    Expectation expectation, Bytes actual, const RankContext& ranks,
    ReportWishes wishes, ThreadPool* pool, const CaseContext& context) {
  const auto judge = [&] {
    return JudgeAndDiagnose(expectation, actual, ranks, wishes.metrics,
                            wishes.error_map, pool, context);
  };
  NPUREF_ASSIGN_OR_RETURN(Comparison first, judge());
  if (first.passed || expectation.rule.kind != Rule::kResidual) return first;
  expectation.residual = nullptr;
  for (const Derivation& alternative : expectation.derivation->alternatives) {
    expectation.derivation = &alternative;
    NPUREF_ASSIGN_OR_RETURN(Comparison other, judge());
    if (other.passed) return other;
  }
  return first;
}

// From a coordinate of a piece's derivation.
Shape InWhole(const Derivation::Piece& piece, const Shape& coordinate) {
  Shape at =
      Unravel(Ravel(coordinate, piece.derivation.box.shape), piece.place.shape);
  for (int axis = 0; axis < at.size(); ++axis)
    at[axis] += piece.place.offset[axis];
  return at;
}

// A piece's part of a tensor, in the shape of the piece's own derivation.
absl::StatusOr<HeldTensor> CutOut(const TensorRef& whole,
                                  const Derivation::Piece& piece) {
  NPUREF_ASSIGN_OR_RETURN(const TensorRef window, Window(whole, piece.place));
  return HeldTensor::Copied(window, whole.layout.type(),
                            piece.derivation.box.shape);
}

// Some pieces besides `own`, from the first to the last, on which a map of an
// input is tested too.
std::vector<OtherPiece> OtherPieces(const Derivation& derivation,
                                    const Derivation::Piece& own,
                                    const TensorRef& actual) {
  constexpr size_t kMostPieces = 8;
  const std::vector<Derivation::Piece>& pieces = *derivation.pieces;
  const size_t count = std::min(pieces.size(), kMostPieces);
  std::vector<OtherPiece> others;
  for (size_t i = 0; i < count && count > 1; ++i) {
    const Derivation::Piece& piece =
        pieces[i * (pieces.size() - 1) / (count - 1)];
    if (&piece == &own || !piece.derivation.products ||
        piece.derivation.products->depth() == 0)
      continue;
    const auto actual_at = [&piece, actual](const Shape& at) {
      return ElementNumber(actual.layout.type(), actual.bytes,
                           *actual.layout.Offset(InWhole(piece, at)));
    };
    others.push_back({.derivation = &piece.derivation, .actual_at = actual_at});
  }
  return others;
}

absl::StatusOr<Comparison> JudgePiece(Expectation expectation, Bytes actual,
                                      const Derivation::Piece& piece,
                                      ThreadPool* pool, CaseContext context) {
  const Layout layout = expectation.golden.layout;
  context.other_pieces = OtherPieces(*expectation.derivation, piece,
                                     {.layout = layout, .bytes = actual});
  NPUREF_ASSIGN_OR_RETURN(const HeldTensor golden,
                          CutOut(expectation.golden, piece));
  NPUREF_ASSIGN_OR_RETURN(const HeldTensor got,
                          CutOut({.layout = layout, .bytes = actual}, piece));
  expectation.golden = golden.ref;
  expectation.derivation = &piece.derivation;
  NPUREF_ASSIGN_OR_RETURN(
      Comparison result,
      JudgeByAnyAlternative(expectation, got.ref.bytes, {}, {}, pool, context));
  for (Mismatch& mismatch : result.first) {
    mismatch.coordinate = InWhole(piece, mismatch.coordinate);
    mismatch.byte_offset =
        *layout.Offset(mismatch.coordinate) * Bits(layout.type()) / 8;
  }
  // These details count the piece's own places and axes.
  const bool is_of_piece =
      result.cause && (result.cause->name == "misplaced" ||
                       (result.cause->name == "factor" &&
                        piece.derivation.box.shape != piece.place.shape));
  if (is_of_piece) result.cause->detail.clear();
  return result;
}

// Adds one piece's verdict. The first with a cause gives the pattern, or else
// the first that fails.
void AddPiece(Comparison piece, std::string_view place, Comparison& whole) {
  constexpr size_t kListed = 10;
  whole.differences += piece.differences;
  whole.mismatches += piece.mismatches;
  whole.special_mismatches += piece.special_mismatches;
  whole.largest_error = std::max(whole.largest_error, piece.largest_error);
  for (Mismatch& mismatch : piece.first) {
    if (whole.first.size() < kListed)
      whole.first.push_back(std::move(mismatch));
  }
  if (whole.passed && !piece.passed) {
    whole.pattern = absl::StrCat(place, piece.pattern);
    whole.follow_up = std::move(piece.follow_up);
    whole.sensitivity.clear();
    whole.blind = false;
  }
  if (!whole.cause && piece.cause) {
    whole.pattern = absl::StrCat(place, piece.pattern);
    whole.cause = std::move(piece.cause);
  }
  whole.passed &= piece.passed;
  // A blind pass keeps its reason as the last warning.
  if (whole.blind) return;
  for (std::string& warning : piece.warnings) {
    std::erase(whole.warnings, warning);
    whole.warnings.push_back(std::move(warning));
  }
  whole.blind = whole.passed && piece.blind;
  if (whole.passed && whole.sensitivity.empty())
    whole.sensitivity = std::move(piece.sensitivity);
}

std::string PlaceText(const Derivation& derivation, const Slice& place) {
  if (derivation.pieces->size() == 1) return "";
  const int64_t first = place.offset[0];
  if (place.shape[0] == 1)
    return absl::StrCat("in the group at index ", first, ": ");
  return absl::StrCat("in the group of rows ", first, " to ",
                      first + place.shape[0] - 1, ": ");
}

// The device's tensor, with the golden's values wherever no piece lies.
absl::StatusOr<Tensor> WithinPieces(const Expectation& expectation,
                                    Bytes actual, ThreadPool* pool) {
  const Layout& layout = expectation.golden.layout;
  NPUREF_ASSIGN_OR_RETURN(Tensor masked,
                          Tensor::Copy(expectation.golden, layout, {}, pool));
  for (const Derivation::Piece& piece : *expectation.derivation->pieces) {
    NPUREF_ASSIGN_OR_RETURN(
        const TensorRef window,
        Window({.layout = layout, .bytes = actual}, piece.place));
    NPUREF_RETURN_IF_ERROR(masked.Paste(window, piece.place.offset, {}, pool));
  }
  return masked;
}

absl::StatusOr<Comparison> JudgePieces(const Expectation& expectation,
                                       Bytes actual, const RankContext& ranks,
                                       ReportWishes wishes, ThreadPool* pool,
                                       const CaseContext& context) {
  const Layout& layout = expectation.golden.layout;
  const Derivation& derivation = *expectation.derivation;
  // Seen as a whole, the tensor shows faults of layout, and meets rules that
  // need no sums.
  Expectation as_whole = expectation;
  as_whole.derivation = nullptr;
  if (as_whole.rule.NeedsComputation()) as_whole.rule = {};
  const auto judge_whole = [&](Bytes bytes) {
    return JudgeAndDiagnose(as_whole, bytes, ranks, wishes.metrics,
                            wishes.error_map, pool,
                            {.may_round = expectation.rule.NeedsComputation(),
                             .solves_for_cause = context.solves_for_cause});
  };
  if (std::ssize(actual) != layout.byte_size()) return judge_whole(actual);
  int64_t judged = 0;
  for (const Derivation::Piece& piece : *derivation.pieces)
    judged += ElementCount(piece.place.shape);
  std::optional<Tensor> masked;
  if (judged != ElementCount(layout.shape())) {
    NPUREF_ASSIGN_OR_RETURN(masked, WithinPieces(expectation, actual, pool));
    actual = masked->bytes();
  }

  Comparison result = {.layout = layout.ToString(),
                       .rule = expectation.rule.ToString()};
  const bool needs_sums = expectation.rule.NeedsComputation();
  if (!needs_sums) {
    NPUREF_ASSIGN_OR_RETURN(result, judge_whole(actual));
  }
  // A small group may show too little, so a few are diagnosed.
  int diagnoses_left = 4;
  CaseContext of_piece = context;
  for (const Derivation::Piece& piece : *derivation.pieces) {
    of_piece.seeks_cause = !result.cause && diagnoses_left > 0;
    if (!needs_sums && (result.passed || !of_piece.seeks_cause)) break;
    NPUREF_ASSIGN_OR_RETURN(
        Comparison own, JudgePiece(expectation, actual, piece, pool, of_piece));
    if (!own.passed) --diagnoses_left;
    if (needs_sums) {
      AddPiece(std::move(own), PlaceText(derivation, piece.place), result);
    } else {
      result.cause = std::move(own.cause);
      if (result.follow_up.empty()) result.follow_up = std::move(own.follow_up);
    }
  }
  if (needs_sums && (wishes.metrics || !result.passed)) {
    NPUREF_ASSIGN_OR_RETURN(Comparison whole, judge_whole(actual));
    result.metrics = std::move(whole.metrics);
    if (!result.passed) result.map = std::move(whole.map);
    const bool may_say_more =
        !result.cause || result.cause->name == "misplaced";
    if (!result.passed && may_say_more && whole.cause)
      result.cause = std::move(whole.cause);
  }
  if (result.cause) result.follow_up.clear();
  result.elements = judged;
  if (masked) {
    result.warnings.insert(
        result.warnings.begin(),
        absl::StrCat(ElementCount(layout.shape()) - judged,
                     " elements lie in no group, and were not judged"));
  }
  return result;
}

}  // namespace

Rule DefaultRuleOf(const Derivation* derivation) {
  const bool has_pieces = derivation != nullptr && derivation->pieces &&
                          !derivation->pieces->empty();
  return DefaultRule(has_pieces ? &derivation->pieces->front().derivation
                                : derivation);
}

absl::StatusOr<Comparison> JudgeDerived(const Expectation& expectation,
                                        Bytes actual, const RankContext& ranks,
                                        ReportWishes wishes, ThreadPool* pool,
                                        const CaseContext& context) {
  const Derivation* derivation = expectation.derivation;
  if (derivation == nullptr)
    return JudgeAndDiagnose(expectation, actual, ranks, wishes.metrics,
                            wishes.error_map, pool, context);
  if (derivation->pieces)
    return JudgePieces(expectation, actual, ranks, wishes, pool, context);
  return JudgeByAnyAlternative(expectation, actual, ranks, wishes, pool,
                               context);
}

}  // namespace npuref
