// The geometry of one rule for one result: which boxes of its parts a rank
// gets, after padding, cutting, joining and stacking.

#ifndef NPUREF_MODEL_RECIPE_CUT_H_
#define NPUREF_MODEL_RECIPE_CUT_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/shape.h"
#include "npuref/model/holding.h"
#include "npuref/model/recipe.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

class RecipeCut {
 public:
  // `parts` are as the rule views them. `stacked` says how many such lists are
  // stacked. Fails, with the part's name and the numbers, if `tp` ranks cannot
  // share them so.
  static absl::StatusOr<RecipeCut> Make(const RecipeRule& rule,
                                        std::span<const ArrayInfo> parts,
                                        std::optional<int64_t> stacked,
                                        int64_t tp);

  // A rank's tensor, without its pieces.
  Holding EmptyHolding(int64_t rank) const;

  // Adds what the rank gets of one source, which is at `position` when the
  // stack's lists of parts follow each other.
  void AddPieces(size_t source, size_t position, int64_t rank,
                 Holding& holding) const;

 private:
  struct Part {
    // Along the cut: its length before padding, and then its fields, the pieces
    // of each field, and the length of each piece.
    int64_t length = 0;
    int64_t fields = 1;
    int64_t pieces = 1;
    int64_t piece_length = 0;
    // Where a rank's share of it lies in the joined tensor.
    Slice place;
  };

  struct Run {
    int64_t first;
    int64_t count;
  };

  absl::StatusOr<Part> CutPart(const RecipeRule& rule, const RecipePart& stated,
                               const Shape& shape) const;
  absl::Status Join(const RecipeRule& rule, Part& part);
  // The entries of the stack that a rank gets.
  Run RunOf(int64_t rank) const;

  int64_t tp_ = 1;
  std::optional<int> cut_;
  std::optional<int> join_;
  std::optional<int64_t> stacked_;
  bool deal_ = false;
  std::vector<Part> parts_;
  Shape joined_;
};

}  // namespace npuref

#endif  // NPUREF_MODEL_RECIPE_CUT_H_
