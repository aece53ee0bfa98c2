// Plans a pack by a recipe. The plan is small however many ranks and experts
// there are, since it works out each rank's pieces when it is asked for them.

#ifndef NPUREF_MODEL_RECIPE_PLAN_H_
#define NPUREF_MODEL_RECIPE_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/model/holding.h"
#include "npuref/model/name_flags.h"
#include "npuref/model/pack_plan.h"
#include "npuref/model/pack_record.h"
#include "npuref/model/recipe.h"
#include "npuref/model/recipe_cut.h"
#include "npuref/model/recipe_match.h"

namespace npuref {

class RecipePlan final : public PackPlan {
 public:
  // The plan lacks the record's text and mark, which only a writer needs.
  static absl::StatusOr<std::unique_ptr<RecipePlan>> Make(PackRecord record);

  Holding HoldingOf(size_t index, int64_t rank) const override;
  absl::StatusOr<Layout> LayoutOf(size_t index, int64_t rank) const override;
  RankNotes NotesOfRank(int64_t rank) const override;
  ArrayInfo ViewOf(size_t source) const override;

  // The numbers of the results that a source goes into: none if it is dropped,
  // and two if it has an alias.
  std::vector<size_t> ResultsOf(size_t source) const;
  // HoldingOf for one of those, with the pieces of that source alone.
  Holding HoldingOfSource(size_t source, size_t index, int64_t rank) const;
  // The number of the result of that name.
  std::optional<size_t> IndexOf(const std::string& name) const;

  const PackRecord& record() const { return record_; }
  const NameFlags& flags() const { return flags_; }
  // The variables that were set, and that the recipe does not mention.
  const std::vector<std::string>& idle_variables() const {
    return idle_variables_;
  }

 private:
  // How tensors[index] is made.
  struct Result {
    RecipeCut cut;
    // The rule that took its sources and the one of "then", where there is one.
    std::vector<const RecipeRule*> rules;
  };

  // Where a source goes.
  struct Use {
    std::optional<size_t> result;
    // Among that result's sources.
    size_t position = 0;
    std::optional<DataType> view;
  };

  RecipePlan() = default;

  absl::Status ReadRecipe();
  absl::StatusOr<RecipeCut> CutOf(const SourceGroup& group,
                                  const RecipeRule& rule);
  absl::Status AddGroup(const SourceGroup& group);
  absl::Status AddResult(PackedTensor tensor, Result result);
  // With the pieces of the sources at these positions.
  Holding HoldingOf(size_t index, int64_t rank, size_t begin, size_t end) const;

  PackRecord record_;
  Recipe recipe_;
  NameFlags flags_;
  std::vector<std::string> idle_variables_;
  std::vector<Result> results_;
  std::vector<Use> uses_;
  absl::flat_hash_map<std::string, size_t> index_of_name_;
};

}  // namespace npuref

#endif  // NPUREF_MODEL_RECIPE_PLAN_H_
