#include "npuref/param/placement.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "npuref/base/status.h"
#include "npuref/layout/sharding.h"

namespace npuref {

absl::StatusOr<Placement> Placement::Make(const StrategyCheckpoint& strategy,
                                          std::optional<int64_t> devices) {
  NPUREF_RETURN_IF_ERROR(strategy.Check());
  Placement placement;
  placement.strategy_ = strategy;
  placement.staged_ =
      !strategy.parameters.empty() &&
      std::ranges::all_of(strategy.parameters,
                          [](const StrategyCheckpoint::Parameter& p) {
                            return StagedName::Of(p.name).stage.has_value();
                          });
  std::set<int64_t> stages;
  size_t place = 0;
  for (const auto& [stored, layout, unknown] : strategy.parameters) {
    const StagedName name =
        placement.staged_ ? StagedName::Of(stored) : StagedName{0, stored};
    stages.insert(*name.stage);
    placement.layouts_[std::string(name.name)][*name.stage] = place++;
    placement.stage_ranks_ = std::max(placement.stage_ranks_, layout.devices());
  }
  for (const auto& [name, layout, unknown] : strategy.parameters) {
    if (placement.stage_ranks_ % layout.devices() != 0)
      return Invalid("the layout of ", Quoted(name), " is for ",
                     layout.devices(), " devices, but another is for ",
                     placement.stage_ranks_);
  }
  if (!stages.empty() && *stages.rbegin() >= std::ssize(stages))
    return Invalid("the stages must run from 0 without a gap, and these are ",
                   absl::StrJoin(stages, ", "));
  placement.stages_ = std::max<int64_t>(std::ssize(stages), 1);
  const int64_t wanted = devices.value_or(placement.ranks());
  NPUREF_RETURN_IF_ERROR(CheckDevices(wanted));
  if (placement.stages_ == 1 && wanted % placement.stage_ranks_ == 0)
    placement.stage_ranks_ = wanted;
  if (wanted != placement.ranks())
    return Invalid("the strategy is for ", placement.ranks(), " devices, not ",
                   wanted);
  return placement;
}

const ParamLayout* Placement::Find(std::string_view name, int64_t rank) const {
  const auto stages = layouts_.find(name);
  if (stages == layouts_.end()) return nullptr;
  const auto place = stages->second.find(StageOf(rank));
  return place == stages->second.end()
             ? nullptr
             : &strategy_.parameters[place->second].layout;
}

std::vector<ParamLayout*> Placement::LayoutsOf(std::string_view name) {
  std::vector<ParamLayout*> layouts;
  if (const auto stages = layouts_.find(name); stages != layouts_.end()) {
    for (const auto& [stage, place] : stages->second)
      layouts.push_back(&strategy_.parameters[place].layout);
  }
  return layouts;
}

void Placement::Add(const std::string& name, const ParamLayout& layout) {
  for (int64_t stage = 0; stage < stages_; ++stage) {
    layouts_[name][stage] = strategy_.parameters.size();
    strategy_.parameters.push_back(
        {StoredName(name, stage * stage_ranks_), layout});
  }
}

std::string Placement::StoredName(std::string_view name, int64_t rank) const {
  return staged_ ? absl::StrCat(StageOf(rank), "-", name) : std::string(name);
}

}  // namespace npuref
