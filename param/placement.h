// Which part of a parameter each rank holds, by a strategy checkpoint's layout.

#ifndef NPUREF_PARAM_PLACEMENT_H_
#define NPUREF_PARAM_PLACEMENT_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "npuref/param/param_layout.h"
#include "npuref/param/strategy_checkpoint.h"

namespace npuref {

// Which ranks hold each parameter, over all the stages of a pipeline. Rank r is
// rank r mod N of stage r / N.
class Placement {
 public:
  // `devices` may be a multiple of what the strategy needs, if that has one
  // stage: the further ranks repeat the first.
  static absl::StatusOr<Placement> Make(const StrategyCheckpoint& strategy,
                                        std::optional<int64_t> devices = {});

  int64_t ranks() const { return stages_ * stage_ranks_; }
  int64_t stage_ranks() const { return stage_ranks_; }
  int64_t StageOf(int64_t rank) const { return rank / stage_ranks_; }

  // Whether any stage has a layout for it. If none has, every rank holds it
  // whole.
  bool Knows(std::string_view name) const { return layouts_.contains(name); }
  // Null if the rank's stage has none.
  const ParamLayout* Find(std::string_view name, int64_t rank) const;

  // In each stage that has one.
  std::vector<ParamLayout*> LayoutsOf(std::string_view name);

  // Gives a parameter that it does not know a layout in every stage.
  void Add(const std::string& name, const ParamLayout& layout);

  // The strategy that it was made from, with what was added.
  const StrategyCheckpoint& strategy() const { return strategy_; }
  // What that calls a parameter of a rank.
  std::string StoredName(std::string_view name, int64_t rank) const;
  bool staged() const { return staged_; }

 private:
  StrategyCheckpoint strategy_;
  // By name and stage, places in strategy_.parameters.
  std::map<std::string, std::map<int64_t, size_t>, std::less<>> layouts_;
  bool staged_ = false;
  int64_t stages_ = 1;
  int64_t stage_ranks_ = 1;
};

}  // namespace npuref

#endif  // NPUREF_PARAM_PLACEMENT_H_
